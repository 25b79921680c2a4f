"""The sweeps that have unfinished jobs, and their limits on how many run at once.

The scheduler knows nothing of a limit: it is shown only as many of a sweep's jobs as may run.
"""

from __future__ import annotations

import heapq
from typing import Callable, Iterator, Mapping

from skyiac.runtime.head.job import Job
from skyiac.runtime.scheduler.snapshot import job_id_of


class _Sweep:
    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.unfinished = 0
        self.admitted: set[int] = set()
        """The jobs that count against the limit: those that run, or that the scheduler may start."""
        self.held: list[int] = []
        """A heap of queue positions. One goes stale when its job ends or is given another priority."""


class Sweeps:
    def __init__(self, unfinished: Mapping[int, Job]) -> None:
        self._jobs = unfinished
        self._sweeps: dict[int | None, _Sweep] = {}
        self._changed: set[_Sweep] = set()

    def add(self, job: Job, limit: int | None) -> None:
        if job.sweep not in self._sweeps:
            self._sweeps[job.sweep] = _Sweep(limit)
        sweep = self._sweeps[job.sweep]
        sweep.unfinished += 1
        if job.attempt and sweep.limit:
            sweep.admitted.add(job.id)

    def remove(self, job: Job) -> bool:
        """Count a job's end. True if it was the last of its sweep."""
        sweep = self._sweeps[job.sweep]
        sweep.unfinished -= 1
        if sweep.limit:
            sweep.admitted.discard(job.id)
            self._changed.add(sweep)
        if not sweep.unfinished:
            del self._sweeps[job.sweep]
        return not sweep.unfinished

    def limit_holding(self, job: Job) -> int | None:
        """The limit that keeps this job from the scheduler, if one does."""
        sweep = self._sweeps.get(job.sweep)
        return sweep.limit if sweep and job.id not in sweep.admitted else None

    def hold(self, job: Job) -> None:
        """Keep a job that is otherwise ready until `release` yields it."""
        sweep = self._sweeps[job.sweep]
        heapq.heappush(sweep.held, job.position)
        self._changed.add(sweep)

    def reconsider(self, sweep_id: int, withdraw: Callable[[Job], bool]) -> None:
        """Hold again the admitted jobs that `withdraw` takes back, since priorities have changed."""
        admitted = self._sweeps[sweep_id].admitted
        for job in filter(withdraw, [self._jobs[job_id] for job_id in admitted]):
            admitted.remove(job.id)
            self.hold(job)

    def release(self) -> Iterator[Job]:
        """Yield the held jobs for which there is now room, most urgent first."""
        while self._changed:
            sweep = self._changed.pop()
            while sweep.held and len(sweep.admitted) < (sweep.limit or 0):
                position = heapq.heappop(sweep.held)
                job = self._jobs.get(job_id_of(position))
                if job and job.position == position and job.id not in sweep.admitted:
                    sweep.admitted.add(job.id)
                    yield job
