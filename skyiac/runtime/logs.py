"""Logs on disk.

A stream is the output of one task. Its bytes have offsets that never change, so that a reader can resume anywhere. It
lies in segments named `STREAM@OFFSET`. When it outgrows its limit, the first segment and the newest ones are kept.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import NamedTuple

from skyiac.runtime import log_times
from skyiac.runtime.directory import remove

_SEGMENTS = 8


class Piece(NamedTuple):
    time: float
    """The time at which it was written, or 0 if that is unknown."""
    offset: int
    data: bytes


class LogWriter:
    """Appends to a stream. It never raises: bytes that a full disk rejects become a gap, as rotated ones do."""

    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._segment_size = max(limit // _SEGMENTS, 1)
        self._starts = _starts(path)
        self._descriptor: int | None = None
        self._index: log_times.IndexWriter | None = None
        self._written = self.end = size(path)

    def write(self, data: bytes, offset: int | None = None, at: float | None = None) -> None:
        """Append `data`.

        A copy of another node's log gives its `offset` and time `at`, which default to the end and now.
        """
        position = self.end if offset is None else offset
        self.end = position + len(data)
        with suppress(OSError):
            while data:
                descriptor = self._open_at(position)
                if self._index is None:
                    self._index = log_times.IndexWriter(f"{self._path}@{self._starts[-1]}", self._starts[-1])
                self._index.add(position, at or time.time())  # First, so that no reader finds bytes without it.
                count = os.write(descriptor, data[: self._starts[-1] + self._segment_size - position])
                data = data[count:]
                self._written = position = position + count

    def close(self) -> None:
        if self._written < self.end:
            with suppress(OSError):
                self._open_at(self.end)  # An empty segment takes no space, and tells readers of the gap before it.
        self._close_segment()

    def _close_segment(self) -> None:
        if self._index is not None:
            self._index.close()
            self._index = None
        if self._descriptor is not None:
            with suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None

    def _open_at(self, position: int) -> int:
        starts = self._starts
        if not starts or position != self._written or position - starts[-1] >= self._segment_size:
            self._close_segment()
            if starts and starts[-1] == self._written:  # The disk took none of it.
                _remove_segment(f"{self._path}@{starts.pop()}")
            if len(starts) >= _SEGMENTS:
                _remove_segment(f"{self._path}@{starts.pop(1)}")
            starts.append(position)
            self._written = position
        if self._descriptor is None:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            self._descriptor = os.open(f"{self._path}@{starts[-1]}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return self._descriptor


def streams(directory: str) -> set[str]:
    return {name.partition("@")[0] for name in _names(directory)}


def size(path: str) -> int:
    """The offset of the stream's end."""
    for start in reversed(_starts(path)):
        with suppress(OSError):
            return start + os.path.getsize(f"{path}@{start}")
    return 0


def read(path: str, offset: int, limit: int) -> tuple[int, bytes]:
    """The offset and the data of the first kept bytes from `offset` on. The data is empty at the end."""
    return _read(path, offset, limit)[1:]


def read_pieces(path: str, offset: int, limit: int) -> list[Piece]:
    """The same bytes as `read`, split where their time changes. One empty piece means the end."""
    segment, position, data = _read(path, offset, limit)
    if not data:
        return [Piece(0, position, b"")]
    spans = log_times.spans(segment, position, position + len(data))
    return [Piece(at, start, data[start - position : end - position]) for start, end, at in spans]


def _read(path: str, offset: int, limit: int) -> tuple[str, int, bytes]:
    starts = _starts(path)
    for start in [start for start in starts if start <= offset][-1:] + [start for start in starts if start > offset]:
        position = max(start, offset)
        with suppress(OSError), open(f"{path}@{start}", "rb", buffering=0) as file:
            if data := os.pread(file.fileno(), limit, position - start):
                return file.name, position, data
    return "", max([offset, *starts[-1:]]), b""


def tail(path: str, lines: int) -> tuple[int, int]:
    """The offset at which the last `lines` lines begin, and how many more were wanted than there are."""
    if lines == 0:
        return size(path), 0
    is_last_block = True
    for start in reversed(_starts(path)):
        with suppress(OSError), open(f"{path}@{start}", "rb", buffering=0) as file:
            for block_start in reversed(range(0, os.fstat(file.fileno()).st_size, 1 << 16)):
                block = os.pread(file.fileno(), 1 << 16, block_start)
                if is_last_block:
                    block, is_last_block = block[:-1], False  # A final newline begins no line.
                breaks = block.count(b"\n")
                if breaks >= lines:
                    return start + block_start + len(block.rsplit(b"\n", lines)[0]) + 1, 0
                lines -= breaks
    return 0, lines if is_last_block else lines - 1


def delete(path: str) -> None:
    for start in _starts(path):
        _remove_segment(f"{path}@{start}")
    with suppress(OSError):
        os.rmdir(os.path.dirname(path))


def _remove_segment(segment: str) -> None:
    remove(log_times.index_of(segment))
    remove(segment)


def _starts(path: str) -> list[int]:
    directory, stream = os.path.split(path)
    return sorted(int(name[len(stream) + 1 :]) for name in _names(directory) if name.startswith(f"{stream}@"))


def _names(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []
