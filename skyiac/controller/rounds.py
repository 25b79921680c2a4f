"""One round of observe, decide and execute. Any number may run at once, and each may be killed at any point."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from skyiac.client.client import Client
from skyiac.compiler.plan import Plan
from skyiac.controller.execute import execute
from skyiac.controller.launch import RefusedError, plan_to_launch
from skyiac.controller.report import Report
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.clusters.observe import observe
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health, Launch, StartAgents, Wait
from skyiac.lifecycle.decide import LOCKED, UNFINISHED, decide_after_launch
from skyiac.lifecycle.failover import approved_fallbacks
from skyiac.lifecycle.launch_order import Contender, is_contending
from skyiac.lifecycle.parents import next_action
from skyiac.lifecycle.phase import phase_of
from skyiac.state.backend import Kind
from skyiac.state.locks import held_for, is_locked
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.tombstones import is_being_deleted

Result = TypeVar("Result")

_MOST_STEPS = 8
"""More than any sequence of actions takes. It ends the round if an action reports success and changes nothing."""


@dataclass(frozen=True)
class _PendingLaunch:
    state: StackState
    action: Launch
    contender: Contender


def reconcile(store: Store, states: Sequence[StackState], on_report: Callable[[Report], None]) -> None:
    """Reports each cluster as soon as it is dealt with. One cluster's failure keeps no other from its turn."""

    def converge(state: StackState) -> _PendingLaunch | None:
        if isinstance(result := _safely(store, state, lambda: _converge(store, state)), _PendingLaunch):
            return result
        on_report(result)
        return None

    # In this order, whoever is waited for has a thread already.
    due = sorted(filter(None, store.context.in_parallel(converge, states)), key=lambda each: each.contender.priority)
    has_had_turn = {each.contender: threading.Event() for each in due}

    def await_turn(launch: _PendingLaunch) -> None:
        try:
            for other in filter(launch.contender.is_behind, has_had_turn):
                has_had_turn[other].wait()
            on_report(_safely(store, launch.state, lambda: _take_turn(store, launch)))
        finally:
            has_had_turn[launch.contender].set()

    store.context.in_parallel(await_turn, due)
    store.context.interrupt.check()


def _converge(store: Store, state: StackState) -> Report | _PendingLaunch:
    """Executes actions until there is none, or the next one needs capacity."""
    name = state.id.name
    for _ in range(_MOST_STEPS):
        if state.record is None:
            return Report.of(name, LOCKED if is_locked(store.backend, state.id) else UNFINISHED)
        match action := next_action(state.summary, phase_of(state), observe(store, state), time.time()):
            case Wait():
                return Report.of(name, action)
            case Launch():
                return _PendingLaunch(state, action, _contender(state, plan_to_launch(state, action)))
        state = execute(store, state, action)
        if isinstance(action, StartAgents):  # They take a while to join.
            return Report(name, Health.OK, action.description)
    return Report(name, Health.FAILED, "its state did not change as it should have")


def _take_turn(store: Store, launch: _PendingLaunch) -> Report:
    name, before = launch.state.id.name, phase_of(launch.state)
    if ahead := launch.contender.first_ahead(_contenders(store)):
        message = f"{launch.action.reason}; it is behind {ahead.name} (priority {ahead.priority:g})"
        return Report(name, Health.WAITING, message)
    state = execute(store, launch.state, launch.action)
    with Client(connection_of(store, state).nodes[0]) as client:
        shutdown = decide_after_launch(state.summary, before, phase_of(state), client.info())
    if shutdown:
        execute(store, state, shutdown)
        return Report(name, Health.INACTIVE, "it turned out to have autostopped, and is off again")
    return Report(name, Health.OK, f"it is up on {state.summary.infra}", is_launched=True)


def _contenders(store: Store) -> Iterator[Contender]:
    """Yields every cluster of the backend that is launching or in backoff, under whichever command."""
    for state in store.read_all(Kind.CLUSTER, on_damage=lambda _: None):
        with suppress(SkyiacError, ValueError):  # Such as one that a newer skyiac made.
            if state.record is None or is_being_deleted(store.backend, state):
                continue
            if is_contending(state.summary, phase_of(state), held_for(store.backend, state.id), time.time()):
                yield _contender(state, state.cluster_plan)


def _contender(state: StackState, plan: Plan) -> Contender:
    return Contender.of(plan, approved_fallbacks(state.required_record.fallback_plans(), plan))


def _safely(store: Store, state: StackState, work: Callable[[], Result]) -> Result | Report:
    name = state.id.name
    try:
        return work()
    except RefusedError as refusal:
        return Report(name, Health.STUCK, f"{refusal.message}; {refusal.hint}")
    except SkyiacError as error:
        store.context.interrupt.check()
        is_contended = error.code in ("locked", "state-changed")
        return Report.of(name, LOCKED) if is_contended else Report(name, Health.FAILED, error.message)
    except OSError as error:
        return Report(name, Health.FAILED, str(error))
    except Exception as error:  # Even a bug must not keep the other clusters from being recovered.
        return Report(name, Health.STUCK, f"skyiac has a bug: {type(error).__name__}: {error}")
