"""Gives a running cluster the keys that a rotation has noted in its state, by applying its stored plan as it is."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from skyiac.client.install import probe
from skyiac.components.targets import resources_for
from skyiac.deploy.apply.stored_update import desired_from_state, propose_stored, volumes_of
from skyiac.deploy.apply.update import apply_stack
from skyiac.deploy.clusters.autostopped import find_autostops
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.transport import UnreachableError
from skyiac.state.locks import Locks
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT


@dataclass(frozen=True)
class Waiting:
    """A cluster or a service that still has its old keys. A cluster's next `up`, `start` or recovery replaces them."""

    name: str
    reason: str
    is_off: bool = False
    """If not, the old keys may open it now."""


def has_old_keys(state: StackState) -> bool:
    """One whose creation is unfinished has no agent to say so, and its nodes may take the old SSH key."""
    if state.cloud and not state.outputs_of(AGENT) and any("earlier_keys" in each.outputs for each in state.resources):
        made = (*state.resources, *(each.resource for each in state.pending))
        return any(resources_for(state.cloud).is_node(each.type, each.inputs) for each in made)
    return any(each.outputs.get("needs_new_keys") for each in state.resources)


def renew_keys(store: Store, seen: StackState) -> Waiting | None:
    """One cluster's failure is its result, so that it holds up no other."""
    try:
        with ExitStack() as held:
            locks = Locks(store, held)
            if not has_old_keys(state := locks.read(seen.id)):
                return None
            if state.is_stopped or state.is_removed or find_autostops(store, [state]):
                return Waiting(state.id.name, "it is stopped", is_off=True)
            require_running(store, state)
            update_in_place(store, state, locks, desired_from_state(store, state, state.cluster_plan))
    except SkyiacError as error:
        store.context.interrupt.check()
        return Waiting(seen.id.name, error.message)
    return None


def require_running(store: Store, state: StackState) -> None:
    """An apply would start a cluster that is off, or wait for minutes for one that is out of reach."""
    if not (state.is_complete and state.outputs_of(AGENT)):
        raise SkyiacError("cluster-not-ready", "its last change is unfinished")
    head, *workers = connection_of(store, state).nodes
    with _unless_key_was_replaced():
        if (agent := probe(head)) is None:
            raise SkyiacError("needs-up", "its head has lost its agent")
        if agent.autostop:
            raise SkyiacError("cluster-stopped", "it is stopping itself")

    def reach(node: Node) -> None:
        with _unless_key_was_replaced():
            node.connect().run(["true"])

    store.context.in_parallel(reach, workers)


@contextmanager
def _unless_key_was_replaced() -> Iterator[None]:
    """After an interrupted attempt, a node may take only the new key."""
    try:
        yield
    except UnreachableError as error:
        if error.code != "login-refused":
            raise


def update_in_place(store: Store, state: StackState, locks: Locks, desired: DesiredStack) -> None:
    """The record stays as it is, so that a kill leaves the cluster complete, and in the controller's care."""
    proposal = propose_stored(store, [replace(desired, record=state.required_record)], [state], locks)
    (proposed,) = proposal.stacks
    if other := next((each for each in proposed.preview.changes if each.op != "update" or each.loss), None):
        raise SkyiacError("needs-up", f"to apply its plan would also {other.op} {other.name}")
    if proposed.engine_plan:
        apply_stack(proposal, proposed, volumes_of(store, state.cluster_plan))
