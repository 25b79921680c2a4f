"""Locks the stacks that are to be deleted, and with each service all its replicas."""

from collections.abc import Collection, Sequence

from skyiac.state.backend import Kind
from skyiac.state.locks import Locks, is_locked
from skyiac.state.state import StackState
from skyiac.state.store import Store


def lock_with_replicas(
    store: Store, locks: Locks, chosen: Sequence[StackState], *, recover: bool = True
) -> list[StackState]:
    """Returns those that still exist, each once, and the replicas last.

    A replica is queued only under its front's lock, so a listing made under that lock stays whole.
    """
    states = [locks.read(each.id, recover=recover) for each in chosen if not each.is_replica]
    replicas = {each.id for each in chosen if each.is_replica}
    if fronts := {state.id.name for state in states if state.is_front}:
        listed = store.read_all(Kind.CLUSTER, on_damage=lambda _: None)
        replicas |= {each.id for each in listed if is_replica_among(each, fronts)} - {state.id for state in states}
    # The free ones first, or the controller would launch them while this waits for the one that it is launching.
    in_turn = sorted(replicas, key=lambda stack: is_locked(store.backend, stack))
    locked = [locks.read(stack, recover=recover) for stack in in_turn]
    locked.sort(key=lambda state: (service_of(state), len(state.id.name), state.id.name))
    return [state for state in (*states, *locked) if state.exists]


def service_of(replica: StackState) -> str:
    """Goes by the name, since a replica whose queueing was killed has no record."""
    return replica.id.name.rpartition(".")[0]


def is_replica_among(state: StackState, fronts: Collection[str]) -> bool:
    is_named_so = service_of(state) in fronts and state.id.name.rpartition(".")[2].isdecimal()
    return is_named_so and (state.is_replica or state.record is None)
