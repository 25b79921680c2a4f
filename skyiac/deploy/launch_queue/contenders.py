"""Finds whose turn it is to launch, from one reading of the backend. It starts no engine."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from skyiac.compiler.plan import Offer, Plan
from skyiac.deploy.launch_queue.disks import disks_for
from skyiac.deploy.limits.check import QuickCheck
from skyiac.deploy.limits.wording import OverLimitError, name_of
from skyiac.errors import SkyiacError
from skyiac.lifecycle.failover import approved_fallbacks
from skyiac.lifecycle.launch_order import Claim, Contender, Hold, Progress, find_holds, progress_of
from skyiac.lifecycle.limits import LimitTotal
from skyiac.lifecycle.phase import Launching, Pending, phase_of
from skyiac.lifecycle.pipeline import next_stage
from skyiac.state.backend import Kind, StackId
from skyiac.state.locks import held_for
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import why_unusable
from skyiac.state.tombstones import is_being_deleted


@dataclass(frozen=True)
class Wanted:
    """A launch that is wanted."""

    state: StackState
    plan: Plan
    record: Record
    fallbacks: Sequence[Plan | Offer]
    queued_at: float | None = None
    disks: Sequence[Record] = ()
    """The records of the disks that are made with it."""
    is_growth: bool = False

    @classmethod
    def of(cls, state: StackState, plan: Plan | None = None) -> "Wanted":
        """Returns the stack's queued launch, or else that of `plan`, its next stage or its stored plan."""
        if launch := state.queued:
            approved, *fallbacks = launch.plans()
            disks = [each.record for each in disks_for(launch, approved)]
            return cls(state, approved, Record.from_json(launch.record), fallbacks, launch.at, disks)
        stored, record = state.cluster_plan, state.required_record
        if plan is None:
            stage = next_stage(state.summary, phase_of(state))
            plan = stored.stages[stage.index].among(stored.stages) if stage else stored
        return cls(state, plan, record, approved_fallbacks(record.fallback_plans(), plan))

    @classmethod
    def growth(cls, state: StackState, nodes: Sequence[int]) -> "Wanted":
        """Returns a pool's growth, which is the newest launch of its priority and has no fallbacks."""
        return cls(state, state.cluster_plan.resized(nodes), state.required_record, (), time.time(), is_growth=True)

    @cached_property
    def contender(self) -> Contender:
        return replace(Contender.of(self.plan, self.fallbacks), queued_at=self.queued_at)


def read_holds(
    store: Store,
    due: Sequence[Wanted] = (),
    *,
    launching: Sequence[Wanted] = (),
    passed: Collection[StackId] = (),
    states: Sequence[StackState] | None = None,
) -> dict[str, Hold]:
    """Returns what holds back each of `due` and of the backend's other launches, by name.

    `launching` are the caller's own launches under way. Those in `passed` have had their turn with the caller, and
    count only if they found no capacity. `states` are every cluster's, if the caller has read them.
    """
    states = store.read_all(Kind.CLUSTER, on_damage=lambda _: None) if states is None else states
    own = [(each, Progress.LAUNCHING if _is_begun(each.state) else Progress.DUE) for each in due]
    own += [(each, Progress.LAUNCHING) for each in launching]
    named, limits = {each.state.id for each, _ in own}, QuickCheck(store, states)
    contenders = [_contender(each, progress, limits) for each, progress in own]
    for state in (state for state in states if state.id not in named):
        with suppress(SkyiacError, ValueError):  # Such as one that a newer skyiac made.
            if progress := _progress(store, state, has_passed=state.id in passed):
                # Any other command has reserved its room by now, or takes none.
                needs_room = state.queued or progress is Progress.DUE
                contenders.append(_contender(Wanted.of(state), progress, limits if needs_room else None))
    return find_holds(contenders)


def _progress(store: Store, state: StackState, *, has_passed: bool) -> Progress | None:
    if state.record is None:
        return None
    locked_for = None if has_passed else held_for(store.backend, state.id)
    progress = progress_of(state.summary, phase_of(state), locked_for, time.time())
    if progress is None or (has_passed and progress is Progress.DUE):
        return None
    return None if is_being_deleted(store.backend, state) or why_unusable(state) else progress


def _contender(wanted: Wanted, progress: Progress, limits: QuickCheck | None) -> Contender:
    disks = ((StackState(StackId(Kind.VOLUME, each.summary.name)), each) for each in wanted.disks)
    changes = [(wanted.state, replace(wanted.record, plan=wanted.plan.to_json())), *disks]
    totals = limits.totals(changes) if limits else []
    claims = tuple(_claim(total) for total in totals if total.refuses or total.after > total.before)
    if wanted.is_growth:  # It must be tried to learn that it is too large, and then asks for fewer nodes.
        claims = tuple(claim.at_most_free() for claim in claims)
    return replace(wanted.contender, progress=progress, is_short=_is_short(wanted.state, progress), claims=claims)


def _claim(total: LimitTotal) -> Claim:
    refusal = OverLimitError([total]).message if total.refuses else None
    amount, free = total.after - total.before, total.limit - total.before
    return Claim(name_of(total), amount, free, refusal, can_fit=not total.can_never_fit)


def _is_begun(state: StackState) -> bool:
    """Such a launch has had its turn, and must not wait again with nodes that bill."""
    return isinstance(phase := phase_of(state), Pending) and phase.is_begun


def _is_short(state: StackState, progress: Progress) -> bool:
    if not isinstance(phase := phase_of(state), Pending | Launching):
        return False
    is_counted = not isinstance(phase, Pending) or phase.is_begun  # An attempt counts from its start.
    return phase.attempts > (progress is Progress.LAUNCHING and is_counted)
