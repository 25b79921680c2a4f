"""A service's part of a round. Its replicas are launched and deleted in their own, so that none holds up the routes."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from skyiac.controller.presence import request_round
from skyiac.controller.report import Report
from skyiac.deploy.apply.stored_update import locked_as_seen
from skyiac.deploy.services import record
from skyiac.deploy.services.observe import ServiceView, counters_of, observe_service
from skyiac.deploy.services.replicas import delete_replica, enqueue_replica
from skyiac.deploy.services.routes import is_stale, push_routes
from skyiac.lifecycle.actions import Health
from skyiac.lifecycle.decide import UNFINISHED
from skyiac.lifecycle.service import stored_secrets
from skyiac.lifecycle.service.model import Changes, ClusterState
from skyiac.lifecycle.service.progress import describe, is_moving, may_wake
from skyiac.lifecycle.service.reconcile import reconcile
from skyiac.state.backend import Kind, StackId
from skyiac.state.context import Event
from skyiac.state.history.recording import recorded_upkeep
from skyiac.state.locks import Locks
from skyiac.state.replicas import ReplicaNotes, is_replica_of, read_notes, replica_stack, write_notes
from skyiac.state.state import StackState
from skyiac.state.store import Store


def reconcile_service(store: Store, front: StackState) -> Report:
    view, changes = _decide(store, front)
    if view.is_being_deleted:
        return Report.of(front.id.name, UNFINISHED)
    if has_work := _has_work(view, changes):
        with locked_as_seen(store, front) as (front, locks):
            # Again, since another round may have acted before this one had the lock, even on another machine.
            if not store.backend.directory:
                store.read_all(Kind.CLUSTER, on_damage=lambda _: None)
            view, changes = _decide(store, record.make_secrets(store, front, locks))
            if failure := _new_failure(view, changes):
                _tell(store, front, f"version {changes.rollout.version} has failed: {failure}")
                view, changes = _decide(store, record.give_up(store, view.front, locks, failure, changes.failed))
            _execute(store, view, changes, locks)
        request_round(store.backend)
    name, service, report = front.id.name, view.service, view.report
    if report and report.revision is None and has_work:  # It has just been given its first config.
        return Report(name, Health.OK, is_urgent=True)
    if report is None or report.problem:
        return Report(name, Health.WAITING, f"its front does not serve: {report.problem if report else 'no answer'}")
    is_urgent = may_wake(service, changes) or is_moving(service, report, changes)
    return Report(name, Health.OK, describe(service, report, changes), is_urgent=is_urgent)


def delete_if_given_up(store: Store, state: StackState) -> Report | None:
    """Deletes a replica that its service has given up, or whose service is gone."""
    replica = state.summary.replica
    assert replica
    stack = StackId(Kind.CLUSTER, replica.service)
    front = store.last_seen(stack)
    if not is_replica_of(state, front) and not is_replica_of(state, front := store.read(stack)):
        reason: str | None = "its service is gone"
    else:
        reason = read_notes(store, front).removing.get(replica.id)
    if reason is None:
        return None
    with recorded_upkeep(store, "remove", state, reason) as recording:
        delete_replica(recording.store, state.id)
    request_round(store.backend)
    return Report(state.id.name, Health.INACTIVE, f"it is deleted: {reason}")


def _decide(store: Store, front: StackState) -> tuple[ServiceView, Changes]:
    view = observe_service(store, front)
    return view, reconcile(view.service, view.report, time.time())


def _has_work(view: ServiceView, changes: Changes) -> bool:
    is_stored = changes.rollout == view.service.rollout and _removing(view, changes) == view.notes.removing
    is_told = not is_stale(view, changes.routes)
    return bool(changes.add or changes.roll_back or _empty_stacks(view)) or not (is_stored and is_told)


def _new_failure(view: ServiceView, changes: Changes) -> str | None:
    return changes.roll_back or (None if view.service.rollout.failure else changes.rollout.failure)


def _removing(view: ServiceView, changes: Changes) -> Mapping[int, str]:
    """Also covers a replica whose deletion was begun by somebody else, and not finished."""
    begun = [each for each in view.service.replicas if each.state is ClusterState.DELETING]
    return {**changes.remove, **{each.id: each.detail or "its deletion had begun" for each in begun}}


def _empty_stacks(view: ServiceView) -> list[StackId]:
    """Returns what a kill left before a replica had its record. No round of its own takes those."""
    return [state.id for state in view.states.values() if state.record is None]


def _execute(store: Store, view: ServiceView, changes: Changes, locks: Locks) -> None:
    if changes.rollout.is_proven and not view.service.rollout.is_proven:
        view = replace(view, front=record.mark_proven(store, view.front, locks))
    front, counters = view.front, counters_of(changes.rollout)
    write_notes(store, front, ReplicaNotes(counters, view.notes.removing))
    needs_routes = is_stale(view, changes.routes)
    submitted = store.reveal(front.id).submitted if changes.add or needs_routes else {}
    if needs_routes:
        push_routes(store, view, changes.routes, submitted["secrets"])
    # Only now: the front must have let go of a replica before that is deleted.
    write_notes(store, front, ReplicaNotes(counters, _removing(view, changes)))
    for stack in _empty_stacks(view):
        delete_replica(store, stack)
    if changes.add:
        names = ", ".join(replica_stack(front.id.name, each.id).name for each in changes.add)
        _tell(store, front, f"adding {names}, of version {changes.rollout.version}")
        values, yaml = stored_secrets.of_wanted(submitted["secrets"]), submitted.get("yaml") or ""
        with recorded_upkeep(store, "add replica", front, f"it is of version {changes.rollout.version}") as recording:
            add = partial(enqueue_replica, recording.store, front, values=values, yaml=yaml)
            store.context.in_parallel(add, changes.add)


def _tell(store: Store, front: StackState, message: str) -> None:
    store.context.on_event(Event("note", front.id.name, message=message))
