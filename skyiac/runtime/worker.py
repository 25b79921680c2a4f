"""A worker's agent: it joins the head, relays commands and events, and keeps renewing its lease."""

from __future__ import annotations

import itertools
import os
import socket
import threading
import time
from contextlib import suppress

from skyiac.runtime import logs, sessions, tls
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.executor import Executor
from skyiac.runtime.group.peers import PeerNames
from skyiac.runtime.halt import retry_halt
from skyiac.runtime.headless_autostop import schedule_headless_autostop
from skyiac.runtime.loop import Loop, Timer, cancel, clock
from skyiac.runtime.server import Call
from skyiac.runtime.wire import PROTOCOL, Message

_LOG_CHUNK = 1 << 18


class Worker:
    """A worker's link to the head.

    The supervisor ends its tasks when the lease runs out, which is before the head may start them elsewhere. A lease
    counts from when it was requested, so a late grant cannot outlast what the head believes.
    """

    def __init__(self, loop: Loop, directory: AgentDirectory, settings: Settings) -> None:
        self._loop = loop
        self._directory = directory
        self._settings = settings
        self._head: tls.TlsChannel | None = None
        self._renewal: Timer | None = None
        self._heard_at = 0.0
        self._leaving: str | None = None
        """Why the node is about to go, once it is."""
        # The likeliest port gets every other try: behind a firewall, each of the rest takes a whole time-out.
        likeliest, *others = settings.ports
        self._ports = itertools.cycle([port for other in others for port in (likeliest, other)] or [likeliest])
        self._pause = 0.05
        self._dialled: socket.socket | OSError = OSError("it has not tried yet")
        self._dialling_done, self._dialling_signal = os.pipe()
        loop.watch(self._dialling_done, self._on_dialled)
        self._names = PeerNames(directory, settings) if settings.group else None
        self.executor = Executor(loop, directory, settings, self._send)
        self._dial()
        retry_halt(loop, directory)
        schedule_headless_autostop(loop, directory, settings, lambda: self._heard_at, self._halt)

    def get_problem(self, call: Call) -> Message:
        """The reason why the last attempt to reach the head failed, for the installer."""
        return {"problem": str(self._dialled) if isinstance(self._dialled, OSError) else None}

    def on_leaving(self, why: str) -> None:
        self._leaving = self._leaving or why
        self._send({"op": "leaving", "why": self._leaving})

    def _dial(self) -> None:
        def dial() -> None:
            port = next(self._ports)
            try:
                self._dialled = tls.dial(self._directory, self._settings, port)
            except OSError as error:
                self._dialled = OSError(f"{self._settings.members[0].ip}, port {port}: {error}")
            os.write(self._dialling_signal, b".")

        threading.Thread(target=dial, daemon=True).start()

    def _on_dialled(self) -> None:
        os.read(self._dialling_done, 1)
        if isinstance(self._dialled, OSError):
            self._dial_again()
            return
        self._head = tls.TlsChannel(self._loop, self._dialled, self._handle_command, self._dial_again)
        self._heard_at = clock()
        self._renew()
        self.executor.request_hello()

    def _dial_again(self) -> None:
        self._head = None
        cancel(self._renewal)
        self._loop.later(self._pause, self._dial)
        self._pause = min(self._pause * 1.5, self._settings.lease / 60)

    def _renew(self) -> None:
        if self._head is not None and clock() - self._heard_at > self._settings.lease / 3:
            self._head.close()
        else:
            self._send({"op": "renew", "protocol": PROTOCOL, "at": clock()})
            self._renewal = self._loop.later(self._settings.lease / 10, self._renew)

    def _send(self, event: Message, payload: bytes = b"") -> None:
        if self._head is not None:
            self._head.send({**event, "leaving": self._leaving} if event["op"] == "hello" else event, payload)

    def _handle_command(self, command: Message, payload: bytes) -> None:
        self._heard_at = clock()
        op = command["op"]
        if op == "grant":
            self._pause = 0.05
            self.executor.send({"op": "lease", "until": command["at"] + command["lease"]})
        elif op == "sessions":
            if sessions.is_open(self._directory, self._settings.home):
                self._send({"op": "session"})
        elif op == "halt":
            self._halt(command["mark"])
        elif op == "peers":
            with suppress(OSError):  # On a full disk. The head says it again when this worker next joins.
                if self._names:
                    self._names.update(command["peers"])
        elif op == "read":
            self._send_log(command["task"], command["offset"])
        else:
            self.executor.send(command, payload)
            if op == "forget":
                for key in command["tasks"]:
                    logs.delete(f"{self._directory.logs}/{key}")

    def _send_log(self, key: str, offset: int) -> None:
        pieces = logs.read_pieces(f"{self._directory.logs}/{key}", offset, _LOG_CHUNK)
        times = [(len(piece.data), piece.time) for piece in pieces]
        chunk = {"op": "chunk", "task": key, "offset": pieces[0].offset, "times": times, "now": time.time()}
        self._send(chunk, b"".join(piece.data for piece in pieces))

    def _halt(self, report: Message) -> None:
        if (state := AutostopState(self._directory)).report is None:
            state.trigger(report)
            retry_halt(self._loop, self._directory)
        self._send({"op": "halting"})
