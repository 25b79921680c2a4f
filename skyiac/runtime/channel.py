"""Sockets that carry messages without ever blocking the loop."""

from __future__ import annotations

import select
import socket
from typing import Callable

from skyiac.runtime import wire
from skyiac.runtime.loop import Loop, Timer, cancel
from skyiac.runtime.wire import Message


class Channel:
    """A non-blocking message stream. `on_close` is called once, whichever side closed it.

    A peer is dropped if it sends a malformed message, or leaves one half sent or half read for `stall_timeout` seconds.
    """

    would_block: tuple[type[OSError], ...] = (BlockingIOError,)

    def __init__(
        self,
        loop: Loop,
        stream: socket.socket,
        on_message: Callable[[Message, bytes], object],
        on_close: Callable[[], object],
        stall_timeout: float | None = None,
    ) -> None:
        self.stream = stream
        self.closed = False
        self._loop = loop
        self._on_message = on_message
        self._on_close = on_close
        self._stall_timeout = stall_timeout
        self._stall_timer: Timer | None = None
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self._congested = False
        stream.setblocking(False)
        loop.watch(stream.fileno(), self._on_ready)

    @property
    def is_sending(self) -> bool:
        return bool(self._outgoing)

    def send(self, message: Message, payload: bytes = b"") -> None:
        """Queue a message, which is written at the end of the loop's turn."""
        if not self.closed:
            self._outgoing += wire.encode(message, payload)
            self._loop.flushes[self] = self.flush

    def flush(self) -> None:
        self._loop.flushes.pop(self, None)
        if not self._outgoing:
            return
        try:
            del self._outgoing[: self.stream.send(self._outgoing)]
            self._reset_stall_timer()
        except self.would_block:
            pass
        except OSError:
            self._outgoing.clear()  # The next read finds the end, after anything that the peer still sent.
        if self._congested != bool(self._outgoing):
            self._congested = not self._congested
            events = select.POLLIN | (select.POLLOUT if self._congested else 0)
            self._loop.watch(self.stream.fileno(), self._on_ready, events)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._outgoing.clear()
            cancel(self._stall_timer)
            self._loop.ignore(self.stream.fileno())
            self.stream.close()
            self._on_close()

    def _on_ready(self) -> None:
        if self._congested:
            self._loop.flushes[self] = self.flush
        try:
            data = self.stream.recv(1 << 16)  # More than a TLS record, so none is left behind where poll cannot see it.
        except self.would_block:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
            return
        self._incoming += data
        while self._incoming and not self.closed:
            try:
                received = wire.take(self._incoming)
            except ValueError:
                self.close()
                return
            if received is None:
                break
            self._on_message(*received)
        self._reset_stall_timer()

    def _reset_stall_timer(self) -> None:
        if self._stall_timeout is not None:
            cancel(self._stall_timer)
            if not self.closed and (self._incoming or self._congested or len(self._outgoing) > 1 << 12):
                self._stall_timer = self._loop.later(self._stall_timeout, self.close)


def accept_from(loop: Loop, listener: socket.socket, on_stream: Callable[[socket.socket], object]) -> None:
    def resume() -> None:
        loop.watch(listener.fileno(), accept)

    def accept() -> None:
        try:
            stream, _ = listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError:  # Out of descriptors: callers wait in the backlog until some are free.
            loop.ignore(listener.fileno())
            loop.later(0.2, resume)
            return
        on_stream(stream)

    resume()
