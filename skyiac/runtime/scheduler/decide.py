"""One pass over the queue, most urgent first."""

from __future__ import annotations

import heapq
from functools import partial
from typing import Callable, NamedTuple

from skyiac.runtime.scheduler.reservation import NEVER, Reservation
from skyiac.runtime.scheduler.resources import Allocation, Capacity, Demand, Placement, occupy, place, release
from skyiac.runtime.scheduler.snapshot import RunningJob, Snapshot, job_id_of

DEPTH = 100
"""The number of different demands that cannot start after which a pass gives up, so that its cost is bounded."""


class Decisions(NamedTuple):
    starts: list[RunningJob]
    evictions: dict[int, int]
    """The id of each victim, mapped to the id of the job that it is evicted for."""


def decide(snapshot: Snapshot, now: float) -> Decisions:
    current = _Pass(snapshot, now)
    fronts = iter(snapshot.fronts)
    candidates: list[tuple[int, int, Demand]] = []  # A queue position, its index in its group, and the group's demand.
    index = skipped = 0
    while skipped < DEPTH:
        if index == 0 and (front := next(fronts, None)):
            heapq.heappush(candidates, (front[0], 0, front[1]))
        if not candidates:
            break
        position, index, demand = heapq.heappop(candidates)
        if not current.schedule(position, demand):
            skipped += 1
        elif index + 1 < len(group := snapshot.waiting[demand]):
            heapq.heappush(candidates, (group[index + 1], index + 1, demand))
    return current.decisions


class _Pass:
    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self.decisions = Decisions([], {})
        self._snapshot = snapshot
        self._now = now
        self._free = list(snapshot.free)
        self._free_soon = list(snapshot.free)
        """What is free once the stopping jobs are gone, minus what is promised to jobs that wait only for those."""
        self._running = []
        for job in snapshot.running.values():
            if job.stopping:
                release(self._free_soon, job.demand, job.placement)
            else:
                self._running.append(job)
        self._blocked: list[tuple[int, Demand]] = []
        self._reservation: Reservation | None = None

    def schedule(self, position: int, demand: Demand) -> bool:
        """Start the job, or promise it capacity that is about to be freed.

        False if it has to wait for more than that.
        """
        is_ready = self._ready_at(position) <= self._now
        placement = place(demand, self._free_soon)
        if placement is not None:
            if is_ready and self._start(position, demand, placement):
                return True
            placement = place(demand, self._free_soon, self._backfill_filter(demand, NEVER))
        if placement is None and is_ready:
            placement = self._evict_for(position, demand)
        if placement is None:
            self._blocked.append((position, demand))
            return False
        self._admit(RunningJob(position, demand, placement, NEVER))
        return True

    def _start(self, position: int, demand: Demand, placement: Placement | None) -> bool:
        """Start the job if it fits now. `placement` is where it goes if nothing is stopping, promised or reserved."""
        ends_by = self._now + demand.duration
        allows = self._backfill_filter(demand, ends_by)
        if allows or self._free != self._free_soon:
            placement = place(demand, list(map(Capacity.minimum, self._free, self._free_soon)), allows)
        if placement is None:
            return False
        job = RunningJob(position, demand, placement, ends_by)
        occupy(self._free, demand, placement)
        self._admit(job)
        self.decisions.starts.append(job)
        return True

    def _evict_for(self, position: int, demand: Demand) -> Placement | None:
        """Take victims, least urgent first, until the job fits. Then spare each one that it still fits without."""
        candidates = [job for job in self._running if job.is_preemptible_by(position)]
        if not candidates:
            return None
        allows = self._backfill_filter(demand, NEVER)
        capacities, taken = list(self._free_soon), []
        for job in sorted(candidates, reverse=True):
            release(capacities, job.demand, job.placement)
            taken.append(job)
            if place(demand, capacities, allows) is not None:
                break
        else:
            return None
        for job in reversed(taken):
            occupy(capacities, job.demand, job.placement)
            if place(demand, capacities, allows) is None:
                release(capacities, job.demand, job.placement)
                self._running.remove(job)
                self.decisions.evictions[job_id_of(job.position)] = job_id_of(position)
        self._free_soon = capacities
        return place(demand, capacities, allows)

    def _admit(self, job: RunningJob) -> None:
        occupy(self._free_soon, job.demand, job.placement)
        self._running.append(job)
        if self._reservation is not None:
            self._reservation.admit(job)

    def _backfill_filter(self, demand: Demand, ends_by: float) -> Callable[[Allocation], bool] | None:
        """A test for the allocations that the reservation leaves to a later job.

        The reservation is computed lazily, once such a job could start.
        """
        while self._reservation is None and self._blocked:
            position, blocked = self._blocked.pop(0)
            if place(blocked, self._snapshot.capacity) is not None:  # Else it waits for a node, and holds nobody up.
                self._reservation = Reservation(
                    position, blocked, self._ready_at(position), self._free_soon, self._running
                )
        return partial(self._reservation.allows, demand, ends_by) if self._reservation else None

    def _ready_at(self, position: int) -> float:
        return self._snapshot.ready_at.get(position, self._now)
