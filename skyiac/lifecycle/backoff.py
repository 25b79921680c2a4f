"""How long to wait after a launch has failed."""

from skyiac.lifecycle.phase import Launching, Pending

_LONGEST_SECONDS = 300
_CONTROLLER_FIRST_SECONDS = 15


def backoff(failures: int, first: float, longest: float = _LONGEST_SECONDS) -> float:
    """Returns seconds, doubling from `first` with each failure in a row."""
    return min(first * (1 << min(failures - 1, 16)), longest)


def backoff_left(phase: Launching | Pending, now: float) -> float:
    """Returns the seconds until the controller's next attempt."""
    return left_after(phase.attempts, phase.tried_at, now) if phase.attempts else 0


def left_after(failures: int, failed_at: float, now: float, longest: float = _LONGEST_SECONDS) -> float:
    """Returns the seconds that the controller still waits after so many failures in a row."""
    seconds = backoff(failures, _CONTROLLER_FIRST_SECONDS, longest)
    left = failed_at + seconds - now
    return left if 0 < left <= 2 * seconds else 0  # Another machine's clock may be far ahead.
