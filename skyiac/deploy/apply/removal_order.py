"""Deletes a service's replicas before its front, so that the same command can finish what a kill has left."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from skyiac.deploy.preview.removal import Removal
from skyiac.deploy.preview.service_removal import is_replica_among, service_of
from skyiac.errors import SkyiacError
from skyiac.state.context import Event
from skyiac.state.replicas import note_service_deleted
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import require_deletable
from skyiac.state.tombstones import note_deleting

Result = TypeVar("Result")


def replicas_first(store: Store, removals: Sequence[Removal], delete: Callable[[Removal], Result]) -> list[Result]:
    """Calls `delete` for each. A replica that cannot be deleted keeps its front, and holds up nothing else."""
    fronts = {each.state.id.name: each.state for each in removals if each.state.is_front}
    replicas = [each for each in removals if is_replica_among(each.state, fronts)]
    for front in fronts.values():
        with suppress(SkyiacError):  # `delete` says so, and the service must then go on as it was.
            require_deletable(front)
            _stop_replacing(store, front, [each.state for each in replicas if service_of(each.state) == front.id.name])
    failures: dict[str, SkyiacError] = {}

    def delete_replica(removal: Removal) -> None:
        try:
            delete(removal)
        except SkyiacError as error:
            failures[service_of(removal.state)] = error

    store.context.in_parallel(delete_replica, replicas)
    store.context.interrupt.check()
    others = (each for each in removals if not is_replica_among(each.state, fronts))
    results = store.context.in_parallel(delete, [each for each in others if each.state.id.name not in failures])
    if failures:
        raise next(iter(failures.values()))
    return results


def _stop_replacing(store: Store, front: StackState, replicas: Sequence[StackState]) -> None:
    """Keeps the controller from adding a replica, or launching a queued one, even after a kill."""
    for state in (front, *replicas):
        note_deleting(store.backend, state)
    try:
        note_service_deleted(store, front)
    except SkyiacError as error:  # That must not keep a service billing.
        message = f"a controller on another machine may add replicas until it is deleted: {error.message}"
        store.context.on_event(Event("warning", front.id.name, message=message))
