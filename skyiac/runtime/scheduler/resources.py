"""What jobs need and nodes have, in whole numbers, so that adding and removing never drifts."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence, Tuple

WHOLE = 1000
"""One CPU, or one device."""
SLOTS = 1000
"""The most jobs that a node runs at once, even if they reserve nothing."""


class Files(NamedTuple):
    """A job's version of the files, as pairs of a path and a value that stands for all that is there."""

    version: str
    has: frozenset[tuple[str, str]]
    needs: frozenset[tuple[str, str]]
    """Those that it cannot get at another path, while a job runs that has other files at this one."""

    def conflicts_with(self, others: frozenset[tuple[str, str]]) -> bool:
        return bool(self.conflicting_paths(others))

    def conflicting_paths(self, others: frozenset[tuple[str, str]]) -> set[str]:
        return {path for path, _ in self.needs} & {path for path, _ in others - self.has}


class Demand(NamedTuple):
    """All that the scheduler knows of a job but its place in the queue. Amounts are per node."""

    cpus: int = 0
    memory: int = 0
    """In MiB."""
    devices: int = 0
    share: int = WHOLE
    """How much of each of its devices."""
    kind: str | None = None
    """The accelerator's name in upper case, or None for any one kind."""
    nodes: int = 1
    preemptible: bool = False
    duration: float = float("inf")
    """The longest that it can hold its resources, grace included."""
    files: Files | None = None


class Capacity(NamedTuple):
    """What a node has, or has left."""

    cpus: int
    memory: int
    devices: tuple[int, ...] = ()
    kinds: tuple[str, ...] = ()
    slots: int = SLOTS
    files: tuple[tuple[Files, int], ...] = ()
    """The versions of the jobs that it holds, each with the number of those jobs."""

    def plus(self, demand: Demand, devices: Sequence[int], sign: int = 1) -> Capacity:
        shares = self.devices
        if devices:
            shares = tuple(left + sign * demand.share * (index in devices) for index, left in enumerate(shares))
        cpus, memory = self.cpus + sign * demand.cpus, self.memory + sign * demand.memory
        files = self.files
        if demand.files is not None:
            counts = dict(files)
            if jobs := counts.pop(demand.files, 0) - sign:
                counts[demand.files] = jobs
            files = tuple(counts.items())
        return Capacity(cpus, memory, shares, self.kinds, self.slots + sign, files)

    def minimum(self, other: Capacity) -> Capacity:
        shares = tuple(map(min, self.devices, other.devices))
        cpus, memory = min(self.cpus, other.cpus), min(self.memory, other.memory)
        return Capacity(cpus, memory, shares, self.kinds, min(self.slots, other.slots), self.files + other.files)

    def usable_devices(self, demand: Demand) -> list[int]:
        """The most devices of one kind that have room for `demand`, fullest first, so that whole ones stay whole."""
        by_kind: dict[str, list[int]] = {}
        for index, kind in enumerate(self.kinds):
            if self.devices[index] >= demand.share and demand.kind in (None, kind):
                by_kind.setdefault(kind, []).append(index)
        most = max([[], *by_kind.values()], key=len)
        return sorted(most, key=self.devices.__getitem__)

    def fit(self, demand: Demand) -> tuple[int, ...] | None:
        """The devices that `demand` would take here, or None if it does not fit."""
        if demand.cpus > self.cpus or demand.memory > self.memory or self.slots < 1:
            return None
        if (files := demand.files) and files.needs and any(files.conflicts_with(held.has) for held, _ in self.files):
            return None
        if not demand.devices:
            return ()
        usable = self.usable_devices(demand)
        return tuple(sorted(usable[: demand.devices])) if len(usable) >= demand.devices else None


class Allocation(NamedTuple):
    """Where one rank runs."""

    node: int
    devices: tuple[int, ...]


Placement = Tuple[Allocation, ...]


def place(
    demand: Demand, capacities: Sequence[Capacity], allows: Callable[[Allocation], bool] | None = None
) -> Placement | None:
    """All of a job's nodes or none. Devices come from the fullest nodes; all else being equal, the head goes first."""
    allocations = []
    for node, capacity in enumerate(capacities):
        devices = capacity.fit(demand)
        if devices is not None and (allows is None or allows(Allocation(node, devices))):
            allocations.append(Allocation(node, devices))
    if len(allocations) < demand.nodes:
        return None
    if demand.devices:
        allocations.sort(key=lambda allocation: sum(capacities[allocation.node].devices))
    return tuple(sorted(allocations[: demand.nodes]))


def release(capacities: list[Capacity], demand: Demand, placement: Placement) -> None:
    for node, devices in placement:
        capacities[node] = capacities[node].plus(demand, devices)


def occupy(capacities: list[Capacity], demand: Demand, placement: Placement) -> None:
    for node, devices in placement:
        capacities[node] = capacities[node].plus(demand, devices, -1)
