"""Runs `skyiac.runtime.files.checkout` for the head, in a process of its own so that the agent's loop never waits."""

from __future__ import annotations

import os
import socket
from functools import partial
from typing import Callable

from skyiac.runtime import daemons
from skyiac.runtime.channel import Channel
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop
from skyiac.runtime.wire import Message


class CheckoutProcess:
    """The process asks for its request once it has the node's lock, so one that was abandoned before does nothing."""

    def __init__(
        self, loop: Loop, directory: AgentDirectory, request: Message, on_event: Callable[[Message], object]
    ) -> None:
        self._request = request
        self._on_event = on_event
        self._is_open = True
        ours, theirs = socket.socketpair()
        self._channel = Channel(loop, ours, self._on_message, lambda: self._fail(f"see {directory.daemon_log}"))
        with theirs:
            try:
                argv = daemons.command(directory, "check-out")
                os.posix_spawnp(argv[0], argv, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)])
            except OSError as error:
                loop.later(0, partial(self._fail, str(error)))  # Not inside the head's own call.

    def deliver(self, batch: Message, payload: bytes) -> None:
        if batch["serial"] == self._request["serial"]:
            self._channel.send(batch, payload)

    def abandon(self) -> None:
        self._is_open = False
        self._channel.close()

    def _on_message(self, message: Message, _: bytes) -> None:
        if message["op"] == "ready":
            self._channel.send(self._request)
        elif self._is_open:
            self._is_open = message["op"] != "checked-out"
            self._on_event({**message, "serial": self._request["serial"]})

    def _fail(self, hint: str) -> None:
        problem = {"code": "transfer-failed", "message": "the process that writes them failed", "hint": hint}
        self._on_message({"op": "checked-out", "placed": [], "notes": [], "merged": {}, "problem": problem}, b"")
