"""Tells a SIGTERM that Slurm sends to every process of a step from one that is meant for this process alone.

Slurm's comes with a SIGCONT: before it at a cancellation, and after it at a time limit or a preemption. Whether it
signals more than the step's first process is up to the site.
"""

from __future__ import annotations

import math
import signal

from skyiac.runtime.loop import Callback, Loop, clock

_WINDOW = 2.0
"""Seconds after a SIGCONT in which a SIGTERM belongs to it."""
_WAIT = 1.0
"""Seconds that a SIGTERM waits for its SIGCONT."""


class Broadcast:
    def __init__(self, loop: Loop, on_broadcast: Callback, on_own: Callback) -> None:
        self._loop = loop
        self._on_broadcast = on_broadcast
        self._on_own = on_own
        self._continued_at = -math.inf
        self._is_waiting = False
        loop.on_signal(signal.SIGCONT, self._on_continue)
        loop.on_signal(signal.SIGTERM, self._on_terminate)

    @property
    def is_expected(self) -> bool:
        return self._is_waiting or clock() < self._continued_at + _WINDOW

    def _on_continue(self) -> None:
        self._continued_at = clock()
        self._decide(self._on_broadcast)

    def _on_terminate(self) -> None:
        self._is_waiting = True
        if clock() < self._continued_at + _WINDOW:
            self._decide(self._on_broadcast)
        else:
            self._loop.later(_WAIT, lambda: self._decide(self._on_own))

    def _decide(self, callback: Callback) -> None:
        if self._is_waiting:
            self._is_waiting = False
            callback()
