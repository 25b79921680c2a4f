"""Applies a proposal: exactly the steps that were previewed, which the engine's own plan enforces."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skyiac.compiler.plan import Plan
from skyiac.deploy.apply.before_stop import before_stop
from skyiac.deploy.apply.destroy import save_and_destroy
from skyiac.deploy.apply.preserve import save_before_stop
from skyiac.deploy.apply.recheck import losses_since_preview
from skyiac.deploy.apply.removal_order import replicas_first
from skyiac.deploy.apply.replacement import save_before_update
from skyiac.deploy.apply.rollback import roll_back
from skyiac.deploy.apply.staging import staged
from skyiac.deploy.changes import Preview
from skyiac.deploy.clusters.connection import remember_connection
from skyiac.deploy.job_records.save import close
from skyiac.deploy.job_records.saved_queue import REPLACED
from skyiac.deploy.limits.check import reserved
from skyiac.deploy.losses import guard
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.preview.sent_files import note_sent_files
from skyiac.deploy.preview.unchanged import note_outcome
from skyiac.deploy.steps import EventRelay
from skyiac.errors import SkyiacError
from skyiac.filetree.tree import FileTree
from skyiac.state.backend import Kind, StackId
from skyiac.state.cloud_errors import explained_by
from skyiac.state.job_catalog import queue_of
from skyiac.state.recovery import adopt
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.volumes import handles_of, note_mounted, note_new, require_ready


@dataclass(frozen=True)
class UpResult:
    preview: Preview
    """What was applied."""
    jobs: Mapping[str, tuple[int, ...]]
    """The ids of each cluster's own jobs, whether this `up` submitted them or an earlier one did."""
    pending: Mapping[str, str] = field(default_factory=dict)
    """Why each cluster that was left in the launch queue waits."""
    endpoints: Mapping[str, str] = field(default_factory=dict)
    """The URL of each service."""

    def with_endpoints(self, endpoints: Mapping[str, str]) -> "UpResult":
        """The job of a service's front is not the task's, so it is left out."""
        jobs = {name: ids for name, ids in self.jobs.items() if name not in endpoints}
        pending = {name: reason for name, reason in self.pending.items() if name not in endpoints}
        return replace(self, jobs=jobs, pending=pending, endpoints=endpoints)


class PartlyAppliedError(SkyiacError):
    def __init__(self, failures: Mapping[StackId, SkyiacError]) -> None:
        first = next(iter(failures.values()))
        lines = [f"{stack}: {error.message}" for stack, error in failures.items()]
        super().__init__(first.code, "\n".join(lines), first.hint or "run the same command again to finish")
        self.failures = failures


def apply(proposal: Proposal, allow_loss: Collection[str], *, may_start_head: bool = True) -> UpResult:
    """Applies a proposal. A stack that fails stops only those that depend on it.

    One that would take a total over its limit raises `OverLimitError`, with nothing changed.
    With `may_start_head`, a head that is off and is to be replaced is started first, to save its jobs.
    """
    guard([*proposal.preview.changes, *losses_since_preview(proposal)], allow_loss)
    _verify_files(proposal)
    with reserved(proposal.store, proposal.demand) as confirm_room:
        return _apply_all(proposal, allow_loss, confirm_room, may_start_head=may_start_head)


def _apply_all(
    proposal: Proposal, allow_loss: Collection[str], confirm_room: Callable[[], None], *, may_start_head: bool
) -> UpResult:
    store, failures = proposal.store, dict[StackId, SkyiacError]()
    states = {each.desired.stack: each.state for each in proposal.stacks}

    def apply_one(each: StackProposal) -> None:
        stack, mounted = each.desired.stack, each.desired.mounted
        try:
            if lacking := [volume for volume in mounted if volume in failures]:
                raise SkyiacError("volume-not-ready", f"not applied, since {lacking[0]} failed")
            confirm_room()
            volumes = [states.get(volume) or require_ready(store.read(volume)) for volume in mounted]
            each, saved = save_before_update(proposal, each, allow_loss, may_start_head=may_start_head)
            states[stack] = apply_stack(proposal, each, volumes)
            if saved and saved.entry.queue != queue_of(states[stack]):
                close(store, saved, REPLACED)
        except SkyiacError as error:
            failures[stack] = error
            with suppress(SkyiacError):
                roll_back(store, each.state, error, proposal.locks)

    for kind in (Kind.VOLUME, Kind.CLUSTER):
        due = [each for each in proposal.stacks if each.engine_plan and each.desired.stack.kind is kind]
        store.context.in_parallel(apply_one, due)
    store.context.interrupt.check()
    if failures:
        raise PartlyAppliedError(dict(sorted(failures.items(), key=lambda item: item[0].kind is Kind.CLUSTER)))
    for kind in (Kind.CLUSTER, Kind.VOLUME):
        to_delete = [each for each in proposal.removals if each.state.id.kind is kind]
        replicas_first(store, to_delete, lambda each: save_and_destroy(store, each.state, proposal.locks, each.outlook))

    clusters = {
        stack.name: state
        for stack, state in states.items()
        if stack.kind is Kind.CLUSTER and state.record and stack not in proposal.left_alone
    }
    return UpResult(proposal.preview, {name: state.own_jobs for name, state in clusters.items()})


def _verify_files(proposal: Proposal) -> None:
    """Checks that the files are as previewed, before anything bills. The upload checks each one again."""
    due = {upload for each in proposal.stacks if each.engine_plan for upload in each.desired.previewed}
    for upload in due:
        tree = FileTree(proposal.store.context.directory / Path(upload.source).expanduser(), workdir=upload.is_workdir)
        with tree.reading():
            tree.as_previewed(upload.digest).verify()


def apply_stack(proposal: Proposal, each: StackProposal, volumes: Sequence[StackState]) -> StackState:
    store, desired, stored_as = proposal.store, each.desired, each.desired.stored_as
    lock, paths_from = proposal.locks[stored_as], Store(store.backend, desired.with_task_directory(store.context))
    # The plan's secrets open only with the key that the preview used.
    stack = replace(paths_from.stack(stored_as, lock), encryption=each.encryption, secrets=desired.secrets.values())
    store.backend.remember()
    note_mounted(store, volumes)
    if not _as_previewed(store, each.state).exists:
        stack.create()
    before_stop(store, desired, each.state)
    save_before_stop(store, each.state, desired.record)
    connections: list[Mapping[str, Any]] = []
    program, relay = (
        desired.program(handles_of(volumes), connections.append),
        EventRelay(store.context, desired.stack.name),
    )
    try:
        with explained_by(desired.plan.placement.cloud), staged(store, each, stack) as with_files:
            with_files.up(program, relay, plan=each.engine_plan, targets=desired.only)
    except SkyiacError as error:
        is_adopted = False
        with suppress(SkyiacError):
            state = store.read(stored_as)  # Also so that `status` shows what bills now.
            is_adopted = error.code == "engine-failed" and adopt(store, state, lock, relay.failed)
        if is_adopted:
            raise SkyiacError("reply-lost", error.message, error.hint) from None
        raise
    if stored_as != desired.stack:
        stack.rename(desired.stack.name)
        store.drop(stored_as)
    state = store.read(desired.stack)
    if desired.stack.kind is Kind.VOLUME and not (each.state.exists or desired.adopt or state.is_borrowed):
        note_new(store, state)
    for connection in connections:
        remember_connection(store, state, connection)
    if isinstance(desired.plan, Plan) and proposal.sources.files:  # Only an `up` has the files at hand.
        note_sent_files(store, desired.plan, volumes)
    note_outcome(store, desired, state, handles_of(volumes), has_work=False)
    return state


def _as_previewed(store: Store, previewed: StackState) -> StackState:
    """Returns the stack's latest state, unless it has changed."""
    latest = store.read(previewed.id)
    if latest.fingerprint != previewed.fingerprint:  # On another machine, which skyiac's own lock does not reach.
        last = f" (last applied by {latest.made_by})" if latest.made_by else ""
        message = f"another command changed it after the preview{last}"
        raise SkyiacError("state-changed", message, "run the command again")
    return latest
