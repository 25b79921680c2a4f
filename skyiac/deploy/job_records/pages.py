"""The stored form of a queue's jobs: pages of finished JSON, so that a listing parses only what it must change.

A page has three compressed parts. `lines` is one job a line, as `jobs --format json` prints it. `keys` is what filters
ask for, and `sources` the entrypoints and YAML; both hold each distinct value once.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from skyiac.client.jobs import JobStatus

Json = dict[str, Any]

SEPARATOR = b",\n"
_UNFINISHED = frozenset(status.value for status in JobStatus if not status.is_final)


class Key(NamedTuple):
    name: str | None
    status: str
    user: str
    sweep: int | None

    @classmethod
    def of(cls, job: Mapping[str, Any]) -> "Key":
        return cls(job["name"], job["status"], job["user"], job["sweep"] and job["sweep"]["id"])


def is_unfinished(job: Mapping[str, Any]) -> bool:
    return job["status"] in _UNFINISHED


@dataclass(frozen=True)
class Page:
    first: int
    last: int
    unfinished: int
    has_long_lists: bool
    """Whether some job's `after` is not in its line, but as ranges in its source."""
    lines: bytes
    keys: bytes
    sources: bytes

    @classmethod
    def of(cls, jobs: Sequence[Json], sources: Sequence[str], *, has_long_lists: bool) -> "Page":
        parts = (
            SEPARATOR.join(json.dumps(job).encode() for job in jobs),
            _tabulated(map(Key.of, jobs)),
            _tabulated(sources),
        )
        unfinished = sum(map(is_unfinished, jobs))
        return cls(jobs[0]["id"], jobs[-1]["id"], unfinished, has_long_lists, *map(zlib.compress, parts))

    def text(self) -> bytes:
        return zlib.decompress(self.lines)

    def jobs(self) -> list[Json]:
        return list(json.loads(b"[%b]" % self.text()))

    def job_sources(self) -> list[str]:
        values, indices = json.loads(zlib.decompress(self.sources))
        return [values[index] for index in indices]

    def positions(self, matches: Callable[[Key], bool]) -> list[int]:
        values, indices = json.loads(zlib.decompress(self.keys))
        wanted = {index for index, value in enumerate(values) if matches(Key(*value))}
        return [position for position, index in enumerate(indices) if index in wanted] if wanted else []

    def changed(self, change: Callable[[Json], Json]) -> "Page":
        """Returns the page with `change` applied to each unfinished job."""
        if not self.unfinished:
            return self
        jobs = [change(job) if is_unfinished(job) else job for job in self.jobs()]
        return Page.of(jobs, self.job_sources(), has_long_lists=self.has_long_lists)


def _tabulated(values: Iterable[object]) -> bytes:
    distinct: dict[object, int] = {}
    indices = [distinct.setdefault(value, len(distinct)) for value in values]
    return json.dumps([list(distinct), indices]).encode()


def to_bytes(pages: Sequence[Page]) -> tuple[list[list[int]], bytes]:
    """Returns the table of contents, and the pages' parts in a row."""
    table = [[page.first, page.last, page.unfinished, page.has_long_lists, *map(len, _parts(page))] for page in pages]
    return table, b"".join(part for page in pages for part in _parts(page))


def from_bytes(table: Iterable[Sequence[Any]], body: bytes) -> Iterator[Page]:
    position = 0
    for first, last, unfinished, has_long_lists, *sizes in table:
        parts = []
        for size in sizes:
            parts.append(body[position : position + size])
            position += size
        yield Page(first, last, unfinished, has_long_lists, *parts)


def _parts(page: Page) -> tuple[bytes, bytes, bytes]:
    return page.lines, page.keys, page.sources
