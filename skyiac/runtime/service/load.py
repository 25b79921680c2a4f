"""Turns Caddy's counters into samples of the front's load. Pure."""

from __future__ import annotations

import json
import re
from collections import Counter, deque
from typing import NamedTuple, Sequence

from skyiac.runtime.service import discovery
from skyiac.runtime.service.caddy_config import COUNTED_HANDLER, PUBLIC_SERVER, RETRY_SERVER

_METRIC = re.compile(
    r"^caddy_http_(requests_in_flight|requests_total|response_duration_seconds_count)"
    rf'{{[^}}\n]*handler="{COUNTED_HANDLER}"[^}}\n]*server="(\w+)"}} (\S+)$',
    re.MULTILINE,
)
_MAX_SAMPLES = 240


class Reading(NamedTuple):
    """Caddy's counters. `ended` and `answered` start anew with each config."""

    in_flight: int
    ended: int
    """It lacks the responses that were cut off."""
    answered: int
    """The responses that have begun."""
    by_replica: dict[int, int]
    """The requests in flight at each."""
    in_flight_of_config: int
    """Those in flight that arrived under this config."""

    @classmethod
    def parse(cls, metrics: str, upstreams: str) -> Reading:
        values: Counter[tuple[str, str]] = Counter()
        for name, server, value in _METRIC.findall(metrics):
            values[name, server] += round(float(value))
        by_name: Counter[str] = Counter()
        for each in json.loads(upstreams):  # Caddy may list one twice.
            by_name[each["address"]] = max(by_name[each["address"]], each["num_requests"])
        by_replica: Counter[int] = Counter()
        for name, count in by_name.items():
            if (replica := discovery.replica_of(name)) is not None:
                by_replica[replica] += count
        own = values["requests_in_flight", PUBLIC_SERVER]
        return cls(
            in_flight=max(own, values["requests_in_flight", RETRY_SERVER], sum(by_replica.values())),
            ended=values["requests_total", PUBLIC_SERVER],
            answered=values["response_duration_seconds_count", PUBLIC_SERVER],
            by_replica=dict(by_replica),
            in_flight_of_config=own,
        )

    @property
    def unassigned(self) -> int:
        return self.in_flight - sum(self.by_replica.values())


class Sample(NamedTuple):
    end: float
    seconds: float
    requests: int
    request_seconds: float


class LoadHistory:
    def __init__(self, rows: Sequence[Sequence[float]], now: float) -> None:
        """`rows` are those of an earlier history, as of `now`."""
        self._samples = deque(Sample(now - age, span, int(count), mean * span) for age, span, count, mean in rows)
        self._read_at: float | None = None
        self.on_reload()

    def on_reload(self) -> None:
        self._arrived = self._cut_off = 0

    def on_gap(self) -> None:
        """Leave out the time until the next reading, in which Caddy did not run."""
        self._read_at = None

    def add(self, reading: Reading, now: float, history: float) -> None:
        counted = reading.ended + reading.in_flight_of_config
        waiting = min(reading.unassigned, reading.in_flight_of_config)
        self._cut_off = max(self._cut_off, reading.answered + waiting - counted)
        requests = max(counted + self._cut_off - self._arrived, 0)
        self._arrived += requests
        seconds = 0 if self._read_at is None else now - self._read_at
        sample, samples = Sample(now, seconds, requests, reading.in_flight * seconds), self._samples
        if samples and samples[-1].end == self._read_at and samples[-1].seconds < max(history / _MAX_SAMPLES, 1):
            last = samples.pop()
            sample = Sample(now, last.seconds + seconds, last.requests + requests, last[3] + sample[3])
        samples.append(sample)
        self._read_at = now
        while samples[0].end < now - history:
            samples.popleft()

    def rows(self, now: float) -> list[tuple[float, float, int, float]]:
        """Each sample's age, length, requests, and mean of those in flight. The oldest is first."""
        return [
            (round(now - end, 3), round(seconds, 3), requests, round(request_seconds / seconds, 3))
            for end, seconds, requests, request_seconds in self._samples
            if seconds >= 0.001
        ]
