"""What jobs need and nodes have, in integers, so that adding and subtracting never drifts."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence, Tuple

WHOLE = 1000
"""The amount that stands for one CPU, or one device."""
SLOTS = 1000
"""The most jobs that a node runs at once, even if they reserve nothing."""


class Files(NamedTuple):
    """A job's file version. `has` and `needs` hold pairs of a root path and a digest of everything under it."""

    version: str
    has: frozenset[tuple[str, str]]
    needs: frozenset[tuple[str, str]]
    """The roots that it must have at their usual paths, so it cannot run beside a job with other content there."""

    def conflicts_with(self, others: frozenset[tuple[str, str]]) -> bool:
        return bool(self.conflicting_paths(others))

    def conflicting_paths(self, others: frozenset[tuple[str, str]]) -> set[str]:
        return {path for path, _ in self.needs} & {path for path, _ in others - self.has}


class Demand(NamedTuple):
    """Everything that the scheduler knows of a job, except its queue position. Amounts are per node."""

    cpus: int = 0
    memory: int = 0
    """Memory in MiB."""
    devices: int = 0
    share: int = WHOLE
    """The share of each of its devices, out of `WHOLE`."""
    kind: str | None = None
    """The accelerator's name in upper case, or None for any one kind."""
    nodes: int = 1
    preemptible: bool = False
    duration: float = float("inf")
    """The longest that it can hold its resources, grace included."""
    files: Files | None = None


class Capacity(NamedTuple):
    """The resources that a node has, in total or still free."""

    cpus: int
    memory: int
    devices: tuple[int, ...] = ()
    kinds: tuple[str, ...] = ()
    slots: int = SLOTS
    files: tuple[tuple[Files, int], ...] = ()
    """The file versions of the jobs that run on it, each with the number of those jobs."""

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
        """The largest set of devices of one kind that fit `demand`, fullest first, so that unused ones stay whole."""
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
    """The node and the devices of one rank."""

    node: int
    devices: tuple[int, ...]


Placement = Tuple[Allocation, ...]


def place(
    demand: Demand, capacities: Sequence[Capacity], allows: Callable[[Allocation], bool] | None = None
) -> Placement | None:
    """An allocation for each of a job's nodes, or None. Devices come from the fullest nodes; the head wins ties."""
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
