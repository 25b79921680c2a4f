"""Reading a job's log, which is one stream for each attempt, phase and rank."""

from __future__ import annotations

from itertools import groupby
from typing import Iterable, Mapping

from skyiac.runtime import logs

_REPLY_SIZE = 1 << 20


class JobLog:
    def __init__(self, directory: str, rank: int | None) -> None:
        self._directory = directory
        self._streams = sorted((name for name in logs.streams(directory) if rank in (None, _rank(name))), key=_order)

    def sizes(self) -> dict[str, int]:
        return {name: logs.size(f"{self._directory}/{name}") for name in self._streams}

    def tail(self, lines: int) -> dict[str, int]:
        """The offsets from which each rank has that many lines left."""
        wanted = dict.fromkeys(map(_rank, self._streams), lines)
        offsets = {}
        for name in reversed(self._streams):
            offsets[name], wanted[_rank(name)] = logs.tail(f"{self._directory}/{name}", wanted[_rank(name)])
        return offsets

    def read(self, offsets: Mapping[str, int]) -> list[tuple[str, int, bytes]]:
        """Some of each rank's output, from the earliest phase that has any that is new."""
        for _, phase in groupby(self._streams, key=lambda name: _order(name)[:2]):
            if chunks := self._read_each(phase, offsets):
                return chunks
        return []

    def _read_each(self, phase: Iterable[str], offsets: Mapping[str, int]) -> list[tuple[str, int, bytes]]:
        names = list(phase)
        share = max(_REPLY_SIZE // len(names), 1 << 10)
        chunks = [(name, *logs.read(f"{self._directory}/{name}", offsets.get(name, 0), share)) for name in names]
        return [chunk for chunk in chunks if chunk[2]]


def _order(stream: str) -> tuple[int, bool, int]:
    attempt, phase, rank = stream.split(".")
    return int(attempt), phase == "run", int(rank)


def _rank(stream: str) -> int:
    return _order(stream)[2]
