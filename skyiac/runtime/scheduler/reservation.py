"""What the first job that cannot start has a claim to, and so what later jobs may take without delaying it."""

from __future__ import annotations

from typing import Sequence

from skyiac.runtime.scheduler.resources import Demand, Room, Seat, occupy, place, release
from skyiac.runtime.scheduler.snapshot import Holder

NEVER = float("inf")


class Reservation:
    """Where the jobs in its way have time limits, it has a latest start, and that is kept (EASY backfill).

    Where they have none, any of them may end next, so a later job must leave it room whichever of them does.
    """

    def __init__(
        self, position: int, demand: Demand, ready_at: float, rooms: Sequence[Room], holders: Sequence[Holder]
    ) -> None:
        self._demand = demand
        self._firm = [holder for holder in holders if not holder.yields_to(position)]
        self._rooms = list(rooms)
        for holder in holders:
            if holder.yields_to(position):
                release(self._rooms, holder.demand, holder.placement)

        self.starts_by, then = ready_at, list(self._rooms)
        placement = place(demand, then)
        for holder in sorted(self._firm, key=lambda holder: holder.ends_by):
            if placement is not None or holder.ends_by == NEVER:
                break
            release(then, holder.demand, holder.placement)
            self.starts_by, placement = max(ready_at, holder.ends_by), place(demand, then)
        self._nodes = {seat.node for seat in placement or ()}
        if placement is None:
            self.starts_by = NEVER
        else:
            self._rooms = then

    def allows(self, demand: Demand, ends_by: float, seat: Seat) -> bool:
        if self._is_out_of_the_way(demand, ends_by):
            return True
        if self.starts_by == NEVER:
            return self._leaves_room_whatever_ends(demand, seat)
        left = self._rooms[seat.node].plus(demand, seat.devices, -1)
        return seat.node not in self._nodes or left.fit(self._demand) is not None

    def admit(self, holder: Holder) -> None:
        if not self._is_out_of_the_way(holder.demand, holder.ends_by):
            occupy(self._rooms, holder.demand, holder.placement)
            self._firm.append(holder)

    def _is_out_of_the_way(self, demand: Demand, ends_by: float) -> bool:
        return demand.preemptible or ends_by <= self.starts_by < NEVER

    def _leaves_room_whatever_ends(self, demand: Demand, seat: Seat) -> bool:
        room, wanted = self._rooms[seat.node], self._demand
        tenants = [(h.demand, s.devices) for h in self._firm for s in h.placement if s.node == seat.node]
        empty = room
        for tenant in tenants:
            empty = empty.plus(*tenant)
        if empty.fit(wanted) is None:
            return True
        if wanted.files and demand.files and wanted.files.conflicts_with(demand.files.has):
            return False

        def leaves_room(before: Room) -> bool:
            after = before.plus(demand, seat.devices, -1)
            contested = wanted.devices and any(wanted.kind in (None, room.kinds[index]) for index in seat.devices)
            return (
                after.slots > 0
                and (not demand.cpus or after.cpus >= wanted.cpus)
                and (not demand.memory or after.memory >= wanted.memory)
                and (not contested or len(after.usable_devices(wanted)) >= wanted.devices)
            )

        # The reserved job cannot start here until some holder of what it lacks has ended, and given back all it holds.
        if wanted.devices and len(room.usable_devices(wanted)) < wanted.devices:
            tenants = [tenant for tenant in tenants if tenant[1]]
        elif room.memory < wanted.memory:
            tenants = [tenant for tenant in tenants if tenant[0].memory]
        elif room.cpus < wanted.cpus:
            tenants = [tenant for tenant in tenants if tenant[0].cpus]
        else:
            return leaves_room(room)
        return all(leaves_room(room.plus(*tenant)) for tenant in tenants)
