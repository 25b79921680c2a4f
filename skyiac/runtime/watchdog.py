"""Ends a worker's tasks when its supervisor cannot: because it is dead, or is frozen when the lease runs out."""

from __future__ import annotations

import math
import os
import select
import signal
import struct
import time
from contextlib import suppress
from typing import NoReturn

from skyiac.runtime import processes, wire
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import clock

_MESSAGE = struct.Struct("dd")
"""The supervisor's message: when the lease ends, and how long to wait after that."""
_GRACE_FRACTION = 0.05
"""The wait after a lease's end, as a fraction of the lease. The head allows four times as much."""


class Watchdog:
    """The supervisor's handle on a fork of itself, which starts when it is first needed and again if it has died."""

    def __init__(self, directory: AgentDirectory, marks: processes.Marks) -> None:
        self._directory = directory
        self._marks = marks
        self._pipe: int | None = None

    def arm(self, lease_end: float) -> None:
        if processes.HAS_PROC:  # Without it, the tasks cannot be found.
            self._send(lease_end, max(lease_end - clock(), 0) * _GRACE_FRACTION)

    def disarm(self) -> None:
        if self._pipe is not None:
            self._send(math.inf, 0)

    def stop(self) -> None:
        if self._pipe is not None:
            self._send(math.nan, 0)
            self._close_pipe()

    def _send(self, lease_end: float, grace: float) -> None:
        try:
            os.write(self._pipe or self._start(), _MESSAGE.pack(lease_end, grace))
        except BlockingIOError:
            pass
        except OSError:
            self._close_pipe()

    def _start(self) -> int:
        theirs, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        supervisor = os.getpid()
        try:
            if os.fork() == 0:
                self._run(theirs, supervisor)
        finally:
            os.close(theirs)
        return self._pipe

    def _close_pipe(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None

    def _run(self, pipe: int, supervisor: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            os.setsid()  # A signal for the supervisor's group must not reach both.
            os.dup2(pipe, 0)
            processes.close_inherited_files()
            if self._wait_for_failure():
                self._fence(supervisor)
        finally:
            os._exit(0)

    def _wait_for_failure(self) -> bool:
        """Block until the supervisor is gone, or silent past the lease. False if it stops the watchdog first."""
        lease_end, grace = math.inf, 0.0
        while not math.isnan(lease_end):
            if not _is_readable_by(lease_end):
                if (renewed := self._ask_agent(grace)) > clock():  # A stall on a slow disk must cost no job.
                    lease_end = renewed
                    continue
                if not _is_readable_by(lease_end + grace):
                    return True
            if not (message := os.read(0, _MESSAGE.size)):
                return True
            lease_end, grace = _MESSAGE.unpack(message)
        return False

    def _ask_agent(self, grace: float) -> float:
        with suppress(OSError, ValueError), wire.dial(self._directory.socket("agent"), grace) as agent:
            agent.sendall(wire.encode({"protocol": wire.PROTOCOL, "op": "lease"}))
            return float(wire.receive(agent)[0].get("until", 0))
        return 0

    def _fence(self, supervisor: int) -> None:
        while os.getppid() == supervisor:
            processes.send([supervisor], signal.SIGKILL)
            time.sleep(0.005)
        # A successor that has the lock does this itself, and may have tasks of its own by now.
        if self._directory.is_installed() and self._directory.claim("supervisor"):
            self._marks.kill_all(daemons=False)


def _is_readable_by(deadline: float) -> bool:
    return bool(select.select([0], [], [], None if deadline == math.inf else max(deadline - clock(), 0))[0])
