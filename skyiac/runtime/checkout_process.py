"""Runs `skyiac.runtime.files.checkout` for the head, in a process of its own so that the agent's loop never waits."""

from __future__ import annotations

import os
import socket
from functools import partial
from typing import Callable

from skyiac.runtime import daemons
from skyiac.runtime.channel import Channel
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop, cancel
from skyiac.runtime.wire import Message

_SPARE_TIMEOUT = 60


class CheckoutProcesses:
    """The process that has the head's last request, and a spare one for a request that is expected."""

    OPS = ("expect-check-out", "check-out", "batch")

    def __init__(self, loop: Loop, directory: AgentDirectory, on_event: Callable[[Message], object]) -> None:
        self._spawn = partial(_Process, loop, directory, on_event)
        self._current: _Process | None = None
        self._spare: _Process | None = None

    def send(self, command: Message, payload: bytes) -> None:
        current, spare = self._current, self._spare
        if command["op"] == "expect-check-out":
            if spare is not None:
                spare.abandon()
            if current is None or not current.is_busy:  # It must not wait for the spare's lock.
                self._spare = self._spawn()
        elif command["op"] == "check-out":
            if current is not None:
                current.abandon()
            self._current, self._spare = spare if spare and spare.is_alive else self._spawn(), None
            self._current.start(command)
        elif current is not None:
            current.deliver(command, payload)


class _Process:
    """One checkout process.

    It can be started before its request, so that its startup and its scan of the workdir overlap the upload. It asks
    for its request only once it has the node's lock, so one that was abandoned before then does nothing.
    """

    def __init__(self, loop: Loop, directory: AgentDirectory, on_event: Callable[[Message], object]) -> None:
        self._request: Message = {}
        self._on_event = on_event
        self.is_busy = self._is_ready = False
        self._hint = f"see {directory.daemon_log}"
        self._expiry = loop.later(_SPARE_TIMEOUT, self.abandon)
        ours, theirs = socket.socketpair()
        self._channel = Channel(loop, ours, self._on_message, self._fail)
        with theirs:
            try:
                argv = daemons.command(directory, "check-out")
                os.posix_spawnp(argv[0], argv, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)])
            except OSError as error:
                self._hint = str(error)  # The channel closes, which reports the failure.

    @property
    def is_alive(self) -> bool:
        return not self._channel.closed

    def start(self, request: Message) -> None:
        cancel(self._expiry)
        self._request, self.is_busy = request, True
        if self._is_ready:
            self._channel.send(request)

    def deliver(self, batch: Message, payload: bytes) -> None:
        if batch["serial"] == self._request["serial"]:
            self._channel.send(batch, payload)

    def abandon(self) -> None:
        self.is_busy = False
        self._channel.close()

    def _on_message(self, message: Message, _: bytes) -> None:
        if message["op"] == "ready":
            self._is_ready = True
            if self._request:
                self._channel.send(self._request)
        elif self.is_busy:
            self.is_busy = message["op"] != "checked-out"
            self._on_event({**message, "serial": self._request["serial"]})

    def _fail(self) -> None:
        problem = {"code": "transfer-failed", "message": "the sync process failed", "hint": self._hint}
        self._on_message({"op": "checked-out", "placed": [], "notes": [], "merged": {}, "problem": problem}, b"")
