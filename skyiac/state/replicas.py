"""Finds the stacks of a service's replicas, and keeps what changes too often to be in its record.

Scaling thus leaves the front's stack as it is, and a saved plan of it stays good.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skyiac.errors import refuse_if_newer
from skyiac.state import documents
from skyiac.state.backend import Kind, StackId
from skyiac.state.object_location import objects_of
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.tombstones import is_being_deleted

_FORMAT = 1


@dataclass(frozen=True)
class ReplicaNotes:
    """A document in the store beside the backend. Without it a service loses only its backoff and its spot history."""

    counters: Mapping[str, Any] = field(default_factory=dict)
    """The fields of the service's `Rollout` that its record does not have."""
    removing: Mapping[int, str] = field(default_factory=dict)
    """The replicas that are to be deleted, each with the reason."""
    deleted_in_run: str | None = None
    """The front's `run` when a `down` began. A controller elsewhere sees neither its lock nor its tombstone."""


def replica_stack(service: str, number: int) -> StackId:
    return StackId(Kind.CLUSTER, f"{service}.{number}")


def replicas_of(store: Store, front: StackState, last_id: int = 0) -> dict[int, StackState]:
    """Returns the replicas as last seen, by id. A stack with no record is one, if `last_id` says that it was begun."""
    names = (name.rpartition(".") for name in store.names_last_seen(Kind.CLUSTER))
    numbers = sorted(int(end) for start, _, end in names if start == front.id.name and end.isdecimal())
    states = {number: store.last_seen(replica_stack(front.id.name, number)) for number in numbers}
    return {
        number: state
        for number, state in states.items()
        if (is_replica_of(state, front) if state.record else state.exists and 0 < number <= last_id)
    }


def is_replica_of(state: StackState, front: StackState) -> bool:
    replica = state.summary.replica
    return bool(replica and front.record and front.summary.service and replica.owner == front.summary.physical_name)


def read_notes(store: Store, front: StackState) -> ReplicaNotes:
    stored = documents.read(objects_of(store.backend), _key(front))
    refuse_if_newer(stored.get("format"), _FORMAT, f"the state of {front.id}")
    removing = {int(key): why for key, why in stored.get("removing", {}).items()}
    return ReplicaNotes(stored.get("counters", {}), removing, stored.get("deleted_in_run"))


def write_notes(store: Store, front: StackState, notes: ReplicaNotes) -> None:
    removing = {str(number): why for number, why in notes.removing.items()}
    document = {"format": _FORMAT, "counters": dict(notes.counters), "removing": removing}
    documents.update(objects_of(store.backend), _key(front), lambda stored: stored | document)


def is_service_deleted(store: Store, front: StackState, notes: ReplicaNotes) -> bool:
    """Whether a `down` has begun since the last `up`, on any machine."""
    return notes.deleted_in_run == front.required_record.run or is_being_deleted(store.backend, front)


def note_service_deleted(store: Store, front: StackState, *, is_deleted: bool = True) -> None:
    """Only this changes the field, so that a round which began earlier cannot undo it."""
    documents.update(
        objects_of(store.backend),
        _key(front),
        lambda stored: (
            {"format": _FORMAT} | stored | {"deleted_in_run": front.required_record.run if is_deleted else None}
        ),
    )


def delete_notes(store: Store, front: StackState) -> None:
    objects_of(store.backend).delete(_key(front))


def _key(front: StackState) -> str:
    return f"services/{front.required_record.label}.json"
