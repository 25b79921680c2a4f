"""Cuts logs down to a limit, and takes secrets out of them, before they are saved off the cluster."""

from __future__ import annotations

from typing import Iterable, Iterator, Mapping, Sequence

from skyiac.runtime.head.job_log import JobLog
from skyiac.runtime.head.secret_digests import START_SIZE, SecretDigest, digest_of

_START_FRACTION = 8
_PAST_THE_END = 1 << 60
_REDACTED = b"<redacted>"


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

    def __init__(self, secrets: Iterable[SecretDigest]) -> None:
        self._digests: set[bytes] = set()
        self._shapes: dict[bytes, set[tuple[int, int]]] = {}
        """By a secret's start: its length and its last byte."""
        for secret in secrets:
            self._digests.add(secret.digest)
            self._shapes.setdefault(secret.start, set()).add((secret.length, secret.last))
        self._held: dict[str, bytes] = {}

    def feed(self, stream: str, data: bytes) -> bytes:
        ready, self._held[stream] = self._replace(self._held.pop(stream, b"") + data, may_go_on=True)
        return ready

    def flush(self, stream: str) -> bytes:
        return self._replace(self._held.pop(stream, b""), may_go_on=False)[0]

    def _replace(self, data: bytes, *, may_go_on: bool) -> tuple[bytes, bytes]:
        """What is safe to pass on, and what is held back."""
        parts, position, held = [], 0, len(data)
        for start, end in sorted(self._spans(data), key=lambda span: (span[0], -span[1])):
            if start < position:
                continue
            if end <= len(data):
                parts += [data[position:start], _REDACTED]
                position = end
            elif may_go_on:
                held = start
                break
        return b"".join([*parts, data[position:held]]), data[held:]

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Where a secret is, and where one may be that runs past the end."""
        for begin, shapes in self._shapes.items():
            if data.endswith(begin[:1]):
                yield len(data) - 1, len(data) - 1 + START_SIZE
            start = data.find(begin)
            while start >= 0:
                for length, last in shapes:
                    end = start + length
                    if end > len(data) or (data[end - 1] == last and digest_of(data[start:end]) in self._digests):
                        yield start, end
                start = data.find(begin, start + 1)
