"""Retries and polling for every cloud's API client, with exponential backoff, jitter and a timeout.

A client decides which of its service's failures are transient, and raises `TransientError` for them. `retry` decides
whether the request is sent again, and when.
"""

import math
import random
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from skyiac.errors import SkyiacError

ResultT = TypeVar("ResultT")

RETRY_TIMEOUT_S = 90
_GROWTH = 1.6


@dataclass(frozen=True)
class Backoff:
    """How long to wait between attempts, and when to give up."""

    timeout_s: float
    """An attempt that fails after this long is the last."""
    first_delay_s: float = 0.2
    max_delay_s: float = 8
    max_retries: float = math.inf

    def delay(self, retries: int, elapsed_s: float, retry_after_s: float = 0) -> float | None:
        """Returns the seconds to wait after `retries` retries have failed, or None to give up."""
        if retries >= self.max_retries or elapsed_s + retry_after_s >= self.timeout_s:
            return None
        longest = min(self.first_delay_s * _GROWTH ** min(retries, 100), self.max_delay_s)
        return retry_after_s + longest * random.uniform(0.5, 1)  # A cluster's nodes must not all retry at once.


class TransientError(Exception):
    """A failed attempt that may succeed if it is repeated. `retry` raises `error` when it gives up."""

    def __init__(self, error: SkyiacError, *, retry_after_s: float = 0, may_have_run: bool = True) -> None:
        super().__init__(error)
        self.error = error
        self.retry_after_s = retry_after_s
        self.may_have_run = may_have_run

    @classmethod
    def from_http(cls, error: SkyiacError, status: int, headers: Mapping[str, str]) -> "TransientError":
        """Returns the failure of an HTTP response. Only a 429 proves that the request had no effect."""
        seconds = headers.get("Retry-After", "")
        return cls(error, retry_after_s=float(seconds) if seconds.isdecimal() else 0, may_have_run=status != 429)


def is_transient_status(status: int) -> bool:
    return status == 429 or status >= 500


def retry(attempt: Callable[[], ResultT], backoff: Backoff, *, idempotent: bool = True) -> ResultT:
    """Returns the result of the first attempt that raises no `TransientError`.

    A request that is not idempotent is repeated only if it is known to have had no effect.
    """
    started, retries = time.monotonic(), 0
    while True:
        try:
            return attempt()
        except TransientError as failure:
            delay = backoff.delay(retries, time.monotonic() - started, failure.retry_after_s)
            if delay is None or (failure.may_have_run and not idempotent):
                raise failure.error from None
        time.sleep(delay)
        retries += 1


def tries(timeout_s: float) -> Iterator[int]:
    """Yields 0, 1, 2 and so on for a polling loop, with a growing sleep in between, until `timeout_s` have passed."""
    backoff, started = Backoff(timeout_s), time.monotonic()
    for retries in count():
        yield retries
        if (delay := backoff.delay(retries, time.monotonic() - started)) is None:
            return
        time.sleep(delay)
