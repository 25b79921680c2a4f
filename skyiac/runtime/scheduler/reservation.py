"""The reservation of the first job that cannot start, which limits what later jobs may take without delaying it."""

from __future__ import annotations

from typing import Sequence

from skyiac.runtime.scheduler.resources import Allocation, Capacity, Demand, occupy, place, release
from skyiac.runtime.scheduler.snapshot import RunningJob

NEVER = float("inf")


class Reservation:
    """The capacity that is reserved for a blocked job.

    If the jobs in its way have time limits, it gets a latest start time, which no later job may delay (EASY backfill).
    If they have none, any of them may end next, so a later job must leave enough for it whichever of them does.
    """

    def __init__(
        self,
        position: int,
        demand: Demand,
        ready_at: float,
        capacities: Sequence[Capacity],
        running_jobs: Sequence[RunningJob],
    ) -> None:
        self._demand = demand
        self._unevictable = [job for job in running_jobs if not job.is_preemptible_by(position)]
        self._capacities = list(capacities)
        for job in running_jobs:
            if job.is_preemptible_by(position):
                release(self._capacities, job.demand, job.placement)

        self.starts_by, then = ready_at, list(self._capacities)
        placement = place(demand, then)
        for job in sorted(self._unevictable, key=lambda job: job.ends_by):
            if placement is not None or job.ends_by == NEVER:
                break
            release(then, job.demand, job.placement)
            self.starts_by, placement = max(ready_at, job.ends_by), place(demand, then)
        self._nodes = {allocation.node for allocation in placement or ()}
        if placement is None:
            self.starts_by = NEVER
        else:
            self._capacities = then

    def allows(self, demand: Demand, ends_by: float, allocation: Allocation) -> bool:
        if self._cannot_delay(demand, ends_by):
            return True
        if self.starts_by == NEVER:
            return self._fits_whichever_job_ends(demand, allocation)
        left = self._capacities[allocation.node].plus(demand, allocation.devices, -1)
        return allocation.node not in self._nodes or left.fit(self._demand) is not None

    def admit(self, job: RunningJob) -> None:
        if not self._cannot_delay(job.demand, job.ends_by):
            occupy(self._capacities, job.demand, job.placement)
            self._unevictable.append(job)

    def _cannot_delay(self, demand: Demand, ends_by: float) -> bool:
        return demand.preemptible or ends_by <= self.starts_by < NEVER

    def _fits_whichever_job_ends(self, demand: Demand, allocation: Allocation) -> bool:
        capacity, wanted = self._capacities[allocation.node], self._demand
        occupants = [(h.demand, s.devices) for h in self._unevictable for s in h.placement if s.node == allocation.node]
        empty = capacity
        for occupant in occupants:
            empty = empty.plus(*occupant)
        if empty.fit(wanted) is None:
            return True
        if wanted.files and demand.files and wanted.files.conflicts_with(demand.files.has):
            return False

        def still_fits(before: Capacity) -> bool:
            after = before.plus(demand, allocation.devices, -1)
            contested = wanted.devices and any(
                wanted.kind in (None, capacity.kinds[index]) for index in allocation.devices
            )
            return (
                after.slots > 0
                and (not demand.cpus or after.cpus >= wanted.cpus)
                and (not demand.memory or after.memory >= wanted.memory)
                and (not contested or len(after.usable_devices(wanted)) >= wanted.devices)
            )

        # The reserved job cannot start here until a job that holds what it lacks has ended, and freed everything.
        if wanted.devices and len(capacity.usable_devices(wanted)) < wanted.devices:
            occupants = [occupant for occupant in occupants if occupant[1]]
        elif capacity.memory < wanted.memory:
            occupants = [occupant for occupant in occupants if occupant[0].memory]
        elif capacity.cpus < wanted.cpus:
            occupants = [occupant for occupant in occupants if occupant[0].cpus]
        else:
            return still_fits(capacity)
        return all(still_fits(capacity.plus(*occupant)) for occupant in occupants)
