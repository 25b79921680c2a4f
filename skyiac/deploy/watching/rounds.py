"""One round of `watch`. Any number may run at once, and each may be killed at any point."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from skyiac.compiler.plan import Plan
from skyiac.deploy.backend import Kind
from skyiac.deploy.locks import is_locked
from skyiac.deploy.state import StackState
from skyiac.deploy.store import Store
from skyiac.deploy.teardown import is_being_deleted
from skyiac.deploy.watching.examination import examine
from skyiac.deploy.watching.launching import RefusedError, launch
from skyiac.deploy.watching.needs import Launch, Report
from skyiac.errors import SkyiacError

_OVERTAKEN = ("locked", "state-changed")


def tend(store: Store, states: Sequence[StackState]) -> Iterator[Report]:
    """A report for each cluster, as soon as there is one. One cluster's trouble keeps no other from its turn."""
    findings = store.caller.in_parallel(lambda state: _safely(store, state, lambda: examine(store, state)), states)
    yield from (each for each in findings if isinstance(each, Report))
    needs = sorted((each for each in findings if isinstance(each, Launch)), key=lambda need: need.priority)
    for _, equals in groupby(needs, key=lambda need: need.priority):
        yield from store.caller.in_parallel(lambda need: _take_turn(store, need), list(equals))


def _take_turn(store: Store, need: Launch) -> Report:
    if left := need.backoff_left(time.time()):
        return Report(need.name, "waiting", f"attempt {need.failures} failed; the next is in {math.ceil(left)} s")

    def launch_unless_behind() -> Report:
        if ahead := need.first_ahead(_launching(store)):
            return Report(
                need.name, "waiting", f"{need.reason}; it is behind {ahead.name} (priority {ahead.priority:g})"
            )
        return launch(store, need)

    report = _safely(store, need.state, launch_unless_behind)
    assert isinstance(report, Report)
    return report


def _launching(store: Store) -> Iterator[Launch]:
    """Every cluster of the backend that is launching or in backoff, whoever tends it."""
    for state in store.read_all(Kind.CLUSTER):
        is_at_work = is_locked(store.backend, state.id)
        if state.record and (is_at_work or not state.is_complete) and not is_being_deleted(store, state):
            need = Launch(state, Plan.model_validate(state.plan), "it is launching")
            if is_at_work or need.is_pursued(time.time()):
                yield need


def _safely(store: Store, state: StackState, action: Callable[[], Report | Launch]) -> Report | Launch:
    try:
        return action()
    except SkyiacError as error:
        store.caller.interrupt.check()
        if error.code in _OVERTAKEN:
            return Report(state.id.name, "waiting", "another command is at work on it")
        message = "; ".join(filter(None, [error.message, error.hint if isinstance(error, RefusedError) else None]))
        return Report(state.id.name, "stuck" if isinstance(error, RefusedError) else "failed", message)
