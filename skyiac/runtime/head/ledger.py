"""The queue's write-ahead log: every change, in order, in an append-only file. The database can be rebuilt from it.

A line is a checksum and a record in JSON. Each checksum is chained to the one before, so a line is valid only at its
own position. Preallocated zeros follow the last line. They make a sync cheap, since the file's size does not change,
and they are a reserve in which a job's end or cancellation can still be recorded on a full disk.
"""

from __future__ import annotations

import os
import zlib
from typing import Any, Dict, Iterable, Iterator, Sequence, Tuple

from skyiac.runtime.directory import replacing, sync_data
from skyiac.runtime.wire import to_json

Record = Dict[str, Sequence[Sequence[Any]]]
"""Rows, by the name of the statement that takes them."""
Position = Tuple[int, int]
"""The offset and the checksum after a line."""

_HEADER = b"skyiac ledger 1\n"
_START = (len(_HEADER), 0)
_RESERVE = 128 << 10


class Ledger:
    """The ledger file. It must be read or rewritten before anything is appended."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.end: Position = _START
        self.is_intact = False
        """Whether it was read to its end, and is neither truncated nor corrupt."""
        self.is_synced = False
        self._descriptor: int | None = None
        self._size = 0

    def read(self) -> Iterator[tuple[Position, bytes]]:
        """Yield each valid line's end position and JSON."""
        self.end, self.is_intact = _START, False
        if not os.path.exists(self.path):
            return
        with open(self.path, "rb") as file:
            if file.read(len(_HEADER)) != _HEADER:
                return
            for line in file:
                text = line[9:-1]
                expected, end = _line(text, self.end)
                if line != expected:
                    # A writer that died may have left the start of one line, of which nobody was told.
                    self.is_intact = line.endswith(b"\0")
                    return
                self.end = end
                yield end, text

    def rewrite(self, records: Iterable[Record]) -> None:
        """Replace the file atomically."""
        end = _START
        with replacing(self.path) as file:
            file.write(_HEADER)
            for record in records:
                line, end = _line(to_json(record).encode(), end)
                file.write(line)
            file.write(bytes(2 * _RESERVE))
        self.end, self.is_intact = end, True

    def append(self, record: Record, *, may_use_reserve: bool) -> None:
        """Append a record. Raises `OSError` if there is no space, and then the record is not in the ledger."""
        line, end = _line(to_json(record).encode(), self.end)
        self._grow(end[0] + (1 if may_use_reserve else _RESERVE))
        _write_all(self._open(), line, self.end[0])
        self.end, self.is_synced = end, False

    def refill_reserve(self) -> None:
        self._grow(self.end[0] + _RESERVE)

    def check_space(self) -> None:
        """Raise `OSError` if the disk is full. With quotas and network filesystems, only a write can tell."""
        descriptor = self._open()
        try:
            _write_all(descriptor, bytes(_RESERVE), self._size)
        finally:
            os.ftruncate(descriptor, self._size)

    def sync(self) -> None:
        if not self.is_synced:
            sync_data(self._open())
            self.is_synced = True

    def _grow(self, size: int) -> None:
        descriptor = self._open()
        if self._size < size:
            _write_all(descriptor, bytes(size + _RESERVE - self._size), self._size)
            self._size = size + _RESERVE

    def _open(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self.path, os.O_WRONLY)
            self._size = os.fstat(self._descriptor).st_size
        return self._descriptor


def _line(text: bytes, after: Position) -> tuple[bytes, Position]:
    checksum = zlib.crc32(text, after[1])
    line = b"%08x %b\n" % (checksum, text)
    return line, (after[0] + len(line), checksum)


def _write_all(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        count = os.pwrite(descriptor, data, offset)
        data, offset = data[count:], offset + count
