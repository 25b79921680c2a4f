"""Checks a demand against what the backend uses, and reserves room for it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from skyiac.deploy.clusters.autostopped import find_autostops
from skyiac.deploy.costs.months import spend_in_month
from skyiac.deploy.limits.demand import demand_of
from skyiac.deploy.limits.latest import read_latest_limits
from skyiac.deploy.limits.notify import notify_if_reached
from skyiac.deploy.limits.reservations import OutdatedError, Reservation, Reservations
from skyiac.deploy.limits.usage import usages_of
from skyiac.deploy.limits.wording import OverLimitError
from skyiac.errors import SkyiacError
from skyiac.lifecycle.limits import Demand, Limits, LimitTotal, MonthSpend, Usages, has_monthly, tightest, totals_for
from skyiac.loader.limits import load_limits
from skyiac.state.backend import Kind
from skyiac.state.context import Event
from skyiac.state.object_location import shared_store
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store

_MOST_READINGS = 20


@dataclass(frozen=True)
class _Reading:
    """What the backend used at one moment."""

    reservations: Reservations
    stacks: Usages
    month: Sequence[MonthSpend]

    @classmethod
    def of(cls, store: Store, limits: Limits) -> "_Reading":
        reservations = Reservations.read(store.backend)
        kinds = list(Kind) if any("cost" in key for key in limits) else [Kind.CLUSTER]
        states = [state for kind in kinds for state in store.read_all(kind)]
        autostops = find_autostops(store, states)
        month = spend_in_month(store, states, autostops) if has_monthly(limits) else []
        return cls(reservations, usages_of(states, autostops), month)

    def totals(self, demand: Demand) -> list[LimitTotal]:
        return totals_for(demand, self.reservations.over(self.stacks), self.month)


def read_totals(store: Store, demand: Demand) -> list[LimitTotal]:
    """Returns the totals that a preview shows. With no limit, it reads nothing."""
    return _Reading.of(store, demand.limits).totals(demand) if demand.limits else []


def refuse_if_over(store: Store, totals: Iterable[LimitTotal]) -> None:
    """Raises `OverLimitError` if a total refuses its change. A monthly limit that does is also notified of."""
    if error := _refusal(totals):
        notify_if_reached(store, error.totals)
        raise error


@contextmanager
def reserved(store: Store, demand: Demand) -> Iterator[Callable[[], None]]:
    """Holds room for `demand` while the block runs, or raises `OverLimitError`.

    It yields a function to call before each stack is changed, which raises if the room has been lost.
    """
    if not (demand.limits and demand.growing):
        refuse_if_over(store, totals_for(demand, {}))  # A later stage may be too large.
        yield lambda: None
        return
    if shared_store(store.backend) is None:
        message = "launches on other machines can take the same room; `state.store` gives them a place to reserve it"
        store.context.on_event(Event("warning", "limits", message=message))
    try:
        reservation = _reserve(store, demand)
    except OverLimitError as error:
        notify_if_reached(store, error.totals)
        raise
    with reservation.held():
        yield reservation.confirm


def _reserve(store: Store, demand: Demand) -> Reservation:
    def check(reading: _Reading, latest: Reservations) -> None:
        if error := _refusal(replace(reading, reservations=latest).totals(demand)):
            raise error

    for _ in range(_MOST_READINGS):
        store.context.interrupt.check()
        reading = _Reading.of(store, demand.limits)
        with suppress(OutdatedError):
            return reading.reservations.take(demand.growing, partial(check, reading))
    message = f"other launches changed the backend's totals at each of {_MOST_READINGS} readings"
    raise SkyiacError("state-changed", message, "run the command again")


def _refusal(totals: Iterable[LimitTotal]) -> OverLimitError | None:
    refusing = [total for total in totals if total.refuses]
    return OverLimitError(refusing) if refusing else None


class QuickCheck:
    """Says whether launches have room, by the states that the caller has read. It starts no engine and asks no agent.

    One serves any number of launches, and reads no stack until one has a limit. `apply` has the last word.
    """

    def __init__(self, store: Store, clusters: Sequence[StackState]) -> None:
        self._store = store
        self._clusters = clusters

    def totals(self, changes: Sequence[tuple[StackState, Record]]) -> list[LimitTotal]:
        """Returns the totals if each stack were given its record."""
        demand = demand_of(changes, (), lambda state: self._queued_limits if state.queued else self._limits_here)
        if not demand.limits:
            return []
        return totals_for(demand, self._usages, self._month if has_monthly(demand.limits) else ())

    @cached_property
    def _limits_here(self) -> Limits:
        return load_limits(self._store.context.directory)

    @cached_property
    def _queued_limits(self) -> Limits:
        return tightest([self._limits_here, read_latest_limits(self._store.backend)])

    @cached_property
    def _states(self) -> list[StackState]:
        return [*self._clusters, *self._store.all_last_seen(Kind.VOLUME)]

    @cached_property
    def _usages(self) -> Usages:
        return Reservations.read(self._store.backend).over(usages_of(self._states))

    @cached_property
    def _month(self) -> list[MonthSpend]:
        return spend_in_month(self._store, self._states, {}, fetch=False)
