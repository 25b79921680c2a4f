"""A worker's agent: it joins the head, passes orders and events on, and keeps renewing its lease."""

from __future__ import annotations

import itertools
import os
import socket
import threading
import time

from skyiac.runtime import logs, sessions, tls
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.executor import Executor
from skyiac.runtime.halt import keep_halting
from skyiac.runtime.loop import Loop, Timer, cancel, clock
from skyiac.runtime.rest import Rest
from skyiac.runtime.server import Call
from skyiac.runtime.stranded import halt_when_stranded
from skyiac.runtime.wire import PROTOCOL, Message

_LOG_CHUNK = 1 << 18


class Worker:
    """The supervisor ends its tasks when the lease runs out, which is before the head may start them elsewhere.

    A lease counts from when it was asked for, so a late grant cannot outlast what the head believes.
    """

    def __init__(self, loop: Loop, directory: AgentDirectory, settings: Settings) -> None:
        self._loop = loop
        self._directory = directory
        self._settings = settings
        self._head: tls.TlsChannel | None = None
        self._renewal: Timer | None = None
        self._heard_at = 0.0
        # The likeliest port gets every other try: behind a firewall, each of the rest takes a whole time-out.
        likeliest, *others = settings.ports
        self._ports = itertools.cycle([port for other in others for port in (likeliest, other)] or [likeliest])
        self._pause = 0.05
        self._dialled: socket.socket | OSError = OSError("it has not tried yet")
        self._dialling_done, self._dialling_signal = os.pipe()
        loop.watch(self._dialling_done, self._on_dialled)
        self.executor = Executor(loop, directory, settings, self._tell)
        self._dial()
        keep_halting(loop, directory)
        halt_when_stranded(loop, directory, settings, lambda: self._heard_at, self._halt)

    def tell_problem(self, call: Call) -> Message:
        """Why the last try to reach the head failed, for the installer."""
        return {"problem": str(self._dialled) if isinstance(self._dialled, OSError) else None}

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
        self._head = tls.TlsChannel(self._loop, self._dialled, self._obey, self._dial_again)
        self._heard_at = clock()
        self._renew()
        self.executor.ask_for_hello()

    def _dial_again(self) -> None:
        self._head = None
        cancel(self._renewal)
        self._loop.later(self._pause, self._dial)
        self._pause = min(self._pause * 1.5, self._settings.lease / 60)

    def _renew(self) -> None:
        if self._head is not None and clock() - self._heard_at > self._settings.lease / 3:
            self._head.close()
        else:
            self._tell({"op": "renew", "protocol": PROTOCOL, "at": clock()})
            self._renewal = self._loop.later(self._settings.lease / 10, self._renew)

    def _tell(self, event: Message, payload: bytes = b"") -> None:
        if self._head is not None:
            self._head.send(event, payload)

    def _obey(self, order: Message, payload: bytes) -> None:
        self._heard_at = clock()
        op = order["op"]
        if op == "grant":
            self._pause = 0.05
            self.executor.send({"op": "lease", "until": order["at"] + order["lease"]})
        elif op == "sessions":
            if sessions.is_open(self._directory, self._settings.home):
                self._tell({"op": "session"})
        elif op == "halt":
            self._halt(order["mark"])
        elif op == "read":
            self._send_log(order["task"], order["offset"])
        else:
            self.executor.send(order, payload)
            if op == "forget":
                for key in order["tasks"]:
                    logs.delete(f"{self._directory.logs}/{key}")

    def _send_log(self, key: str, offset: int) -> None:
        pieces = logs.read_pieces(f"{self._directory.logs}/{key}", offset, _LOG_CHUNK)
        times = [(len(piece.data), piece.time) for piece in pieces]
        chunk = {"op": "chunk", "task": key, "offset": pieces[0].offset, "times": times, "now": time.time()}
        self._tell(chunk, b"".join(piece.data for piece in pieces))

    def _halt(self, mark: Message) -> None:
        if (rest := Rest(self._directory)).mark is None:
            rest.begin(mark)
            keep_halting(self._loop, self._directory)
        self._tell({"op": "halting"})
