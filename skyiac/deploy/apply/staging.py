"""Fetches from the store what one run of the engine may need, and keeps there what later ones may."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from skyiac.compiler.hosted import HOSTED_CONTROLLER
from skyiac.compiler.plan import JobPlan, Plan, ServicePlan, Upload
from skyiac.deploy import restore_directory, uploads
from skyiac.deploy.apply.new_head import end_replaced_queue, may_restart_blank, stage_queue
from skyiac.deploy.apply.switch import is_of_worker
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.engine.stack import Stack
from skyiac.errors import SkyiacError
from skyiac.provider import restored
from skyiac.state.context import Event
from skyiac.state.parents import children_last_seen
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT, BUCKET, JOB


@contextmanager
def staged(store: Store, each: StackProposal, stack: Stack) -> Iterator[Stack]:
    """Yields the stack with which to apply `each`. The caller holds its lock."""
    plan = each.desired.plan
    if not isinstance(plan, Plan):
        yield stack
        return
    is_from_checkout = each.desired.directory is None
    is_kept = is_from_checkout and _may_be_applied_again(plan) and _keep(store, each, plan)
    directory = restore_directory.directory_for(store.backend, plan.physical_name)
    lacking = [] if is_from_checkout else _restore(store, plan, _may_send(each, plan), directory)
    has_queue = stage_queue(store, each, plan, directory)
    checkout = _find_checkout(store, each, lacking) if lacking else None
    workspace = replace(
        stack.workspace,
        caller_directory=checkout or stack.workspace.caller_directory,
        plugin_variables={**stack.workspace.plugin_variables, restored.VARIABLE: str(directory)},
    )
    yield replace(stack, workspace=workspace)
    restore_directory.remove(directory)
    if not has_queue:
        end_replaced_queue(store, each)
    if is_kept:
        _keep(store, each, plan)  # A command on another machine may have found them unused meanwhile.
    needed = [plan, *plan.stages[plan.stage :]] if _may_be_applied_again(plan) else []
    uploads.remove_uploads(store, plan, but=uploads.uploads_in([*needed, *_of_replicas(store, each)]))


def missing_files(store: Store, each: StackProposal) -> str | None:
    """Says so if a stored plan needs files that are neither in the store nor in a checkout."""
    plan = each.desired.plan
    if not isinstance(plan, Plan) or _has_files(each, plan):
        return None
    lacking = uploads.not_kept(store, plan, uploads.uploads_in([plan]))
    if not lacking or _find_checkout(store, each, lacking):
        return None
    places = f"they are not in the store, and not those here or in {each.desired.directory}"
    return f"new nodes need the task's files as they were applied: {places}"


def _find_checkout(store: Store, each: StackProposal, wanted: list[Upload]) -> Path | None:
    """Returns a directory with these uploads as they were applied: what runs must be what was reviewed."""
    places = dict.fromkeys(filter(None, (each.desired.directory, store.context.directory)))
    return next((place for place in places if all(uploads.is_in(store, place, upload) for upload in wanted)), None)


def _may_be_applied_again(plan: Plan) -> bool:
    """Whether a head may ever need files with no `up`. Workers get theirs from the head."""
    return bool(plan.recovery != "NONE" or plan.stages or plan.service or plan.name == HOSTED_CONTROLLER)


def _of_replicas(store: Store, each: StackProposal) -> Sequence[Plan]:
    """Returns the earlier plans of a service that may still be applied: a queued replica's, and a rollback's."""
    if (service := each.desired.record.service_record) is None:
        return ()
    launches = (state.queued for state in children_last_seen(store, each.desired.stack.name))
    queued = [plan for launch in launches if launch for plan in launch.plans()]
    return [*queued, *(ServicePlan.model_validate(service.previous.service).templates if service.previous else ())]


def _may_send(each: StackProposal, plan: Plan) -> list[Upload]:
    touches_files = any(change.type in (JOB, BUCKET) for change in each.preview.changes)
    is_spared = _has_files(each, plan) and not may_restart_blank(each, plan)
    return uploads.uploads_in([plan]) if touches_files and not is_spared and not plan.stopped else []


def _has_files(each: StackProposal, plan: Plan) -> bool:
    """Whether the head stays, and its buckets, and it was given this plan's work."""
    is_rerun = each.desired.reruns != each.state.inputs_of(JOB).get("reruns", 0)
    if is_rerun or not (each.state.record and _was_submitted(each.state, plan)):
        return False
    changes = (change for change in each.preview.changes if not is_of_worker(each.state, change.name))
    return all(change.op == "update" and change.type != BUCKET for change in changes)


def _was_submitted(state: StackState, plan: Plan) -> bool:
    job = state.inputs_of(JOB)
    return (
        job.get("database", "") == state.outputs_of(AGENT).get("database")
        and list(map(Upload.model_validate, job.get("uploads", ()))) == list(plan.uploads)
        and list(map(JobPlan.model_validate, job.get("jobs", ())))
        == [each.model_copy(update={"name": None}) for each in plan.jobs]
    )


def _keep(store: Store, each: StackProposal, plan: Plan) -> bool:
    """A store that fails keeps no cluster from being brought up, but a service: its replicas have no other source."""
    try:
        uploads.keep_uploads(store, plan, store.context.directory)
    except SkyiacError as error:
        store.context.interrupt.check()
        if plan.service:
            raise
        # In a directory, the plan can have an earlier workdir than the checkout.
        if error.code != "files-changed" or each.desired.previewed == plan.uploads:
            _warn(store, plan, f"to recover it will take this checkout, unedited: {error.message}")
        return False
    return True


def _restore(store: Store, plan: Plan, wanted: list[Upload], directory: Path) -> list[Upload]:
    """Returns the uploads that a checkout must give."""
    lacking = []
    for upload in wanted:
        try:
            if uploads.restore_upload(store, plan, upload, directory):
                continue
        except (SkyiacError, OSError) as error:
            store.context.interrupt.check()
            cause = error.message if isinstance(error, SkyiacError) else error
            _warn(store, plan, f"{upload.source} could not be fetched from the store: {cause}")
        lacking.append(upload)
    return lacking


def _warn(store: Store, plan: Plan, message: str) -> None:
    store.context.on_event(Event("warning", plan.name, message=message))
