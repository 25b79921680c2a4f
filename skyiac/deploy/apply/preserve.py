"""Saves a cluster's jobs and logs before its head is deleted or switched off, by whichever way is open."""

import time
from collections.abc import Callable

from skyiac.deploy.apply.switch import HEAD_GONE
from skyiac.deploy.apply.wake import save_from_halted
from skyiac.deploy.job_records.outlook import Halted, Lost, Outlook, Printed, Readable, describe_loss
from skyiac.deploy.job_records.save import find_saved, save, save_parts
from skyiac.deploy.job_records.saved_queue import SavedQueue
from skyiac.errors import SkyiacError
from skyiac.lifecycle.backoff import backoff
from skyiac.state.backend import StackId
from skyiac.state.context import Event
from skyiac.state.job_catalog import queue_of
from skyiac.state.locks import Locks
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store

MayLose = Callable[[str], bool]
"""Decides whether to go on after a save has failed, given a sentence on what is then lost."""


class UnsavedError(SkyiacError):
    """A save has failed, and so the cluster is not deleted. `fate` says what it is instead."""

    def __init__(self, stack: StackId, problem: str, fate: str = "is kept") -> None:
        hint = f"try again, or give them up with `skyiac down {stack.name} --allow-loss {stack.name}`"
        super().__init__("would-lose-data", f"{stack} {fate}, since {problem}", hint)
        self.problem = problem


def preserve(
    store: Store,
    state: StackState,
    locks: Locks,
    outlook: Outlook,
    may_lose: MayLose,
    removal: Record | None = None,
    *,
    retry_seconds: float = 0,
) -> tuple[SavedQueue | None, Outlook]:
    """Returns the best record that there is, and the outlook: `Lost` after a failure, so that the backup is kept.

    What is lost already is only reported. `may_lose` decides about what another try might still save.
    `state` is out of date afterwards if the head was `Halted`.
    """
    try:
        if isinstance(outlook, Readable):
            return _save_with_retries(store, state, retry_seconds), outlook
        if isinstance(outlook, Printed):
            return save_parts(store, state, iter(outlook.parts)), outlook
        if isinstance(outlook, Halted):
            return save_from_halted(store, state, locks, removal), outlook
    except SkyiacError as error:
        store.context.interrupt.check()
        problem = f"{describe_loss(store, state)} could not be saved: {error.message}"
        if error.code != HEAD_GONE and not may_lose(f"{state.id}: {problem}"):
            raise UnsavedError(state.id, problem) from None
        _warn(store, state, problem)
        outlook = Lost(error.message)
    return find_saved(store, state) if state.is_cluster else None, outlook


def report_loss(store: Store, state: StackState, outlook: Outlook) -> None:
    """For a deletion that had no preview to say so in."""
    if isinstance(outlook, Lost):
        _warn(store, state, f"{describe_loss(store, state)} cannot be saved: {outlook.reason}")


def save_early(store: Store, state: StackState, *, stopped_by: str | None = None) -> None:
    """Saves a cluster whose head may soon be off. A failure loses nothing: the head can be started again."""
    try:
        save(store, state, stopped_by=stopped_by)
    except SkyiacError as error:
        store.context.interrupt.check()
        _warn(store, state, f"its jobs and logs are not saved yet: {error.message}")


def save_before_stop(store: Store, state: StackState, record: Record) -> None:
    """Saves a running cluster if `record` is that of a user's `stop`."""
    has_stopped_itself = record.rest or (state.record and record.autostopped_at != state.record.autostopped_at)
    if record.summary.stopped and queue_of(state) and not (state.is_stopped or has_stopped_itself):
        save_early(store, state, stopped_by=record.run)


def _save_with_retries(store: Store, state: StackState, seconds: float) -> SavedQueue:
    """Tries at least twice, since the link may have dropped."""
    deadline, failures = time.monotonic() + seconds, 0
    while True:
        try:
            return save(store, state)
        except SkyiacError as error:
            store.context.interrupt.check()
            if (left := deadline - time.monotonic()) <= 0 and failures:
                raise
            if failures == 1:
                until = f"it is deleted if that still fails in {left / 60:.0f} minutes"
                _warn(store, state, f"its jobs and logs could not be saved: {error.message}; {until}")
        failures += 1
        store.context.interrupt.sleep(min(backoff(failures, 1), left))


def _warn(store: Store, state: StackState, message: str) -> None:
    store.context.on_event(Event("warning", state.id.name, message=message))
