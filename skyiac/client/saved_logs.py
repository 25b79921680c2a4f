"""Reads a job's log out of saved blocks, in the form in which an agent gives it."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from skyiac.client.logs import Batch, Chunk, Stream
from skyiac.errors import SkyiacError
from skyiac.runtime.log_blocks import Piece, unpack

__all__ = ["Piece", "batches", "by_job"]


def by_job(block: bytes) -> dict[int, list[Piece]]:
    found: dict[int, list[Piece]] = {}
    try:
        for piece in unpack(block):
            found.setdefault(piece.job, []).append(piece)
    except zlib.error:
        raise SkyiacError("damaged-record", "the saved log is damaged", "restore the store from a backup") from None
    return found


def batches(
    blocks: Iterable[Iterable[Piece]], cluster_nodes: int, *, tail: int | None, rank: int | None
) -> Iterator[Batch]:
    """`blocks` has one job's pieces of each block."""
    found = ([*_chunks(pieces, cluster_nodes, rank)] for pieces in blocks)
    if tail is None:
        return map(Batch, found)
    return iter([Batch(_last_lines((chunk for chunks in found for chunk in chunks), tail))])


def _chunks(pieces: Iterable[Piece], cluster_nodes: int, wanted_rank: int | None) -> Iterator[Chunk]:
    for piece in pieces:
        attempt, phase, rank = piece.stream.split(".")
        if wanted_rank in (None, int(rank)):
            yield Chunk(Stream(int(attempt), phase, int(rank), cluster_nodes), piece.dropped, piece.data)


def _last_lines(chunks: Iterable[Chunk], lines: int) -> list[Chunk]:
    """Return the chunks that hold each rank's last lines, without keeping the others in memory."""
    kept: dict[int, deque[tuple[int, int, Chunk]]] = {}
    breaks: dict[int, int] = {}
    for position, chunk in enumerate(chunks):
        rank, count = chunk.stream.rank, chunk.data.count(b"\n")
        own = kept.setdefault(rank, deque())
        own.append((position, count, chunk))
        breaks[rank] = breaks.get(rank, 0) + count
        while breaks[rank] - own[0][1] > lines:
            breaks[rank] -= own.popleft()[1]
    trimmed = (each for own in kept.values() for each in _trimmed([(at, chunk) for at, _, chunk in own], lines))
    return [chunk for _, chunk in sorted(trimmed, key=lambda each: each[0])]


def _trimmed(chunks: list[tuple[int, Chunk]], lines: int) -> Iterator[tuple[int, Chunk]]:
    later: Stream | None = None
    for position, chunk in reversed(chunks):
        text = chunk.data
        if chunk.stream != later and text:  # A stream's last line counts whether or not it ends in a break.
            lines -= later is not None
            text, later = text[:-1], chunk.stream
        if lines <= 0:
            return
        if text.count(b"\n") >= lines:
            yield position, replace(chunk, dropped=0, data=chunk.data[len(text.rsplit(b"\n", lines)[0]) + 1 :])
            return
        lines -= text.count(b"\n")
        yield position, chunk
