"""Waits for a cluster to come out of the launch queue, and finds how its job ended if that was missed."""

import math
import time

from skyiac.client.jobs import JobStatus
from skyiac.controller.report import Report
from skyiac.controller.rounds import reconcile
from skyiac.deploy.clusters.observe import observe
from skyiac.deploy.launch_queue.reasons import current_reasons
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health, Wait
from skyiac.lifecycle.decide import decide
from skyiac.lifecycle.observation import Observation
from skyiac.lifecycle.phase import Incomplete, Launching, Pending, Stopped, phase_of
from skyiac.state.backend import StackId
from skyiac.state.context import Event
from skyiac.state.locks import is_locked
from skyiac.state.state import StackState
from skyiac.state.store import Store

_INTERVAL_SECONDS = 2
_REMOTE_INTERVAL_SECONDS = 15


def await_launch(
    store: Store, stack: StackId, *, launches: bool, timeout: float | None = None, told: str | None = None
) -> bool:
    """Returns whether it was launched in time, and tells each reason that is not `told` already.

    With `launches`, this process launches it in its turn, unless a controller is quicker.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    interval = _INTERVAL_SECONDS if store.backend.directory else _REMOTE_INTERVAL_SECONDS
    while True:
        was_locked, state = is_locked(store.backend, stack), store.read(stack)
        if not (was_locked or is_locked(store.backend, stack)):
            if _is_launched(state):
                return True
            report = _reconcile(store, state) if launches else _look_at(store, state)
            if report.health is Health.STUCK:
                raise SkyiacError("cannot-launch", f"{stack}: {report.message}")
            if report.is_launched:
                return True
            if report.message and report.message != told:
                store.context.on_event(Event("note", stack.name, message=(told := report.message)))
        if (left := deadline - time.monotonic()) <= 0:
            return False
        time.sleep(min(interval, left))


def own_job_statuses(store: Store, stack: StackId) -> list[JobStatus]:
    """Returns how the task's jobs ended, by the stack or by the last report of a head that is off. Empty if unknown."""
    while (state := store.read(stack)).record:
        if state.record.outcome:
            return [JobStatus(state.record.outcome)]
        if not (observation := observe(store, state)).is_locked:
            report = observation.report or observation.autostop
            statuses = [report.jobs[number] for number in state.own_jobs if report and number in report.jobs]
            return statuses if len(statuses) == len(state.own_jobs) and all(each.is_final for each in statuses) else []
        time.sleep(_INTERVAL_SECONDS)  # The controller is recording the autostop.
    return []


def _is_launched(state: StackState) -> bool:
    """Raises if it never will be."""
    match phase_of(state):
        case Incomplete() | Stopped(by="user"):
            raise SkyiacError("withdrawn", f"{state.id} was taken out of the launch queue by another command")
        case phase:
            return not isinstance(phase, Pending | Launching)


def _reconcile(store: Store, state: StackState) -> Report:
    reports: list[Report] = []
    reconcile(store, [state], reports.append)
    return reports[-1]


def _look_at(store: Store, state: StackState) -> Report:
    name, action = state.id.name, decide(state.summary, phase_of(state), Observation(), time.time())
    health = action.health if isinstance(action, Wait) else Health.WAITING
    return Report(name, health, current_reasons(store, [state]).get(name))
