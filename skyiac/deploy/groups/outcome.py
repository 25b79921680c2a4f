"""Waits for a job group to end."""

import time

from skyiac.client.jobs import JobStatus
from skyiac.deploy.clusters.connection import require_active
from skyiac.deploy.clusters.members import is_primary_being_made, observe_members, read_members
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health, Wait
from skyiac.lifecycle.decide import decide
from skyiac.lifecycle.group import outcome_of
from skyiac.lifecycle.phase import Incomplete, Stopped, Up, phase_of
from skyiac.state.group_summary import GroupSummary
from skyiac.state.state import StackState
from skyiac.state.store import Store

_INTERVAL_SECONDS = 1
_REMOTE_INTERVAL_SECONDS = 10


def await_outcome(store: Store, group: GroupSummary, timeout: float | None = None) -> JobStatus | None:
    """Returns the worst status of the primary tasks, or None after `timeout`. It waits through their recoveries."""
    interval = _INTERVAL_SECONDS if store.backend.directory else _REMOTE_INTERVAL_SECONDS
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        states = read_members(store, group)
        primaries = observe_members(store, {task: states[task] for task in group.primaries if task in states})
        if (outcome := outcome_of(group, primaries)) and not is_primary_being_made(store, group, states):
            return outcome
        for task, member in primaries.items():
            if member.has_ended or member.is_locked:
                continue
            if isinstance(member.phase, Stopped):
                require_active(states[task])
            if isinstance(member.phase, Up) and member.peers is None:
                _require_future(store, states[task])
            if member.phase == Incomplete() and store.read(states[task].id).fingerprint == states[task].fingerprint:
                message = f"the last `up` or `down` of {states[task].id} has not finished"
                raise SkyiacError("cluster-not-ready", message, "run it again, if it is not at work on another machine")
        if (left := deadline - time.monotonic()) <= 0:
            return None
        time.sleep(min(interval, left))


def _require_future(store: Store, state: StackState) -> None:
    """Raises for a silent cluster that no controller will bring back, such as one that was stopped in a console."""
    from skyiac.deploy.clusters.observe import observe  # It loads the engine.

    match decide(state.summary, phase_of(state), observe(store, state), time.time()):
        case Wait(Health.INACTIVE | Health.STUCK, message):
            raise SkyiacError("cannot-recover", f"{state.id} cannot go on: {message}")
