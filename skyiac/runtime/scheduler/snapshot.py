"""The queue as the scheduler sees it, indexed so that a decision costs the same however many jobs wait."""

from __future__ import annotations

from bisect import bisect_left, insort
from typing import NamedTuple, Sequence

from skyiac.runtime.scheduler.resources import Demand, Placement, Room, occupy, release

_ID_BITS = 40


def place_in_line(priority: float, job_id: int) -> int:
    """One number that sorts by priority, then by submission. The lower is the more urgent."""
    return int(priority * 2) << _ID_BITS | job_id


def job_id_of(place: int) -> int:
    return place & (1 << _ID_BITS) - 1


def priority_of(place: int) -> float:
    return (place >> _ID_BITS) / 2


class Holder(NamedTuple):
    """A job that holds resources."""

    place: int
    demand: Demand
    placement: Placement
    ends_by: float
    stopping: bool = False

    def yields_to(self, place: int) -> bool:
        return self.demand.preemptible and self.place > place


class Snapshot:
    """Its owner keeps it up to date; the scheduler only reads it.

    Waiting jobs stand in one line for each demand. If the first of a line cannot start, nor can the rest of it.
    """

    def __init__(self, capacity: Sequence[Room]) -> None:
        self.capacity = list(capacity)
        self.free = list(capacity)
        self.holders: dict[int, Holder] = {}
        """By job id."""
        self.lines: dict[Demand, list[int]] = {}
        self.fronts: list[tuple[int, Demand]] = []
        """The first of each line, most urgent first."""
        self.ready_at: dict[int, float] = {}
        """When each job that was put into backoff may start."""

    def set_capacity(self, capacity: Sequence[Room]) -> None:
        self.capacity = list(capacity)
        self.free = list(capacity)
        for holder in self.holders.values():
            occupy(self.free, holder.demand, holder.placement)

    def hold(self, holder: Holder) -> None:
        """Add a holder, or update one whose resources are the same."""
        job_id = job_id_of(holder.place)
        if job_id not in self.holders:
            occupy(self.free, holder.demand, holder.placement)
        self.holders[job_id] = holder

    def let_go(self, job_id: int) -> None:
        holder = self.holders.pop(job_id)
        release(self.free, holder.demand, holder.placement)

    def join(self, place: int, demand: Demand, ready_at: float | None = None) -> None:
        line = self.lines.setdefault(demand, [])
        if not line or place < line[0]:
            if line:
                del self.fronts[bisect_left(self.fronts, (line[0],))]
            insort(self.fronts, (place, demand))
        insort(line, place)
        if ready_at is not None:
            self.ready_at[place] = ready_at

    def leave(self, place: int, demand: Demand) -> bool:
        """False if it was not waiting."""
        line = self.lines.get(demand, [])
        index = bisect_left(line, place)
        if line[index : index + 1] != [place]:
            return False
        del line[index]
        self.ready_at.pop(place, None)
        if index == 0:
            del self.fronts[bisect_left(self.fronts, (place,))]
            if line:
                insort(self.fronts, (line[0], demand))
            else:
                del self.lines[demand]
        return True
