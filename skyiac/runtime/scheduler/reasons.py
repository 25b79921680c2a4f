"""Explains why a job waits. This is computed on request, so that it costs a scheduling pass nothing."""

from __future__ import annotations

import math
from typing import Sequence

from skyiac.runtime.scheduler.resources import SLOTS, WHOLE, Capacity, Demand, place
from skyiac.runtime.scheduler.snapshot import Snapshot, job_id_of, priority_of


class Reasons:
    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self._snapshot = snapshot
        self._now = now
        self._shortages: dict[Demand, tuple[str | None, str | None]] = {}
        self._first = next((front for front, demand in snapshot.fronts if place(demand, snapshot.capacity)), None)

    def of(self, position: int, demand: Demand) -> str:
        delay = self._snapshot.ready_at.get(position, 0) - self._now
        if delay > 0:
            return f"in backoff, retry in {math.ceil(delay)} s"
        if demand not in self._shortages:
            capacity, free = self._snapshot.capacity, self._snapshot.free
            for_now = shortage(demand._replace(files=None), free, "free") or self._file_conflict(demand)
            self._shortages[demand] = shortage(demand, capacity, "up"), for_now
        of_nodes, for_now = self._shortages[demand]
        if of_nodes:
            return of_nodes
        if self._first is None or self._first == position:
            return for_now or "about to start"
        behind = f"behind job {job_id_of(self._first)} (priority {priority_of(self._first):g})"
        return f"{behind}; {for_now}" if for_now else behind

    def _file_conflict(self, demand: Demand) -> str | None:
        if demand.files is None or place(demand, self._snapshot.free):
            return None
        for job_id, job in self._snapshot.running.items():
            if job.demand.files and (paths := demand.files.conflicting_paths(job.demand.files.has)):
                return f"waits for job {job_id}, which has another version of {min(paths)}"
        return None


def shortage(demand: Demand, capacities: Sequence[Capacity], state: str) -> str | None:
    """What the job lacks, such as `needs 8 H100, 4 free`, where `state` is `free`. None if the job fits."""
    fitting = sum(capacity.fit(demand) is not None for capacity in capacities)
    if fitting >= demand.nodes:
        return None
    if demand.nodes > 1:
        each = f" with {describe(demand)}" if fitting < sum(capacity.slots > 0 for capacity in capacities) else ""
        return f"needs {demand.nodes} nodes{each}, {fitting} {state}"
    devices = max(_device_amount(demand, capacity) for capacity in capacities)
    if devices < demand.devices * demand.share:
        return f"needs {_devices(demand)}, {devices / WHOLE:g} {state}"
    cpus = max(0, *(capacity.cpus for capacity in capacities))
    if cpus < demand.cpus:
        return f"needs {_cpus(demand.cpus)}, {cpus / WHOLE:g} {state}"
    memory = max(0, *(capacity.memory for capacity in capacities))
    if memory < demand.memory:
        return f"needs {_memory(demand.memory)} of memory, {_memory(memory)} {state}"
    if all(capacity.slots < 1 for capacity in capacities):
        return f"a node runs at most {SLOTS} jobs at once"
    return f"needs one node with {describe(demand)}, 0 {state}"


def describe(demand: Demand) -> str:
    """A description of what the job needs on each node."""
    parts = [
        _devices(demand) if demand.devices else None,
        _cpus(demand.cpus) if demand.cpus or not (demand.devices or demand.memory) else None,
        _memory(demand.memory) if demand.memory else None,
    ]
    return " + ".join(filter(None, parts))


def _device_amount(demand: Demand, capacity: Capacity) -> int:
    if demand.share == WHOLE:
        return len(capacity.usable_devices(demand)) * WHOLE
    return max([0, *(left for left, kind in zip(capacity.devices, capacity.kinds) if demand.kind in (None, kind))])


def _devices(demand: Demand) -> str:
    return f"{demand.devices * demand.share / WHOLE:g} {demand.kind or 'GPU'}"


def _cpus(amount: int) -> str:
    return f"{amount / WHOLE:g} CPU" + ("" if 0 < amount <= WHOLE else "s")


def _memory(mebibytes: int) -> str:
    return f"{round(mebibytes / 1024, 3):g} GiB"
