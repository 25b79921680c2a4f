"""A job's usage over time, in a file that stays small: when it is full, neighbouring points are merged."""

from __future__ import annotations

import math
import os
import struct
from contextlib import suppress
from typing import NamedTuple, Sequence

MAX_POINTS = 240
_HEADER = b"skyiac usage 1\n"
_POINT = struct.Struct("<6d")
_FIRST_STEP = 1.5


class Point(NamedTuple):
    """The usage over the `seconds` up to `at`: the means of the rates, and the peaks of the sizes."""

    at: float
    seconds: float
    cpus: float | None
    memory_bytes: float | None
    gpu_utilization: float | None
    gpu_memory_bytes: float | None


class Series:
    """The file's writer. Points are appended but not synced: they outlive the agent, and the last ones not a crash."""

    def __init__(self, path: str) -> None:
        self.pending: Point | None = None
        """The samples since the last point."""
        self._path = path
        self._rewrite(read(path))  # Which also drops half a point that a full disk left.

    def add(self, sample: Point) -> None:
        self.pending = point = merge(self.pending, sample) if self.pending else sample
        if self._count and point.seconds < self._step:
            return
        self.pending = None
        if self._count < MAX_POINTS - 1 and self._append(point):
            self._count += 1
        else:
            points = [*read(self._path), point]
            self._rewrite(halved(points) if len(points) >= MAX_POINTS else points)

    def _append(self, point: Point) -> bool:
        with suppress(OSError), open(self._path, "ab", buffering=0) as file:
            return self._is_intact and file.write(_pack(point)) == _POINT.size
        return False

    def _rewrite(self, points: Sequence[Point]) -> None:
        self._count, self._is_intact = len(points), False
        self._step = max(_FIRST_STEP, sum(point.seconds for point in points) / (MAX_POINTS / 2) * 0.9)
        with suppress(OSError):
            with suppress(FileExistsError):
                os.mkdir(os.path.dirname(self._path))  # Not its parents: the node may have been moved or deleted.
            with open(f"{self._path}.partial", "wb") as file:
                file.write(_HEADER + b"".join(map(_pack, points)))
            os.replace(f"{self._path}.partial", self._path)
            self._is_intact = True


def read(path: str) -> list[Point]:
    try:
        with open(path, "rb") as file:
            data = file.read() if file.read(len(_HEADER)) == _HEADER else b""
    except OSError:
        return []
    rows = _POINT.iter_unpack(data[: len(data) - len(data) % _POINT.size])
    return [Point(at, span, *(None if math.isnan(x) else x for x in rest)) for at, span, *rest in rows if span > 0]


def halved(points: Sequence[Point]) -> list[Point]:
    return [*map(merge, points[::2], points[1::2]), *points[len(points) // 2 * 2 :]]


def merge(first: Point, second: Point) -> Point:
    seconds = first.seconds + second.seconds

    def mean(a: float | None, b: float | None) -> float | None:
        return b if a is None else a if b is None else (a * first.seconds + b * second.seconds) / seconds

    def peak(a: float | None, b: float | None) -> float | None:
        return b if a is None else a if b is None else max(a, b)

    return Point(
        second.at,
        seconds,
        mean(first.cpus, second.cpus),
        peak(first.memory_bytes, second.memory_bytes),
        mean(first.gpu_utilization, second.gpu_utilization),
        peak(first.gpu_memory_bytes, second.gpu_memory_bytes),
    )


def _pack(point: Point) -> bytes:
    return _POINT.pack(*(math.nan if value is None else value for value in point))
