"""Reads a job's log, which is one stream for each attempt, phase and rank."""

from __future__ import annotations

import heapq
from itertools import groupby
from typing import Iterator, Mapping

from skyiac.runtime import logs

_REPLY_SIZE = 1 << 20
_MAX_CHUNKS = 4096
_KEPT_ATTEMPTS = 3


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
        """The next output in time order, from the earliest phase that has any that is new."""
        for _, phase in groupby(self._streams, key=lambda name: _order(name)[:2]):
            if chunks := self._merge(list(phase), offsets):
                return chunks
        return []

    def _merge(self, names: list[str], offsets: Mapping[str, int]) -> list[tuple[str, int, bytes]]:
        if len(names) == 1:
            offset, data = logs.read(f"{self._directory}/{names[0]}", offsets.get(names[0], 0), _REPLY_SIZE)
            return [(names[0], offset, data)] if data else []
        block = max(_REPLY_SIZE // len(names), 1 << 12)
        streams = [self._pieces(name, offsets.get(name, 0), block) for name in names]
        chunks, size = [], 0
        # The offset breaks ties, so that ranks whose logs have no times take turns.
        for name, piece in heapq.merge(*streams, key=lambda each: (each[1].time, each[1].offset)):
            chunks.append((name, piece.offset, piece.data))
            size += len(piece.data)
            if size >= _REPLY_SIZE or len(chunks) == _MAX_CHUNKS:
                break
        return chunks

    def _pieces(self, name: str, offset: int, block: int) -> Iterator[tuple[str, logs.Piece]]:
        while (pieces := logs.read_pieces(f"{self._directory}/{name}", offset, block))[0].data:
            yield from ((name, piece) for piece in pieces)
            offset = pieces[-1].offset + len(pieces[-1].data)


def prune(directory: str, attempts: int) -> None:
    """Delete what a job's older attempts printed, so that one which restarts for ever fills no disk."""
    for name in logs.streams(directory):
        attempt, is_run, _ = _order(name)
        if is_run and attempt <= attempts - _KEPT_ATTEMPTS:
            logs.delete(f"{directory}/{name}")


def _order(stream: str) -> tuple[int, bool, int]:
    attempt, phase, rank = stream.split(".")
    return int(attempt), phase == "run", int(rank)


def _rank(stream: str) -> int:
    return _order(stream)[2]
