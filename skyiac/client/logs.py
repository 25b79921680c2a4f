"""A job's log, fetched by offset, so that a dropped link loses and repeats nothing."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from skyiac.client.connection import Connections
from skyiac.errors import SkyiacError
from skyiac.runtime.wire import Message

_POLL = 20
_LINE_TIMEOUT = 0.2
"""Seconds to wait for the end of a line. Most partial lines were only split by a buffer."""


@dataclass(frozen=True, order=True)
class Stream:
    """The output of one rank in one attempt, or of that attempt's setup on one node."""

    attempt: int
    phase: str
    rank: int
    cluster_nodes: int


@dataclass(frozen=True)
class Chunk:
    stream: Stream
    dropped: int
    """The number of bytes before these that were not kept."""
    data: bytes


@dataclass(frozen=True)
class Batch:
    """The contents of one reply of the agent."""

    chunks: Sequence[Chunk]
    """The new output, in time order."""
    due: Sequence[Stream] = ()
    """Streams that end in a partial line which should now be shown."""
    skipped: Sequence[Stream] = ()
    """Streams whose beginning `tail` leaves out. Only the first batch has any."""


def fetch(
    connections: Connections, job_id: int, *, follow: bool, tail: int | None, rank: int | None
) -> Iterator[Batch]:
    request = {"op": "logs", "id": job_id, "rank": rank}
    reply, payload = connections.call({**request, **({"offsets": {}} if tail is None else {"tail": tail})})
    offsets, ends, queue = reply["offsets"], None, reply.get("database_id")
    skipped = [_stream(name, reply) for name, offset in offsets.items() if offset]
    partial_since: dict[str, float] = {}
    while True:
        chunks, position, now = [], 0, time.monotonic()
        for name, offset, size in reply["chunks"]:
            data = payload[position : position + size]
            chunks.append(Chunk(_stream(name, reply), offset - offsets.get(name, 0), data))
            offsets[name], position = offset + size, position + size
            if b"\n" in data:
                partial_since.pop(name, None)
            if not data.endswith(b"\n"):
                partial_since.setdefault(name, now)
        if ends is None and (reply["has_ended"] or not follow):
            ends = reply["sizes"]  # Fixed now, since the job or a daemon of its setup may go on writing.
        missing = {name: size for name, end in (ends or {}).items() if (size := end - offsets.get(name, 0)) > 0}
        batch, skipped = Batch(chunks, skipped=skipped), []
        if ends is not None and not (chunks and missing):
            if reply["has_ended"]:  # The missing bytes will never come: they were lost to a full disk.
                chunks += [Chunk(_stream(name, reply), size, b"") for name, size in missing.items()]
            yield batch
            return
        late = [name for name, since in partial_since.items() if now - since >= _LINE_TIMEOUT]
        due = [name for name in late if not chunks or offsets[name] >= reply["sizes"].get(name, 0)]
        partial_since = {name: since for name, since in partial_since.items() if name not in due}
        yield replace(batch, due=[_stream(name, reply) for name in due])
        timeout = 0 if not follow else _LINE_TIMEOUT if partial_since else _POLL
        reply, payload = connections.call({**request, "offsets": offsets, "timeout": timeout})
        if queue and reply.get("database_id", queue) != queue:
            raise queue_replaced()


def queue_replaced() -> SkyiacError:
    return SkyiacError("queue-replaced", "the cluster's queue was replaced, and the job is no longer in it")


def with_gap_notice(chunk: Chunk) -> bytes:
    notice = f"\nskyiac: {chunk.dropped:,} bytes were dropped here, for the log's size limit or a full disk\n"
    return notice.encode() + chunk.data if chunk.dropped else chunk.data


def write_logs(batches: Iterable[Batch], directory: str | os.PathLike[str]) -> list[Path]:
    """Write one file for each attempt, phase and rank, and return their paths."""
    written: dict[Path, None] = {}
    for batch in batches:
        for stream, chunks in groupby(sorted(batch.chunks, key=lambda each: each.stream), lambda each: each.stream):
            kind = "rank" if stream.phase == "run" else "setup-node"
            path = Path(directory, f"attempt-{stream.attempt}", f"{kind}-{stream.rank}.log")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if path in written else "wb") as file:
                file.writelines(map(with_gap_notice, chunks))
            written[path] = None
    return list(written)


def _stream(name: str, reply: Message) -> Stream:
    attempt, phase, rank = name.split(".")
    return Stream(int(attempt), phase, int(rank), reply["cluster_nodes"])
