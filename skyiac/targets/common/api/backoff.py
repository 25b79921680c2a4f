"""Asking a service again: after a passing failure, or until something has happened."""

import random
import time
from collections.abc import Iterator

RETRY_PATIENCE_S = 90
_FIRST_PAUSE_S = 0.2
_LONGEST_PAUSE_S = 8


def tries(patience_s: float) -> Iterator[int]:
    """Counts from 0, sleeping longer before each step, and ends once `patience_s` have passed."""
    deadline, pause, count = time.monotonic() + patience_s, _FIRST_PAUSE_S, 0
    while True:
        yield count
        if time.monotonic() >= deadline:
            return
        time.sleep(pause * random.uniform(0.5, 1))  # A cluster's nodes must not all come back at once.
        pause, count = min(pause * 1.6, _LONGEST_PAUSE_S), count + 1
