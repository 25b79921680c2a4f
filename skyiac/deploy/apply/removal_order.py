"""Deletes a service's replicas before its front, so that the same command can finish what a kill has left."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from skyiac.deploy.preview.removal import Removal
from skyiac.deploy.preview.service_removal import is_replica_among, service_of
from skyiac.errors import SkyiacError
from skyiac.state.context import Event
from skyiac.state.locks import lock_stack
from skyiac.state.replicas import is_service_deleted, note_service_deleted, read_notes
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import require_deletable
from skyiac.state.tombstones import is_being_deleted, note_deleted, note_deleting

Result = TypeVar("Result")


def replicas_first(store: Store, removals: Sequence[Removal], delete: Callable[[Removal], Result]) -> list[Result]:
    """Calls `delete` for each. A replica that cannot be deleted keeps its front, and holds up nothing else."""
    fronts = {each.state.id.name: each.state for each in removals if each.state.is_front}
    replicas = [each for each in removals if is_replica_among(each.state, fronts)]
    failures: dict[str, SkyiacError] = {}
    for name, front in fronts.items():
        try:
            require_deletable(front)
        except SkyiacError as error:  # The service must then go on as it was.
            failures[name] = error
        else:
            _stop_replacing(store, front, [each.state for each in replicas if service_of(each.state) == name])

    def delete_replica(removal: Removal) -> None:
        try:
            delete(removal)
        except SkyiacError as error:
            failures[service_of(removal.state)] = error

    store.context.in_parallel(delete_replica, [each for each in replicas if service_of(each.state) not in failures])
    store.context.interrupt.check()
    others = (each for each in removals if not is_replica_among(each.state, fronts))
    results = store.context.in_parallel(delete, [each for each in others if each.state.id.name not in failures])
    if failures:
        raise next(iter(failures.values()))
    return results


def withdraw_deletion(store: Store, front: StackState) -> None:
    """Lets the controller serve again after a killed `down`. An `up` that changes nothing leaves its marks valid."""
    if is_service_deleted(store, front, read_notes(store, front)):
        with lock_stack(store.backend, front.id, store.context):  # A `down` that is still at work holds it.
            note_service_deleted(store, front, is_deleted=False)
            if is_being_deleted(store.backend, front):
                note_deleted(store.backend, front.id)


def _stop_replacing(store: Store, front: StackState, replicas: Sequence[StackState]) -> None:
    """Keeps the controller from adding a replica, or launching a queued one, even after a kill."""
    for state in (front, *replicas):
        note_deleting(store.backend, state)
    try:
        note_service_deleted(store, front)
    except SkyiacError as error:  # That must not keep a service billing.
        message = f"a controller on another machine may add replicas until it is deleted: {error.message}"
        store.context.on_event(Event("warning", front.id.name, message=message))
