"""Cuts logs down to a limit, and takes secrets out of them, before they are saved off the cluster."""

from __future__ import annotations

from typing import Iterator, Mapping, Sequence

from skyiac.runtime.head.job_log import JobLog

_START_FRACTION = 8
_PAST_THE_END = 1 << 60
_REDACTED = b"<redacted>"
_MIN_SECRET_LENGTH = 4


def largest_share(sizes: Sequence[int], limit: int) -> int | None:
    """The size to which the largest streams must be cut for all to fit in `limit`. None if they fit whole."""
    left = limit
    for index, size in enumerate(sorted(sizes)):
        share = left // (len(sizes) - index)
        if size > share:
            return share
        left -= size
    return None


def excerpt(log: JobLog, ends: Mapping[str, int], share: int | None) -> Iterator[tuple[str, int, bytes, bool]]:
    """Yield the pieces of a log in time order: the stream, the bytes dropped before, the data, and whether it ends.

    `ends` is `log.sizes()`, of any earlier time. One that is larger than `share` keeps its start and its end.
    """
    cuts = {name: _cut(end, share) for name, end in ends.items()}
    offsets, kept = dict.fromkeys(ends, 0), dict.fromkeys(ends, 0)  # How far each is read, and how far yielded.
    while any(kept[name] < end for name, end in ends.items()):
        chunks = log.read({name: offset if offset < ends[name] else _PAST_THE_END for name, offset in offsets.items()})
        for name, offset, data in chunks:
            (cut_start, cut_end), after = cuts[name], offset + len(data)
            for start, stop in ((offset, min(after, cut_start)), (max(offset, cut_end), min(after, ends[name]))):
                if start < stop:
                    yield name, start - kept[name], data[start - offset : stop - offset], stop == ends[name]
                    kept[name] = stop
            offsets[name] = max(after, cut_end) if after >= cut_start else after
        if not chunks:
            yield from ((name, end - kept[name], b"", True) for name, end in ends.items() if kept[name] < end)
            return


def _cut(size: int, share: int | None) -> tuple[int, int]:
    if share is None or size <= share:
        return size, size
    start = share // _START_FRACTION
    return start, size - (share - start)


class Redactor:
    """Replaces secrets in streams that come in pieces. It holds back an end that may be the start of one."""

    def __init__(self, secrets: Sequence[str]) -> None:
        encoded = {secret.encode(errors="surrogateescape") for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH}
        self._secrets = sorted(encoded, key=len, reverse=True)
        self._held: dict[str, bytes] = {}

    def feed(self, stream: str, data: bytes) -> bytes:
        data = self._held.pop(stream, b"") + data
        for secret in self._secrets:
            data = data.replace(secret, _REDACTED)
        start = min((_start_of_partial(data, secret) for secret in self._secrets), default=len(data))
        self._held[stream] = data[start:]
        return data[:start]

    def flush(self, stream: str) -> bytes:
        return self._held.pop(stream, b"")


def _start_of_partial(data: bytes, secret: bytes) -> int:
    start = data.find(secret[:1], max(len(data) - len(secret) + 1, 0))
    while start >= 0 and not secret.startswith(data[start:]):
        start = data.find(secret[:1], start + 1)
    return len(data) if start < 0 else start
