"""Sets of job ids as inclusive ranges, which is how they are stored and sent."""

from __future__ import annotations

from typing import Iterable, Iterator, Sequence

Ranges = Sequence[Sequence[int]]


def to_ranges(ids: Iterable[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for job_id in sorted(ids):
        if ranges and job_id <= ranges[-1][1] + 1:
            ranges[-1][1] = job_id
        else:
            ranges.append([job_id, job_id])
    return ranges


def ids_in(ranges: Ranges) -> Iterator[int]:
    for first, last in ranges:
        yield from range(first, last + 1)


def name_jobs(ids: Sequence[int]) -> str:
    """Format ids, such as `job 4` or `jobs 1-3, 7`."""
    runs = (f"{first}-{last}" if last > first else str(first) for first, last in to_ranges(ids))
    return f"job{'s' if ids[1:] else ''} {', '.join(runs)}"
