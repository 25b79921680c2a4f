"""Executes `Stop` and `Remove`. Each writes the record first, so that a later round can finish it."""

import secrets
import time
from dataclasses import replace

from skyiac.compiler.targets import target_named
from skyiac.controller.launch import RefusedError
from skyiac.deploy.apply.power import desired_after_switch
from skyiac.deploy.apply.preserve import UnsavedError, preserve, report_loss
from skyiac.deploy.apply.stop_nodes import stop_nodes
from skyiac.deploy.apply.stored_update import locked_as_seen, write_record
from skyiac.deploy.clusters.autostopped import stopped_price
from skyiac.deploy.job_records.outlook import (
    Halted,
    Lost,
    Outlook,
    Printed,
    Readable,
    Silent,
    bills_until_deleted,
    can_switch_off,
    outlook_for,
    powers_off,
)
from skyiac.deploy.job_records.save import close, find_saved
from skyiac.deploy.job_records.saved_queue import DELETED
from skyiac.deploy.leftovers import clear_after_removal
from skyiac.lifecycle.actions import Shutdown
from skyiac.lifecycle.records import (
    SAVE_RETRY_SECONDS,
    after_deletion,
    after_failed_save,
    after_shutdown,
    is_save_given_up,
)
from skyiac.state.context import Event
from skyiac.state.locks import Locks
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store

_MOST_WAKES = 3


def shut_down(store: Store, seen: StackState, action: Shutdown) -> StackState:
    with locked_as_seen(store, seen) as (state, locks):
        return _apply(store, state, locks, after_shutdown(state.required_record, action))


def finish_shutdown(store: Store, seen: StackState) -> StackState:
    with locked_as_seen(store, seen) as (state, locks):
        return _apply(store, state, locks, state.required_record)


def _apply(store: Store, state: StackState, locks: Locks, record: Record) -> StackState:
    if record.rest == "down":
        return _remove(store, state, locks, record)
    plan = state.cluster_plan
    if target_named(plan.placement.cloud).why_not_stoppable(plan) is None and _stop_nodes(store, state, locks, record):
        return store.read(state.id)
    return write_record(store, state, locks, record)


def _remove(store: Store, state: StackState, locks: Locks, record: Record) -> StackState:
    """Deletes nothing that another try might still save. A head that is off bills only for its disk meanwhile."""
    outlook = outlook_for(store, state)
    if isinstance(outlook, Silent) and powers_off(state):
        outlook = Halted()  # It is switched off if it stays silent, and started for the next try.
    if isinstance(outlook, Halted) and record.wakes >= _MOST_WAKES:
        message = f"its disks are kept, since {record.wakes} tries to save its jobs and logs have failed"
        hint = f"`skyiac down {state.id.name}` tries again, and with `--allow-loss {state.id.name}` gives them up"
        raise RefusedError("would-lose-data", message, hint)
    try:
        if isinstance(outlook, Silent):
            raise UnsavedError(state.id, f"its jobs and logs are not saved, and {outlook.reason}")
        report_loss(store, state, outlook)
        saved, outlook = preserve(store, state, locks, outlook, lambda problem: False, record)
    except UnsavedError as error:
        if not _has_time_limit(state, outlook):
            raise
        _keep_while_time_is_left(store, state, locks, error.problem)
        saved, outlook = find_saved(store, state), Lost(error.problem)
    # A record is written before anything is deleted, so only a second one can let go of the cost and the volumes.
    state = write_record(store, locks.read(state.id), locks, record)
    if saved:
        close(store, saved, DELETED)
    clear_after_removal(store, state, outlook)
    return write_record(store, state, locks, after_deletion(record)) if state.has_leftovers else state


def _has_time_limit(state: StackState, outlook: Outlook) -> bool:
    """Whether the tries to save a cluster must end, since it bills meanwhile for more than disks, or may be dead."""
    if isinstance(outlook, Printed):
        return stopped_price(state) != 0
    return isinstance(outlook, Silent) or (isinstance(outlook, Readable) and _bills_on(state))


def _bills_on(state: StackState) -> bool:
    if state.is_removed:  # Its record has the price of stopped nodes.
        return not can_switch_off(state)
    return bills_until_deleted(state) or (state.summary.hourly != 0 and state.summary.autostop is None)


def _keep_while_time_is_left(store: Store, state: StackState, locks: Locks, problem: str) -> None:
    """Counts a failed save, and raises unless the cluster is now to be deleted without one."""
    counted = after_failed_save(state.required_record, time.time())
    if state.is_removed or is_save_given_up(counted):  # A deletion that has begun has been through this.
        store.context.on_event(Event("warning", state.id.name, message=f"it is deleted, though {problem}"))
        return
    if counted != state.record:
        write_record(store, state, locks, counted)
    raise UnsavedError(state.id, problem, f"is kept for {SAVE_RETRY_SECONDS // 60} minutes of further tries")


def _stop_nodes(store: Store, state: StackState, locks: Locks, record: Record) -> bool:
    """Stops every node that exists: a worker that was cut off has not heard of the autostop.

    Returns False, with nothing changed, if that cannot be done without making a lost node again.
    """
    # Under the last change's `run`, a stop that failed after the record was written would pass for complete.
    desired = replace(desired_after_switch(store, state, stop=True), record=replace(record, run=secrets.token_hex(8)))
    return stop_nodes(store, state, locks, desired)
