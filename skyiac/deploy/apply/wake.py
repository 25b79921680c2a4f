"""Starts a head that is off for as long as it takes to save its queue. It makes no node, and starts no worker's VM."""

from collections.abc import Iterable
from dataclasses import replace

from skyiac.deploy.apply.power import nodes_and_record
from skyiac.deploy.apply.stored_update import desired_from_state, propose_stored, volumes_of
from skyiac.deploy.changes import Change
from skyiac.deploy.job_records.outlook import powers_off
from skyiac.deploy.job_records.save import save
from skyiac.deploy.job_records.saved_queue import SavedQueue
from skyiac.deploy.steps import EventRelay
from skyiac.engine.failures import SHORTAGES
from skyiac.engine.process import Interrupt
from skyiac.engine.urns import name_of
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.state.cloud_errors import explained_by
from skyiac.state.context import Event
from skyiac.state.locks import Locks
from skyiac.state.record import Record
from skyiac.state.recovery import read_recovered
from skyiac.state.state import StackState, is_skyiac_type
from skyiac.state.store import Store
from skyiac.state.volumes import handles_of

HEAD_GONE = "head-gone"
_TIMEOUT_SECONDS = 600


def save_from_halted(store: Store, state: StackState, locks: Locks, removal: Record | None = None) -> SavedQueue:
    """Leaves the head running, for the caller to delete. After a failure it is switched off again.

    The record is written first, and is `removal` if the cluster is being removed, so that a kill leaves a stack that
    either says that it runs or is still to be removed.
    """
    stored = state.required_record
    removal = removal or (stored if state.is_removed else None)

    def record_for(*, stopped: bool, wakes: int) -> Record:
        plan = state.cluster_plan.switched(stopped=stopped).to_json()
        return replace(removal or replace(stored, plan=plan, rest=None, since=None), wakes=wakes)

    store.context.on_event(Event("note", state.id.name, message="starting its head, to save its jobs and logs"))
    try:
        with store.context.interrupt.with_timeout(_TIMEOUT_SECONDS, "its head did not start") as interrupt:
            record, urns = record_for(stopped=False, wakes=stored.wakes + 1), _needed_to_log_in(state)
            _switch(store, state, locks, record, _without_workers(state, urns), interrupt, stop=False)
        return save(store, state, _head_of(store.reveal(state.id)))
    except (SkyiacError, KeyboardInterrupt) as error:
        code = error.code if isinstance(error, SkyiacError) else "interrupted"
        if code != HEAD_GONE and powers_off(state):  # A pod autostops again by itself.
            record = record_for(stopped=True, wakes=stored.wakes + (code not in SHORTAGES))
            _switch_off(store, state, locks, record)
        raise


def _switch_off(store: Store, state: StackState, locks: Locks, record: Record) -> None:
    calm = Store(store.backend, replace(store.context, interrupt=Interrupt()))  # Ctrl-C must not leave it billing.
    try:
        latest = read_recovered(calm, calm.read(state.id), locks[state.id])
        urns, interrupt = tuple(nodes_and_record(latest)), calm.context.interrupt
        try:  # A worker that was cut off has not heard of the autostop, and would bill for as long as the disks stay.
            _switch(calm, latest, locks, record, urns, interrupt, stop=True)
        except SkyiacError:
            latest = read_recovered(calm, calm.read(state.id), locks[state.id])
            _switch(calm, latest, locks, record, _without_workers(latest, urns), interrupt, stop=True)
    except SkyiacError as error:
        message = f"its head may be running, and could not be switched off: {error.message}"
        store.context.on_event(Event("warning", state.id.name, message=message))


def _switch(
    store: Store,
    state: StackState,
    locks: Locks,
    record: Record,
    only: tuple[str, ...],
    interrupt: Interrupt,
    *,
    stop: bool,
) -> None:
    store = Store(store.backend, replace(store.context, interrupt=interrupt))
    plan = state.cluster_plan.switched(stopped=stop)
    desired = replace(desired_from_state(store, state, plan), record=record, only=only)
    (proposed,) = propose_stored(store, [desired], [state], locks).stacks
    if extra := next(filter(lambda change: not _is_switch(state, change), proposed.preview.changes), None):
        raise SkyiacError(HEAD_GONE, f"to start its head would {extra.op} {extra.name}")
    stack = store.stack_of(state, locks[state.id], desired.secrets.values())
    with explained_by(state.cloud):
        program = desired.program(handles_of(volumes_of(store, plan)))
        stack.up(program, EventRelay(store.context, state.id.name), plan=proposed.engine_plan or {}, targets=only)


def is_of_worker(state: StackState, resource: str) -> bool:
    return resource.startswith(f"{state.summary.physical_name}-worker-")


def _without_workers(state: StackState, urns: Iterable[str]) -> tuple[str, ...]:
    """Pods start and stop together, so only VMs are left out."""
    return tuple(urn for urn in urns if not (powers_off(state) and is_of_worker(state, name_of(urn))))


def _needed_to_log_in(state: StackState) -> set[str]:
    """Returns the URNs of the record, of what reaches the nodes, and of all that this depends on."""
    by_urn = {each.urn: each for each in state.resources}
    needed = {*nodes_and_record(state), *(each.urn for each in state.resources if "node" in each.outputs)}
    pending = list(needed)
    while pending:
        new = set(by_urn[pending.pop()].dependencies) - needed
        needed |= new
        pending += new
    return needed


def _is_switch(state: StackState, change: Change) -> bool:
    """A pod is made anew whenever it starts, on the disk that it had."""
    return change.op == "update" or (change.op == "create" and is_skyiac_type(change.type) and not powers_off(state))


def _head_of(revealed: StackState) -> Node:
    found = (each for each in revealed.resources if isinstance(each.outputs.get("node"), dict))
    return Node.from_json(next(each for each in found if not is_of_worker(revealed, each.name)).outputs["node"])
