"""The summary that ends every `up`: what bills now."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from skyiac.cli.clusters import total_rate
from skyiac.cli.controller import leave_to_controller
from skyiac.cli.output import say
from skyiac.cli.previews import money
from skyiac.deploy.clusters.connection import open_store
from skyiac.deploy.costs.spend import failed_without_resources, spend_of
from skyiac.errors import SkyiacError
from skyiac.lifecycle.phase import Pending, Removed, Stopped, Up, phase_of
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.text import plural

if TYPE_CHECKING:
    from skyiac.deploy.preview.proposal import Proposal

_MOST_LINES = 8
_NOTHING = "This `up` leaves nothing that bills."


class BillingSummary:
    """Tracks the stacks of an `up`, and reports what they bill once it has ended."""

    def __init__(self) -> None:
        self._backend: Backend | None = None
        self._stacks: set[StackId] = set()

    @contextmanager
    def tracking(self, proposing: AbstractContextManager["Proposal"]) -> Iterator["Proposal"]:
        with proposing as proposal:
            self._backend = proposal.store.backend
            for desired in (each.desired for each in proposal.stacks):
                self._stacks |= {desired.stack, desired.stored_as, *desired.mounted}
            yield proposal

    def _leave_to_controller(self) -> None:
        """However the `up` has ended, some of its clusters may need one."""
        if self._backend:
            names = sorted(stack.name for stack in self._stacks if stack.kind is Kind.CLUSTER)
            leave_to_controller(Store(self._backend, OperationContext()), names)

    def report(self) -> None:
        try:
            store = Store(self._backend, OperationContext()) if self._backend else open_store()
            for stack in self._stacks:
                if not store.last_seen(stack).is_complete:  # An interrupted run could not bring its mirror up to date.
                    store.read(stack)
            states = [state for kind in Kind for state in store.all_last_seen(kind) if state.record]
            lines = _lines(states, self._stacks)
        except (SkyiacError, OSError):
            unsure = "The state cannot be read, so what was made may bill: `skyiac status` lists it."
            lines = [unsure if self._stacks else _NOTHING]
        self._leave_to_controller()
        with suppress(OSError):  # Its reader may be gone.
            say("\n".join(lines))


def _lines(states: Sequence[StackState], concerned: set[StackId]) -> list[str]:
    """Returns a line for each of the first few `concerned` stacks, and one for all others that cost something."""
    now = datetime.now(timezone.utc)
    rated = _with_replicas([(state, spend_of(state, now).hourly_cost) for state in states])
    own = [(state, rate) for state, rate in rated if state.id in concerned and not _is_free_volume(state, rate)]
    others = [(state, rate) for state, rate in rated if state.id not in concerned and rate != 0]
    lines = [_line(state, rate) for state, rate in own[:_MOST_LINES]]
    if rates := [rate for _, rate in (*own[_MOST_LINES:], *others)]:
        count = plural(len(rates), "more stack" if lines else "stack")
        heading = "Also billing" if lines else "Billing now"
        lines.append(f"{heading}: {count}, {total_rate(rates)}. `skyiac cost` lists each.")
    return lines or [_NOTHING]


def _with_replicas(rated: Sequence[tuple[StackState, float | None]]) -> list[tuple[StackState, float | None]]:
    """Returns the rates with each replica's added to its front's."""
    rates = {state.id.name: [rate] for state, rate in rated if state.is_front}
    replicas = [(state, rate) for state, rate in rated if state.is_replica and state.parent in rates]
    for state, rate in replicas:
        rates[state.parent or ""].append(rate)
    sums = {name: None if None in each else sum(filter(None, each)) for name, each in rates.items()}
    counted = {state.id for state, _ in replicas}
    return [(each, sums[each.id.name] if each.is_front else rate) for each, rate in rated if each.id not in counted]


def _is_free_volume(state: StackState, hourly: float | None) -> bool:
    return state.id.kind is Kind.VOLUME and hourly == 0 and not failed_without_resources(state)


def _line(state: StackState, hourly: float | None) -> str:
    """Returns what a stack bills. It never advises deleting a volume that may hold data."""
    kind, name = state.id.kind, state.id.name
    subject = f"{'Service' if state.is_front else kind.value.capitalize()} {name}"
    command = "down" if kind is Kind.CLUSTER else "volumes delete"
    delete = f"`skyiac {command} {name}`"
    phase, rate = phase_of(state), "at an unknown rate" if hourly is None else money(hourly)
    if isinstance(phase, Pending) and not phase.is_begun:
        if state.has_resources:
            return f"{subject} is queued, and its disks bill {rate}. `skyiac stop {name}` withdraws the launch."
        return f"{subject} is queued, and bills nothing until it is launched. {delete} withdraws it."
    if isinstance(phase, Removed):
        return f"{subject} is removed, and bills nothing. {delete} forgets it."
    if failed_without_resources(state):
        return f"{subject} was not made, and bills nothing that skyiac knows of. {delete} removes any leftovers."
    if kind is Kind.VOLUME:
        return f"{subject} bills {rate}."
    if isinstance(phase, Stopped):
        return f"{subject} is stopped, and its disks bill {rate}. {delete} deletes it and them."
    if not isinstance(phase, Up):
        return f"{subject} is unfinished, and bills {'up to ' * (hourly is not None)}{rate}. {delete} deletes it."
    if state.is_front:
        rate += ", with the replicas that it has now"
    if autostop := state.summary.autostop:
        verb, condition = (
            "removes" if autostop.down else "stops",
            ", busy or not" if autostop.is_time_limit else " idle",
        )
        rate += f", and {verb} itself after {autostop.idle_minutes:g} min{condition}"
    return f"{subject} bills {rate}. {delete} deletes it."
