"""Works out what `up` would do, with the engine's own preview, and changes nothing."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from skyiac.compiler.diagnostics import Diagnostic, InvalidInputError
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.plan import VolumePlan
from skyiac.deploy.backend import Kind, StackId
from skyiac.deploy.caller import Caller
from skyiac.deploy.changes import Change, Orphan, Preview, StackPreview
from skyiac.deploy.drafting import Request, draft, keep_workdir
from skyiac.deploy.engine.failures import explained_by
from skyiac.deploy.explanation import Explanation
from skyiac.deploy.locks import Locks
from skyiac.deploy.orphans import describe_orphan, find_orphans
from skyiac.deploy.ownership import claim_for
from skyiac.deploy.resuming import Rest, find_rests, where_to_resume
from skyiac.deploy.rollout import Handles, Rollout
from skyiac.deploy.sources import Source, Sources, compile_sources, diagnostics_of, load_sources, stored_plans
from skyiac.deploy.state import StackState
from skyiac.deploy.storage import look_up, with_storage
from skyiac.deploy.store import Store
from skyiac.deploy.survey import Survey
from skyiac.deploy.teardown import Removal, plan_removals
from skyiac.deploy.volumes import handles_of, refuse_if_in_use, refuse_taken_names, require_ready
from skyiac.errors import SkyiacError
from skyiac.loader.targets import require_account

_BY_WATCH = ("since", "voids", "outcome", "attempts", "tried_at")


@dataclass(frozen=True)
class StackProposal:
    rollout: Rollout
    compiled: Compiled[Any]
    state: StackState
    """As it was previewed."""
    preview: StackPreview
    at_risk: tuple[Change, ...]
    """The changes that lose data once a job has run, which may happen after the preview."""
    engine_plan: Mapping[str, Any] | None = field(repr=False)
    """None if there is nothing to apply."""
    encryption: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class Proposal:
    store: Store
    sources: Sources
    stacks: tuple[StackProposal, ...]
    locks: Locks
    removals: tuple[Removal, ...] = ()
    orphans: tuple[Orphan, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    is_saved: bool = False
    left_alone: frozenset[StackId] = frozenset()
    """Clusters that are at rest, and stay so."""

    @property
    def preview(self) -> Preview:
        stacks = [each.preview for each in self.stacks] + [each.preview for each in self.removals]
        return Preview(tuple(stacks), self.orphans, self.diagnostics)


@contextmanager
def propose(request: Request, caller: Caller, *, to_apply: bool) -> Iterator[Proposal]:
    """With `to_apply`, the stacks are locked for as long as the proposal is open."""
    sources = load_sources(request.path, request.cluster, request.overrides, caller.directory, "up")
    if request.prune and not sources.is_directory:
        raise SkyiacError("usage", "--prune needs a directory", "`skyiac down NAME` deletes one cluster")
    if request.only_volumes and (task := next((each for each in sources.files if not each.loaded.volume), None)):
        raise SkyiacError("not-a-volume", f"{task.file} is a task, not a volume", "a volume file has `name` and `type`")
    store = Store(sources.backend, caller)
    with ExitStack() as held:
        yield _propose(request, sources, store, Locks(store, held if to_apply else None))


def _propose(request: Request, sources: Sources, store: Store, locks: Locks) -> Proposal:
    caller, path = store.caller, store.caller.directory / sources.path
    claim = claim_for(
        sources.project, store.backend, path if sources.is_directory else path.parent, is_directory=sources.is_directory
    )
    states = {source.stack: _state_of(source, locks) for source in sources.files}
    rests = find_rests(store, states)
    before = {
        stack: where_to_resume(plan, rests.get(stack), rerun=request.rerun)
        for stack, plan in stored_plans(states).items()
    }
    compiled = compile_sources(sources, caller.directory, before, store.read, replan=request.replan)
    require_accounts(sources, compiled)
    if found := look_up(store, compiled, states):
        compiled = compile_sources(sources, caller.directory, before | found, store.read, replan=request.replan)
    sources = with_storage(sources, compiled)
    states |= {source.stack: locks.read(source.stack) for source in sources.files if source.is_implied}
    plans = (each.plan for stack, each in compiled.items() if not states[stack].record)
    refuse_taken_names(store, [plan for plan in plans if isinstance(plan, VolumePlan)])

    rollouts, left_alone = [], []
    for source in sources.files:
        plan = compiled[source.stack].plan
        if sources.is_directory and not request.rerun:
            plan = keep_workdir(source, plan, before.get(source.stack))
        rest = rests.get(source.stack)
        if rest and not request.rerun and rest.is_left_alone(plan, in_directory=sources.is_directory):
            rollout = Rollout(source.stack, rest.state.id, rest.record, plan)
            preview = rest.preview_of_nothing(source.file)
            left_alone.append(StackProposal(rollout, compiled[source.stack], rest.state, preview, (), None, {}))
            continue
        rollout = draft(request, source, plan, states[source.stack], claim, store)
        fallbacks = [each.to_json() for each in compiled[source.stack].fallbacks()]
        rollout = replace(rollout, record=replace(rollout.record, fallbacks=fallbacks))
        rollouts.append(rest.goes_on(rollout) if rest else rollout)
    previewed = preview_all(store, rollouts, states, compiled, locks)
    stacks = [_brought_back(each, rests.get(each.rollout.stack)) for each in previewed] + left_alone
    rollouts = [each.rollout for each in stacks]

    orphans = find_orphans(store, claim, sources, rollouts) if sources.is_directory else []
    removals = (
        plan_removals(store, [locks.read(orphan.id) for orphan in orphans], sources.path) if request.prune else []
    )
    refuse_to_pull_volumes_away(store, stacks, removals)
    new = [each.rollout for each in stacks if not each.state.record]
    described = tuple(describe_orphan(orphan, new) for orphan in orphans if not request.prune)
    proposal = Proposal(store, sources, tuple(stacks), locks, tuple(removals), described, diagnostics_of(compiled))
    return replace(proposal, left_alone=frozenset(each.rollout.stack for each in left_alone))


def _brought_back(each: StackProposal, rest: Rest | None) -> StackProposal:
    if rest is None:
        return each
    return replace(each, preview=rest.explained(each.preview), at_risk=() if rest.is_removed else each.at_risk)


def require_accounts(sources: Sources, compiled: Mapping[StackId, Compiled[Any]]) -> None:
    """Without credentials a cloud's plugin would look for a metadata server, and take long to give up."""
    for source in sources.files:
        require_account(compiled[source.stack].plan.placement.cloud, source.loaded.config)


def preview_all(
    store: Store,
    rollouts: Sequence[Rollout],
    states: Mapping[StackId, StackState],
    compiled: Mapping[StackId, Compiled[Any]],
    locks: Mapping[StackId, int],
) -> list[StackProposal]:
    """Volumes first: where a cluster finds one is unknown if it is yet to be made."""

    def preview_kind(kind: Kind, handles: Handles) -> list[StackProposal]:
        return store.caller.in_parallel(
            lambda rollout: _preview(store, rollout, states[rollout.stack], compiled[rollout.stack], handles, locks),
            [rollout for rollout in rollouts if rollout.stack.kind is kind],
        )

    volumes = preview_kind(Kind.VOLUME, {})
    outside = {stack for rollout in rollouts for stack in rollout.mounted} - states.keys()
    handles = handles_of(
        [*(require_ready(store.read(stack)) for stack in outside), *(volume.state for volume in volumes)]
    )
    for volume in volumes:
        if not volume.state.is_complete or any(change.op in ("create", "replace") for change in volume.preview.changes):
            handles[volume.rollout.plan.physical_name] = None
    return volumes + preview_kind(Kind.CLUSTER, handles)


def _state_of(source: Source, locks: Locks) -> StackState:
    state = locks.read(source.stack)
    if not source.renamed_from or not (earlier := locks.read(source.renamed_from)).exists:
        return state
    if state.exists:
        message = f"{earlier.id} cannot take the name {state.id.name}, which another has already"
        hint = f"delete {state.id} first, or remove `renamed_from` to keep both"
        raise InvalidInputError.at(source.model.span("renamed_from"), "duplicate-name", message, hint)
    return earlier


def _preview(
    store: Store,
    rollout: Rollout,
    state: StackState,
    compiled: Compiled[Any],
    handles: Handles,
    locks: Mapping[StackId, int],
) -> StackProposal:
    survey = Survey()
    with store.workspace(state.id, locks.get(state.id)) as workspace, explained_by(rollout.plan.placement.cloud):
        workspace.secrets = rollout.secrets.values()
        if state.resources:
            workspace.encryption = state.encryption
        else:
            workspace.use_scratch_stack()
        saved = workspace.directory / "plan.json"
        arguments = ("preview", "--stack", state.id.name, "--refresh", "--save-plan", str(saved))
        workspace.run(*arguments, *rollout.targets, program=rollout.program(handles), listener=survey)
        engine_plan, encryption = json.loads(saved.read_bytes()), workspace.encryption

    explanation = Explanation(rollout, state, survey, compiled.origins)
    held_back = "its workdir changed, which alone submits nothing here; `job.watch_workdir: true` would"
    preview = explanation.preview([held_back] if rollout.plan != compiled.plan else [])
    has_work = preview.changes or not state.is_complete or _record_differs(rollout, state)
    return StackProposal(
        rollout, compiled, state, preview, explanation.at_risk(), engine_plan if has_work else None, encryption
    )


def _record_differs(rollout: Rollout, state: StackState) -> bool:
    """The same file under another path, or the same plan from other flags, is no reason to write the state."""
    stored = state.record
    ignored = ("run", "file", "flags", "reruns", *(() if rollout.record.attempts else _BY_WATCH))
    return stored is None or replace(rollout.record, **{name: getattr(stored, name) for name in ignored}) != stored


def refuse_to_pull_volumes_away(store: Store, stacks: Sequence[StackProposal], removals: Sequence[Removal]) -> None:
    doomed = [removal.state for removal in removals] + [
        each.state for each in stacks if any(change.op in ("replace", "delete") for change in each.preview.changes)
    ]
    if volumes := [state for state in doomed if state.id.kind is Kind.VOLUME]:
        clusters = {state.id: state.plan for state in store.read_all(Kind.CLUSTER)}
        for removal in removals:
            clusters.pop(removal.state.id, None)
        clusters |= {each.state.id: each.rollout.record.plan for each in stacks if each.state.id.kind is Kind.CLUSTER}
        for volume in volumes:
            # A cluster that is yet to be made can mount what replaces the volume, which leaves it to the guard.
            is_replaced = any(each.state is volume for each in stacks)
            users = clusters.keys() - {each.state.id for each in stacks if is_replaced and not each.state.record}
            refuse_if_in_use(volume, [clusters[user] for user in users])
