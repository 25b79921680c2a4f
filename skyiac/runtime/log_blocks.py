"""The compressed blocks in which the logs of many jobs are saved together. This is a stored format.

A block is a line of JSON that lists its pieces, and then their bytes.
"""

from __future__ import annotations

import json
import zlib
from typing import Iterator, NamedTuple, Sequence

from skyiac.runtime.wire import to_json


class Piece(NamedTuple):
    job: int
    stream: str
    """`ATTEMPT.PHASE.RANK`."""
    dropped: int
    """The number of bytes before these that were not kept."""
    data: bytes


def pack(pieces: Sequence[Piece]) -> bytes:
    listing = to_json([(job, stream, dropped, len(data)) for job, stream, dropped, data in pieces])
    return zlib.compress(b"".join([listing.encode(), b"\n", *(piece.data for piece in pieces)]), 3)


def unpack(block: bytes) -> Iterator[Piece]:
    listing, _, data = zlib.decompress(block).partition(b"\n")
    position = 0
    for job, stream, dropped, size in json.loads(listing):
        yield Piece(job, stream, dropped, data[position : position + size])
        position += size
