"""One round of `watch`. Any number may run at once, and each may be killed at any point."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from skyiac.compiler.plan import Plan
from skyiac.controller.examination import examine
from skyiac.controller.launching import RefusedError, launch
from skyiac.controller.needs import Launch, Report
from skyiac.deploy.apply.destroy import is_being_deleted
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind
from skyiac.state.locks import held_for
from skyiac.state.state import StackState
from skyiac.state.store import Store

Finding = TypeVar("Finding")

_OVERTAKEN = ("locked", "state-changed")
_LONGEST_PREVIEW_SECONDS = 120
"""A command that has held its lock for longer, and has not begun to apply, is waiting for somebody's answer."""


def reconcile(store: Store, states: Sequence[StackState], on_report: Callable[[Report], None]) -> None:
    """Each cluster is reported as soon as it is dealt with. One cluster's trouble keeps no other from its turn."""

    def look(state: StackState) -> Launch | None:
        if isinstance(finding := _safely(store, state, lambda: examine(store, state)), Launch):
            return finding
        on_report(finding)
        return None

    # In this order, whoever is waited for has a thread already.
    needs = sorted(filter(None, store.context.in_parallel(look, states)), key=lambda need: need.priority)
    has_had_turn = {need.name: threading.Event() for need in needs}

    def await_turn(need: Launch) -> None:
        try:
            for other in filter(need.is_behind, needs):
                has_had_turn[other.name].wait()
            on_report(_safely(store, need.state, lambda: _take_turn(store, need)))
        finally:
            has_had_turn[need.name].set()

    store.context.in_parallel(await_turn, needs)
    store.context.interrupt.check()


def _take_turn(store: Store, need: Launch) -> Report:
    if left := need.backoff_left(time.time()):
        return Report(need.name, "waiting", f"attempt {need.failures} failed; the next is in {math.ceil(left)} s")
    if ahead := need.first_ahead(_launching(store)):
        return Report(need.name, "waiting", f"{need.reason}; it is behind {ahead.name} (priority {ahead.priority:g})")
    return launch(store, need)


def _launching(store: Store) -> Iterator[Launch]:
    """Every cluster of the backend that is launching or in backoff, whoever tends it."""
    for state in store.read_all(Kind.CLUSTER, on_damage=lambda _: None):
        with suppress(SkyiacError, ValueError):  # Such as one that a newer skyiac made.
            if state.record and _may_be_launching(store, state) and not is_being_deleted(store, state):
                need = Launch(state, Plan.model_validate(state.plan), "it is launching")
                if held_for(store.backend, state.id) is not None or need.is_pursued(time.time()):
                    yield need


def _may_be_launching(store: Store, state: StackState) -> bool:
    if not state.is_complete:
        return not state.plan.get("stopped")
    seconds = held_for(store.backend, state.id)
    return seconds is not None and seconds < _LONGEST_PREVIEW_SECONDS


def _safely(store: Store, state: StackState, action: Callable[[], Finding]) -> Finding | Report:
    name = state.id.name
    try:
        return action()
    except RefusedError as refusal:
        return Report(name, "stuck", f"{refusal.message}; {refusal.hint}")
    except SkyiacError as error:
        store.context.interrupt.check()
        if error.code in _OVERTAKEN:
            return Report(name, "waiting", "another command is at work on it")
        return Report(name, "failed", error.message)
    except OSError as error:
        return Report(name, "failed", str(error))
    except Exception as error:  # Even a bug must not cost the other clusters their night.
        return Report(name, "stuck", f"skyiac has a bug: {type(error).__name__}: {error}")
