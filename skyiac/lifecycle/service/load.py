"""The front's samples of its load, as moving averages."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from skyiac.client.service.messages import WINDOW, LoadSample


@dataclass(frozen=True)
class Load:
    qps: float = 0
    in_flight: float = 0


class History:
    """Time runs backwards from the newest sample, and skips any in which the front did not run."""

    def __init__(self, samples: Sequence[LoadSample]) -> None:
        newest_first = [each for each in reversed(samples) if each.seconds > 0]
        self._ends = [0, *accumulate(each.seconds for each in newest_first)]
        self._requests = [0, *accumulate(each.requests for each in newest_first)]
        self._open_seconds = [0, *accumulate(each.in_flight * each.seconds for each in newest_first)]

    @property
    def seconds(self) -> float:
        return self._ends[-1]

    def averages(self, seconds: float) -> list[Load]:
        """Returns the load over the window that ends with each sample of the last `seconds`."""
        return [
            Load(self._average(self._requests, index), self._average(self._open_seconds, index))
            for index, end in enumerate(self._ends)
            if end <= seconds
        ]

    def _average(self, totals: Sequence[float], index: int) -> float:
        start = self._ends[index] + WINDOW
        if start >= self.seconds:
            return (totals[-1] - totals[index]) / WINDOW
        last = bisect_left(self._ends, start)
        outside = (self._ends[last] - start) / (self._ends[last] - self._ends[last - 1])
        return (totals[last] - outside * (totals[last] - totals[last - 1]) - totals[index]) / WINDOW
