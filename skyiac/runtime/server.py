"""Answers clients on the agent's unix socket: one request at a time on each connection, and one reply to each."""

from __future__ import annotations

import socket
import sys
from contextlib import suppress
from typing import Callable, Mapping, Optional

from skyiac.runtime.channel import Channel
from skyiac.runtime.loop import Loop
from skyiac.runtime.wire import PROTOCOL, AgentError, Message

_STALL_TIMEOUT = 60


class Call:
    def __init__(self, request: Message, channel: Channel) -> None:
        self.request = request
        self.is_open = True
        self.on_end: Callable[[], object] = lambda: None
        """A callback for when the call is answered, or its client has gone."""
        self._channel = channel

    def reply(self, message: Message, payload: bytes = b"") -> None:
        if self.is_open:
            self._channel.send(message, payload)
            self.end()

    def end(self) -> None:
        if self.is_open:
            self.is_open = False
            self.on_end()


Handler = Callable[[Call], Optional[Message]]
"""A function that returns the reply, or None if it has replied already or will reply later."""


class Connection:
    def __init__(self, loop: Loop, handlers: Mapping[str, Handler], stream: socket.socket) -> None:
        self._handlers = handlers
        self._call: Call | None = None
        self._channel = Channel(loop, stream, self._on_request, self._on_close, _STALL_TIMEOUT)

    def _on_request(self, request: Message, _: bytes) -> None:
        if self._channel.is_sending or (self._call is not None and self._call.is_open):
            self._channel.close()  # It does not wait for replies, which would pile up here.
            return
        call = self._call = Call(request, self._channel)
        try:
            reply = self._handler(request)(call)
        except AgentError as failure:
            reply = failure.reply
        except (AttributeError, KeyError, TypeError) as error:
            reply = AgentError("invalid-request", f"the request to the agent is malformed: {error!r}").reply
        except Exception as error:
            with suppress(OSError):
                sys.excepthook(*sys.exc_info())
            reply = AgentError("agent-error", f"the agent could not handle the request: {error!r}").reply
        if reply is not None:
            call.reply(reply)

    def _handler(self, request: Message) -> Handler:
        op = request.get("op")
        if request.get("protocol") != PROTOCOL or not isinstance(op, str) or op not in self._handlers:
            raise AgentError(
                "agent-mismatch",
                "the cluster's agent does not understand this version of skyiac",
                "`skyiac up` installs the agent that goes with it",
            )
        return self._handlers[op]

    def _on_close(self) -> None:
        if self._call is not None:
            self._call.end()
