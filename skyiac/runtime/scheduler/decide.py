"""One pass over the queue, most urgent first."""

from __future__ import annotations

import heapq
from functools import partial
from typing import Callable, NamedTuple

from skyiac.runtime.scheduler.reservation import NEVER, Reservation
from skyiac.runtime.scheduler.resources import Demand, Placement, Room, Seat, occupy, place, release
from skyiac.runtime.scheduler.snapshot import Holder, Snapshot, job_id_of

DEPTH = 100
"""A pass gives up after this many different demands that cannot start, so that its cost has a bound."""


class Decisions(NamedTuple):
    starts: list[Holder]
    evictions: dict[int, int]
    """The id of each victim, and of the job that it makes room for."""


def decide(snapshot: Snapshot, now: float) -> Decisions:
    current = _Pass(snapshot, now)
    fronts = iter(snapshot.fronts)
    candidates: list[tuple[int, int, Demand]] = []  # A place in the queue, its index in its line, and that line.
    index = passed_over = 0
    while passed_over < DEPTH:
        if index == 0 and (front := next(fronts, None)):
            heapq.heappush(candidates, (front[0], 0, front[1]))
        if not candidates:
            break
        position, index, demand = heapq.heappop(candidates)
        if not current.seat(position, demand):
            passed_over += 1
        elif index + 1 < len(line := snapshot.lines[demand]):
            heapq.heappush(candidates, (line[index + 1], index + 1, demand))
    return current.decisions


class _Pass:
    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self.decisions = Decisions([], {})
        self._snapshot = snapshot
        self._now = now
        self._free = list(snapshot.free)
        self._soon = list(snapshot.free)
        """What is free once the stopping jobs are gone, less what is promised to jobs that wait only for that."""
        self._holders = []
        for holder in snapshot.holders.values():
            if holder.stopping:
                release(self._soon, holder.demand, holder.placement)
            else:
                self._holders.append(holder)
        self._blocked: list[tuple[int, Demand]] = []
        self._reservation: Reservation | None = None

    def seat(self, position: int, demand: Demand) -> bool:
        """Start the job, or set aside the room in which it soon will. False if it has to wait for more than that."""
        is_ready = self._ready_at(position) <= self._now
        placement = place(demand, self._soon)
        if placement is not None:
            if is_ready and self._start(position, demand, placement):
                return True
            placement = place(demand, self._soon, self._guard(demand, NEVER))
        if placement is None and is_ready:
            placement = self._evict_for(position, demand)
        if placement is None:
            self._blocked.append((position, demand))
            return False
        self._admit(Holder(position, demand, placement, NEVER))
        return True

    def _start(self, position: int, demand: Demand, placement: Placement | None) -> bool:
        """`placement` is where it goes if nothing is stopping, promised or reserved."""
        ends_by = self._now + demand.duration
        guard = self._guard(demand, ends_by)
        if guard or self._free != self._soon:
            placement = place(demand, list(map(Room.least, self._free, self._soon)), guard)
        if placement is None:
            return False
        holder = Holder(position, demand, placement, ends_by)
        occupy(self._free, demand, placement)
        self._admit(holder)
        self.decisions.starts.append(holder)
        return True

    def _evict_for(self, position: int, demand: Demand) -> Placement | None:
        """Take victims from the least urgent on until the job fits, then spare each that it still fits without."""
        candidates = [holder for holder in self._holders if holder.yields_to(position)]
        if not candidates:
            return None
        guard = self._guard(demand, NEVER)
        rooms, taken = list(self._soon), []
        for holder in sorted(candidates, reverse=True):
            release(rooms, holder.demand, holder.placement)
            taken.append(holder)
            if place(demand, rooms, guard) is not None:
                break
        else:
            return None
        for holder in reversed(taken):
            occupy(rooms, holder.demand, holder.placement)
            if place(demand, rooms, guard) is None:
                release(rooms, holder.demand, holder.placement)
                self._holders.remove(holder)
                self.decisions.evictions[job_id_of(holder.place)] = job_id_of(position)
        self._soon = rooms
        return place(demand, rooms, guard)

    def _admit(self, holder: Holder) -> None:
        occupy(self._soon, holder.demand, holder.placement)
        self._holders.append(holder)
        if self._reservation is not None:
            self._reservation.admit(holder)

    def _guard(self, demand: Demand, ends_by: float) -> Callable[[Seat], bool] | None:
        """Which seats the reservation leaves to a later job. It is worked out only once some such job could start."""
        while self._reservation is None and self._blocked:
            position, blocked = self._blocked.pop(0)
            if place(blocked, self._snapshot.capacity) is not None:  # Else it waits for a node, and holds nobody up.
                self._reservation = Reservation(position, blocked, self._ready_at(position), self._soon, self._holders)
        return partial(self._reservation.allows, demand, ends_by) if self._reservation else None

    def _ready_at(self, position: int) -> float:
        return self._snapshot.ready_at.get(position, self._now)
