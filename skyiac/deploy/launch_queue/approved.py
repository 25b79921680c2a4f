"""Turns what an `up` has previewed into a launch that needs neither its file nor its checkout."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from skyiac.compiler.fallbacks import approved_hourly, is_covered
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.plan import Offer, Plan
from skyiac.deploy.apply.failover import compile_for
from skyiac.deploy.changes import Loss
from skyiac.deploy.launch_queue.disks import deferred_disks
from skyiac.deploy.losses import losses_by_deleting
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.uploads import keep_uploads, uploads_in
from skyiac.errors import SkyiacError
from skyiac.lifecycle.failover import approved_fallbacks
from skyiac.state.backend import StackId
from skyiac.state.queued_launch import QueuedLaunch
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT


def describe_launch(
    proposal: Proposal, each: StackProposal, allow_loss: Collection[str], at: float, reason: str
) -> QueuedLaunch:
    desired, is_restart = each.desired, _is_restart(each.state)
    assert isinstance(desired.plan, Plan)
    # In a directory a plan keeps its earlier workdir, so that its job is not run again. A new cluster has run none.
    plan = desired.plan if is_restart or desired.previewed == desired.plan.uploads else each.compiled.plan
    disks = {disk.desired.stack: disk.desired.record for disk in deferred_disks(proposal, each)}
    records, fallbacks = list(disks.values()), []
    if plan.stages:  # Its later stages are placed by its disks, so those do not move.
        fallbacks = approved_fallbacks(desired.record.fallback_plans(), plan)[:-1]
    else:
        for moved in _compile_elsewhere(proposal, each, plan):
            fallbacks.append(moved[desired.stack].plan)
            records += [replace(disks[stack], plan=moved[stack].plan.to_json()) for stack in disks if stack in moved]
    return QueuedLaunch(
        at=at,
        record=replace(desired.record, plan=plan.to_json()).to_json(),
        fallbacks=[fallback.to_json() for fallback in fallbacks],
        reason=reason,
        is_restart=is_restart,
        disks=[record.to_json() for record in records],
        allow_loss=list(allow_loss),
        reruns=desired.reruns,
        replace_job=desired.replace_job,
        no_setup=desired.no_setup,
        resumes_pipeline=desired.resumes_pipeline,
    )


def approved_offers(proposal: Proposal, each: StackProposal) -> list[Offer]:
    """Returns the fallbacks that the preview listed, and that need no new approval. A cluster with disks has none."""
    plan = each.desired.plan
    if not isinstance(plan, Plan) or _is_restart(each.state):
        return []
    source = next(source for source in proposal.sources.files if source.stack == each.desired.stack)
    return [offer for offer in plan.runners_up if is_covered(offer, approved_hourly(plan), source.loaded)]


def keep_files(store: Store, each: StackProposal, launch: QueuedLaunch) -> None:
    plan = launch.plans()[0]
    at_hand = tuple(upload for upload in plan.uploads if upload in each.desired.previewed)  # The head has the others.
    keep_uploads(store, plan.model_copy(update={"uploads": at_hand}), store.context.directory)


def _is_restart(state: StackState) -> bool:
    if state.queued:
        return state.queued.is_restart and state.has_resources
    return bool(state.outputs_of(AGENT)) or Loss.DATA in losses_by_deleting(state)


def _compile_elsewhere(
    proposal: Proposal, each: StackProposal, plan: Plan
) -> Iterator[Mapping[StackId, Compiled[Any]]]:
    """Yields the cluster and its disks at each approved offer, unless the policy or the files have changed since."""
    stack = each.desired.stack
    for offer in approved_offers(proposal, each):
        with suppress(SkyiacError):
            moved = compile_for(proposal, {stack: offer})
            if uploads_in([moved[stack].plan]) == uploads_in([plan]):
                yield moved
