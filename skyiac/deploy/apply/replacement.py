"""Saves a cluster's jobs and logs before an update that may replace its head."""

from collections.abc import Collection
from dataclasses import replace

from skyiac.deploy.apply.preserve import preserve, report_loss
from skyiac.deploy.apply.switch import is_of_worker
from skyiac.deploy.changes import Change, Loss
from skyiac.deploy.job_records.outlook import Halted, Lost, keeps_disk, outlook_for, stored_report
from skyiac.deploy.job_records.saved_queue import SavedQueue
from skyiac.deploy.losses import guard, loss_from
from skyiac.deploy.preview.engine_preview import StackProposal, preview_all
from skyiac.deploy.preview.proposal import Proposal
from skyiac.errors import SkyiacError
from skyiac.lifecycle.phase import Removing
from skyiac.state.job_catalog import queue_of


def save_before_update(
    proposal: Proposal, each: StackProposal, allow_loss: Collection[str], *, may_start_head: bool
) -> tuple[StackProposal, SavedQueue | None]:
    """Returns what to apply, which is previewed again if the head had to be started, and the record to close."""
    store, state = proposal.store, each.state
    if not (state.record and queue_of(state)):
        return each, None
    risky = [change for change in each.preview.changes if _may_lose_queue(each, change)]
    # Its nodes are used again, but the queue is only in what its head printed.
    is_wiped = isinstance(each.desired.resumes, Removing) and not keeps_disk(state)
    if not (risky or is_wiped or _was_wiped_by_stall(each)):
        return each, None
    outlook = outlook_for(store, state)
    if isinstance(outlook, Halted) and not may_start_head:
        outlook = Lost("its head is off, and cannot be started")
    report_loss(store, state, outlook)
    is_allowed = bool({each.desired.stack.name, *(change.name for change in risky)} & set(allow_loss))
    saved, _ = preserve(store, state, proposal.locks, outlook, lambda problem: is_allowed)
    return _previewed_again(proposal, each, allow_loss) if isinstance(outlook, Halted) else each, saved


def _was_wiped_by_stall(each: StackProposal) -> bool:
    """Whether nodes with no disk have halted for lack of a worker, and so the queue is only in what was printed."""
    scripts = each.state.cluster_plan.idle_scripts
    if not (scripts and scripts.wipes_disks and any(change.op == "create" for change in each.preview.changes)):
        return False
    report = stored_report(each.state)
    return report is not None and bool(report.missing_workers)


def _may_lose_queue(each: StackProposal, change: Change) -> bool:
    old = next((one for one in each.state.resources if (one.type, one.name) == (change.type, change.name)), None)
    if old is None or is_of_worker(each.state, change.name):
        return False
    losses = {one.loss for one in (change, *each.at_risk) if one.name == change.name}
    return Loss.RESULTS in {*losses, loss_from(each.state, change.type, change.op, (), old.inputs)}


def _previewed_again(proposal: Proposal, each: StackProposal, allow_loss: Collection[str]) -> StackProposal:
    stack, locks = each.desired.stack, proposal.locks
    states = {stack: locks.read(each.state.id)}
    (again,) = preview_all(proposal.store, [each.desired], states, {stack: each.compiled}, locks)
    reviewed = {(change.type, change.name) for change in each.preview.changes if change.op != "update"}
    new = [change for change in again.preview.changes if (change.type, change.name) not in reviewed]
    if extra := next((change for change in new if change.op != "update"), None):
        message = f"it has changed since the preview: `up` would now also {extra.op} {extra.name}"
        raise SkyiacError("state-changed", message, "run the command again")
    guard(new, allow_loss)
    return replace(again, preview=each.preview)
