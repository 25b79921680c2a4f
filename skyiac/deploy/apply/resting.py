"""Brings the state in line with a cluster that has halted itself, and removes what an autodown leaves."""

import secrets
from dataclasses import replace
from datetime import datetime, timezone

from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import Cost, Plan
from skyiac.compiler.targets import target_named
from skyiac.deploy.apply.power import desired_after_switch
from skyiac.deploy.apply.stored_update import locked_as_seen, propose_stored, record_of, write_record
from skyiac.deploy.apply.update import apply
from skyiac.deploy.clusters.sighting import is_removed, outcome_of
from skyiac.state.locks import Locks
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store

_FREE = Cost(hourly=0).to_json()


def settle(store: Store, seen: StackState, mark: StatusReport) -> StackState:
    """`mark` is the cluster's last."""
    with locked_as_seen(store, seen) as (state, locks):
        plan = Plan.model_validate(state.plan)
        record = replace(
            record_of(state),
            plan=plan.switched(stopped=True).to_json(),
            since=datetime.fromtimestamp(mark.at, timezone.utc).isoformat(),
            outcome=outcome_of(state, mark.jobs) or record_of(state).outcome,
            rest="down" if is_removed(plan, mark) else "stop",
            attempts=0,
        )
        return _put_to_rest(store, state, locks, record)


def finish_settling(store: Store, seen: StackState) -> StackState:
    """After a `settle` that failed or was interrupted."""
    with locked_as_seen(store, seen) as (state, locks):
        return _put_to_rest(store, state, locks, record_of(state))


def _put_to_rest(store: Store, state: StackState, locks: Locks, record: Record) -> StackState:
    if record.rest == "down":
        return _remove(store, state, locks, record)
    plan = Plan.model_validate(state.plan)
    is_stoppable = target_named(plan.placement.cloud).why_not_stoppable(plan) is None
    if is_stoppable and _stop_all_nodes(store, state, locks, record):
        return store.read(state.id)
    return write_record(store, state, locks, record)


def _remove(store: Store, state: StackState, locks: Locks, record: Record) -> StackState:
    """A record is written before anything is deleted, so only a second one can let go of the cost and the volumes."""
    state = write_record(store, state, locks, record)
    if not state.has_leftovers:
        return state
    return write_record(store, state, locks, replace(record, plan=record.plan | {"cost": _FREE, "mounts": []}))


def _stop_all_nodes(store: Store, state: StackState, locks: Locks, record: Record) -> bool:
    """A worker that was cut off has not heard that it is to halt. False if this would make a lost node again."""
    # The record is written first. Under the last change's `run`, a stop that then failed would pass for complete.
    record = replace(record, run=secrets.token_hex(8))
    proposal = propose_stored(
        store, [replace(desired_after_switch(store, state, stop=True), record=record)], [state], locks
    )
    if is_harmless := all(change.op == "update" for change in proposal.preview.changes):
        apply(proposal, [state.id.name])  # Autostop has given up whatever a stop wipes.
    return is_harmless
