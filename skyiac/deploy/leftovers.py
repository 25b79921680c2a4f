"""Clears the store beside the backend of what a cluster no longer needs, once its nodes are deleted."""

from contextlib import suppress

from skyiac.client.jobs import JobStatus
from skyiac.deploy import restore_directory, uploads
from skyiac.deploy.job_records.abandon import LOST, abandon, discard, discard_orphans
from skyiac.deploy.job_records.outlook import Lost, Outlook
from skyiac.deploy.job_records.saved_queue import DELETED
from skyiac.errors import SkyiacError
from skyiac.state.replicas import delete_notes
from skyiac.state.state import StackState
from skyiac.state.store import Store


def clear_after_deletion(store: Store, state: StackState, outlook: Outlook | None = None) -> None:
    """`state` is the last that the stack had. With no `outlook` it was only forgotten, and its jobs may go on."""
    if not (state.is_cluster and state.record):
        return
    if outlook:
        _end_queue(store, state, outlook)
    else:
        with suppress(SkyiacError):
            discard(store, state.summary.physical_name)
        _remove_restored(store, state)
    uploads.remove_uploads(store, state.cluster_plan)
    discard_orphans(store)
    if state.summary.service:
        with suppress(SkyiacError):
            delete_notes(store, state)


def clear_after_removal(store: Store, state: StackState, outlook: Outlook | None = None) -> None:
    """For an autodown or the end of a stage, after which the stack stays."""
    _end_queue(store, state, outlook)
    plan, has_succeeded = state.cluster_plan, state.required_record.outcome == JobStatus.SUCCEEDED.value
    still_to_run = plan.stages[plan.stage + 1 :] if has_succeeded else ()
    if plan.group and state.required_record.outcome is None:  # Its group may yet need it.
        still_to_run = (plan,)
    uploads.remove_uploads(store, plan, but=uploads.uploads_in(still_to_run))


def _end_queue(store: Store, state: StackState, outlook: Outlook | None) -> None:
    abandon(store, state, LOST if isinstance(outlook, Lost) else DELETED)
    _remove_restored(store, state)


def _remove_restored(store: Store, state: StackState) -> None:
    restore_directory.remove(restore_directory.directory_for(store.backend, state.summary.physical_name))
