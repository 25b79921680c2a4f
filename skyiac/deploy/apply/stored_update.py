"""Changes a cluster from what its stack stores, without a task file."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from skyiac.compiler.lowering import Compiled
from skyiac.compiler.plan import Location, Plan
from skyiac.deploy.costs.spend import failed_without_resources
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.engine_preview import preview_all
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.preview.sources import Sources
from skyiac.deploy.steps import EventRelay
from skyiac.errors import SkyiacError
from skyiac.loader.project import load_project
from skyiac.state.backend import Kind, StackId
from skyiac.state.cloud_errors import explained_by
from skyiac.state.locks import Locks
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.volumes import handles_of
from skyiac.tokens import RECORD

CONTENDED = ("locked", "state-changed")
"""The codes of the errors that say another command was at work on the stack."""


class StateChangedError(SkyiacError):
    def __init__(self, stack: StackId) -> None:
        super().__init__("state-changed", f"another command has changed {stack} meanwhile")


@contextmanager
def locked_as_seen(store: Store, seen: StackState) -> Iterator[tuple[StackState, Locks]]:
    """Locks a stack that was observed without the lock, so as not to block commands. Raises if it has changed."""
    with ExitStack() as held:
        locks = Locks(store, held)
        state = locks.read(seen.id)
        if (state.record, state.is_complete) != (seen.record, seen.is_complete):
            raise StateChangedError(seen.id)
        yield state, locks


def desired_from_state(store: Store, state: StackState, plan: Plan) -> DesiredStack:
    """Returns the desired stack for `plan`, with the secrets and other inputs of the stack's last `up`."""
    record, submitted = state.required_record, store.reveal(state.id).submitted
    return DesiredStack(
        stack=state.id,
        stored_as=state.id,
        record=replace(
            record,
            run=secrets.token_hex(8),
            plan=plan.to_json(),
            voids=record.run if failed_without_resources(state) else None,
            rest=None,
            attempts=0,
            queue_lost_at=None,
            wakes=0,
            failed_saves=0,
            queued=None,
        ),
        plan=plan,
        mounted=tuple(volume.id for volume in volumes_of(store, plan)),
        secrets=submitted.get("secrets", {}),
        yaml=submitted.get("yaml") or "",
        reruns=state.reruns,
        retries_setup=False,
        directory=Path(state.outputs_of(RECORD)["made_in"]),
    )


def propose_stored(
    store: Store, desired_stacks: Sequence[DesiredStack], states: Sequence[StackState], locks: Locks
) -> Proposal:
    compiled = {each.stack: Compiled(each.plan, {}, ()) for each in desired_stacks}  # type: ignore[type-var]
    stacks = preview_all(store, desired_stacks, {state.id: state for state in states}, compiled, locks)
    return Proposal(store, Sources("", False, load_project(store.context.directory), ()), tuple(stacks), locks)


def write_record(store: Store, state: StackState, locks: Locks, record: Record) -> StackState:
    """Updates only the record. If that says the cluster is removed, all other resources are deleted."""
    desired = replace(desired_from_state(store, state, Plan.model_validate(record.plan)), record=record)
    return write(store, state, locks, desired, deletes_rest=record.rest == "down")


def write(
    store: Store, state: StackState, locks: Locks, desired: DesiredStack, *, deletes_rest: bool = False
) -> StackState:
    """Writes the record of `desired`, with its secrets. All other resources are left as they are, or deleted."""
    if deletes_rest:
        program: Callable[[], None] = desired.declare_record_only
    else:
        desired = replace(desired, only=tuple(each.urn for each in state.resources if each.type == RECORD))
        program = desired.program(handles_of(volumes_of(store, Plan.model_validate(desired.record.plan))))
    stack = store.stack_of(state, locks[state.id], desired.secrets.values())
    with explained_by(state.cloud):
        stack.up(program, EventRelay(store.context, state.id.name), targets=desired.only)
    return store.read(state.id)


def locations_of(store: Store, plan: Plan) -> Iterator[Location]:
    """Yields where each of the plan's volumes can be mounted. A bucket lies in one region, and can be in all."""
    paths = {bucket.path for bucket in (plan.sources.buckets if plan.sources else ())}
    buckets = {mount.volume for mount in plan.mounts if mount.path in paths}
    for volume in (each.volume_plan for each in volumes_of(store, plan)):
        yield Location(cloud=volume.placement.cloud) if volume.physical_name in buckets else volume.placement


def volumes_of(store: Store, plan: Plan) -> list[StackState]:
    mounted = {mount.volume for mount in plan.mounts}
    volumes = store.read_all(Kind.VOLUME) if mounted else []
    found = [state for state in volumes if state.record and state.summary.physical_name in mounted]
    if missing := mounted - {state.summary.physical_name for state in found}:
        raise SkyiacError("unknown-volume", f"there is no volume {min(missing)} any more", "apply its file again")
    return found
