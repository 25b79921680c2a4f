"""Which jobs wait for which. The end of a job costs as much as it has dependents, however large the graph is."""

from __future__ import annotations

from typing import Collection, Iterator, Sequence

from skyiac.runtime.head.job import Job

DEPENDENCY_FAILED = "job {}, which comes before it, did not succeed"
"""The details of a job that is cancelled for that reason. A stored job is known by them, so they must not change."""


class _Condition:
    """A set of jobs that must end. The jobs of a sweep share one, so N jobs after M others cost N + M."""

    __slots__ = ("dependents", "needs_success", "remaining")

    def __init__(self, dependents: Sequence[Job], remaining: int, needs_success: bool) -> None:
        self.dependents = dependents
        self.remaining = remaining
        self.needs_success = needs_success


class Dependencies:
    def __init__(self) -> None:
        self._conditions: dict[int, list[_Condition]] = {}
        """By the id of the job that they wait for."""

    def add(self, dependents: Sequence[Job], awaited: Collection[int], *, needs_success: bool) -> None:
        """Make jobs wait for others, none of which has ended."""
        if awaited:
            condition = _Condition(dependents, len(awaited), needs_success)
            for job_id in awaited:
                self._conditions.setdefault(job_id, []).append(condition)
            for job in dependents:
                job.unmet_conditions += 1

    def on_end(self, job_id: int, *, has_succeeded: bool) -> Iterator[tuple[Job, bool]]:
        """Yield each job whose wait this ends, and whether it may run. If not, it never can."""
        for condition in self._conditions.pop(job_id, ()):
            condition.remaining -= 1
            is_broken = condition.needs_success and not has_succeeded
            if is_broken or not condition.remaining:
                dependents, condition.dependents = condition.dependents, ()
                for job in dependents:
                    job.unmet_conditions -= not is_broken
                    if job.ended_at is None and (is_broken or not job.unmet_conditions):
                        yield job, not is_broken


def has_cycle(depends_on: Sequence[Sequence[int]]) -> bool:
    """Whether a graph has a cycle. Each node lists the nodes that it depends on."""
    dependents = [0] * len(depends_on)
    for nodes in depends_on:
        for node in nodes:
            dependents[node] += 1
    free = [node for node, count in enumerate(dependents) if not count]
    for each in free:  # It grows meanwhile.
        for node in depends_on[each]:
            dependents[node] -= 1
            if not dependents[node]:
                free.append(node)
    return len(free) < len(depends_on)
