"""The queue as the scheduler sees it, indexed so that a decision costs the same however many jobs wait."""

from __future__ import annotations

from bisect import bisect_left, insort
from typing import NamedTuple, Sequence

from skyiac.runtime.scheduler.resources import Capacity, Demand, Placement, occupy, release

_ID_BITS = 40


def queue_position(priority: float, job_id: int) -> int:
    """A number that sorts by priority, then by submission. Lower is more urgent."""
    return int(priority * 2) << _ID_BITS | job_id


def job_id_of(position: int) -> int:
    return position & (1 << _ID_BITS) - 1


def priority_of(position: int) -> float:
    return (position >> _ID_BITS) / 2


class RunningJob(NamedTuple):
    """A job that holds resources."""

    position: int
    demand: Demand
    placement: Placement
    ends_by: float
    stopping: bool = False

    def is_preemptible_by(self, position: int) -> bool:
        return self.demand.preemptible and self.position > position


class Snapshot:
    """The scheduler's input. Its owner keeps it up to date, and the scheduler only reads it.

    Waiting jobs are grouped by demand, in queue order. If the first of a group cannot start, nor can the others.
    """

    def __init__(self, capacity: Sequence[Capacity]) -> None:
        self.capacity = list(capacity)
        self.free = list(capacity)
        self.running: dict[int, RunningJob] = {}
        """The jobs that hold resources, by id."""
        self.waiting: dict[Demand, list[int]] = {}
        self.fronts: list[tuple[int, Demand]] = []
        """The first job of each group, most urgent first."""
        self.ready_at: dict[int, float] = {}
        """The end of the backoff of each job that has one, by queue position."""

    def set_capacity(self, capacity: Sequence[Capacity]) -> None:
        self.capacity = list(capacity)
        self.free = list(capacity)
        for job in self.running.values():
            occupy(self.free, job.demand, job.placement)

    def set_running(self, job: RunningJob) -> None:
        """Add a running job, or update one whose resources are unchanged."""
        job_id = job_id_of(job.position)
        if job_id not in self.running:
            occupy(self.free, job.demand, job.placement)
        self.running[job_id] = job

    def remove_running(self, job_id: int) -> None:
        job = self.running.pop(job_id)
        release(self.free, job.demand, job.placement)

    def enqueue(self, position: int, demand: Demand, ready_at: float | None = None) -> None:
        group = self.waiting.setdefault(demand, [])
        if not group or position < group[0]:
            if group:
                del self.fronts[bisect_left(self.fronts, (group[0],))]
            insort(self.fronts, (position, demand))
        insort(group, position)
        if ready_at is not None:
            self.ready_at[position] = ready_at

    def dequeue(self, position: int, demand: Demand) -> bool:
        """Remove a waiting job. False if it was not waiting."""
        group = self.waiting.get(demand, [])
        index = bisect_left(group, position)
        if group[index : index + 1] != [position]:
            return False
        del group[index]
        self.ready_at.pop(position, None)
        if index == 0:
            del self.fronts[bisect_left(self.fronts, (position,))]
            if group:
                insort(self.fronts, (group[0], demand))
            else:
                del self.waiting[demand]
        return True
