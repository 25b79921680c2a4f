"""When the bytes of a log were written, so that the logs of several ranks can be merged in time order.

Each segment of a log has an index of fixed-size entries, in order: an offset, and the Unix time of the bytes from there
to the next entry. Bytes that no entry covers have the time 0, as do all that an earlier release wrote.
"""

from __future__ import annotations

import os
import struct
from contextlib import suppress

_VERSION = 1
_ENTRY = struct.Struct("<Qd")
_RESOLUTION = 0.001
_MAX_OVERHEAD = 1 << 20
"""The bytes by which an index may outgrow its segment. Beyond that, tiny writes share an entry."""
_MAX_ENTRIES_READ = 1024


def index_of(segment: str) -> str:
    """The path of a segment's index.

    It is outside the segment's directory, where an older agent expects only segments.
    """
    directory, name = os.path.split(segment)
    return f"{directory}.{name}.times-v{_VERSION}"


class IndexWriter:
    """Writes a segment's index. It never raises: a log is still readable without its times."""

    def __init__(self, segment: str, start: int) -> None:
        self._start = start
        self._time = 0.0
        self._size = 0
        self._descriptor: int | None = None
        with suppress(OSError):
            self._descriptor = os.open(index_of(segment), os.O_WRONLY | os.O_CREAT, 0o600)
            self._size = os.fstat(self._descriptor).st_size // _ENTRY.size * _ENTRY.size

    def add(self, offset: int, time: float) -> None:
        has_space = self._size < offset - self._start + _MAX_OVERHEAD
        if self._descriptor is not None and has_space and abs(time - self._time) >= _RESOLUTION:
            with suppress(OSError):
                if os.pwrite(self._descriptor, _ENTRY.pack(offset, time), self._size) == _ENTRY.size:
                    self._size, self._time = self._size + _ENTRY.size, time

    def close(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                os.close(self._descriptor)


def spans(segment: str, start: int, end: int) -> list[tuple[int, int, float]]:
    """The start, end and time of consecutive ranges from `start`. If they are many, they stop short of `end`."""
    entries = _entries_from(segment, start)
    found, time = [], 0.0
    for offset, next_time in entries:
        if offset >= end:
            break
        if offset > start:
            found.append((start, offset, time))
            start = offset
        time = next_time
    else:
        if found and len(entries) == _MAX_ENTRIES_READ:  # The end of the last range has not been read.
            return found
    return [*found, (start, end, time)]


def _entries_from(segment: str, offset: int) -> list[tuple[int, float]]:
    """The index's entries, beginning with the one that covers `offset`."""
    with suppress(OSError), open(index_of(segment), "rb", buffering=0) as file:
        count = os.fstat(file.fileno()).st_size // _ENTRY.size
        low, high = 0, count
        while high - low > 1:
            middle = (low + high) // 2
            found, _ = _ENTRY.unpack(os.pread(file.fileno(), _ENTRY.size, middle * _ENTRY.size))
            low, high = (middle, high) if found <= offset else (low, middle)
        wanted = min(count - low, _MAX_ENTRIES_READ)
        return list(_ENTRY.iter_unpack(os.pread(file.fileno(), wanted * _ENTRY.size, low * _ENTRY.size)))
    return []
