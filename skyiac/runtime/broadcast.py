"""Tells a SIGTERM that Slurm sends to every process of a step from one that is meant for this process alone.

Slurm sends SIGCONT to all of them first. Whether it signals more than the step's first process is up to the site.
"""

from __future__ import annotations

import math
import signal

from skyiac.runtime.loop import Callback, Loop, clock

WINDOW = 2.0
"""Seconds after a SIGCONT in which a SIGTERM belongs to it."""


class Broadcast:
    def __init__(self, loop: Loop, on_broadcast: Callback, on_own: Callback) -> None:
        self._continued_at = -math.inf
        loop.on_signal(signal.SIGCONT, self._on_continue)
        loop.on_signal(signal.SIGTERM, lambda: on_broadcast() if self.is_expected else on_own())

    @property
    def is_expected(self) -> bool:
        return clock() < self._continued_at + WINDOW

    def _on_continue(self) -> None:
        self._continued_at = clock()
