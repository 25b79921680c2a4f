"""Works out what `up` would do, with the engine's own preview, and changes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from skyiac.compiler.diagnostics import Diagnostic, InvalidInputError, listed
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.plan import VolumePlan
from skyiac.components.targets import resources_for
from skyiac.deploy.changes import Orphan, Preview
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.draft import Request, draft, keep_workdir, uploads_of
from skyiac.deploy.preview.engine_preview import StackProposal, preview_all
from skyiac.deploy.preview.groups import former_members, plan_groups
from skyiac.deploy.preview.limits import demand_for, totals_to_show
from skyiac.deploy.preview.orphans import describe_orphan, find_orphans, is_anothers
from skyiac.deploy.preview.overwrites import with_overwrites
from skyiac.deploy.preview.removal import Removal, plan_removals
from skyiac.deploy.preview.renames import renamed_back
from skyiac.deploy.preview.resume import find_inactive, where_to_resume
from skyiac.deploy.preview.service_removal import lock_with_replicas
from skyiac.deploy.preview.sources import (
    Source,
    Sources,
    compile_sources,
    diagnostics_of,
    load_sources,
    stored_plans,
)
from skyiac.deploy.preview.storage import look_up, with_storage
from skyiac.errors import SkyiacError
from skyiac.lifecycle.limits import Demand, LimitTotal
from skyiac.loader.targets import require_account
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.locks import Locks
from skyiac.state.ownership import principal_for
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.volumes import refuse_if_in_use, refuse_taken_names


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
    """Clusters that are stopped or removed, and stay so."""
    limits: tuple[LimitTotal, ...] = ()
    plan_id: str | None = None
    """The id of the saved plan, if it is one."""

    @property
    def preview(self) -> Preview:
        caps = {
            each.stack: each.loaded.config.policy.max_hourly_cost
            for each in self.sources.files
            if not each.is_implied and each.loaded.tasks
        }
        stacks = [replace(each.preview, max_hourly=caps.get(each.desired.stack)) for each in self.stacks]
        stacks += [each.preview for each in self.removals]
        return Preview(tuple(stacks), self.orphans, self.diagnostics, self.limits)

    @property
    def demand(self) -> Demand:
        return demand_for(self.store, self.sources, self.stacks, self.removals)

    def with_limits(self) -> "Proposal":
        """Returns the proposal with the totals for its preview. With a limit set, that reads the whole backend."""
        return replace(self, limits=totals_to_show(self.store, self.sources, self.demand))


@contextmanager
def propose(
    request: Request, context: OperationContext, *, to_apply: bool, sources: Sources | None = None
) -> Iterator[Proposal]:
    """Yields what `up` would do. With `to_apply`, the stacks are locked for as long as the proposal is open.

    `sources` is for a task that has no file.
    """
    sources = sources or load_sources(request.path, request.cluster, request.overrides, context.directory, "up")
    if request.prune and not sources.is_directory:
        raise SkyiacError("usage", "--prune needs a directory", "`skyiac down NAME` deletes one cluster")
    if request.only_volumes and (task := next((each for each in sources.files if not each.loaded.volume), None)):
        raise SkyiacError("not-a-volume", f"{task.file} is a task, not a volume", "a volume file has `name` and `type`")
    store = Store(sources.backend, context)
    with ExitStack() as held:
        yield _propose(request, sources, store, Locks(store, held if to_apply else None)).with_limits()


def _propose(request: Request, sources: Sources, store: Store, locks: Locks) -> Proposal:
    context, path = store.context, store.context.directory / sources.path
    principal = principal_for(
        sources.project,
        store.backend,
        path if sources.is_directory else path.parent,
        is_directory=sources.is_directory,
        actor=context.actor,
    )
    files = frozenset((context.directory / source.file).resolve() for source in sources.files)
    principal = replace(principal, files=files, is_by_hand=locks.are_held)
    states = {source.stack: _state_of(source, locks) for source in sources.files}
    states |= {stack: locks.read(now) for stack, now in renamed_back(store, principal, sources, states).items()}
    inactive = find_inactive(store, states)
    before = {
        stack: where_to_resume(plan, inactive.get(stack), rerun=request.rerun)
        for stack, plan in stored_plans(states).items()
    }
    compiled = compile_sources(sources, context.directory, before, store.read, replan=request.replan)
    require_accounts(sources, compiled)
    if found := look_up(store, compiled, states):
        compiled = compile_sources(sources, context.directory, before | found, store.read, replan=request.replan)
    sources = with_storage(sources, compiled)
    states |= {source.stack: locks.read(source.stack) for source in sources.files if source.is_implied}
    plans = (each.plan for stack, each in compiled.items() if not states[stack].record)
    new_volumes = [plan for plan in plans if isinstance(plan, VolumePlan)]
    refuse_taken_names(store, new_volumes)
    for volume in new_volumes if request.adopt else ():
        resources_for(volume.placement.cloud).check_import(volume)

    asked = {source.stack: compiled[source.stack].plan for source in sources.files}
    if sources.is_directory and not request.rerun:
        asked = {each.stack: keep_workdir(each, asked[each.stack], before.get(each.stack)) for each in sources.files}
    groups = plan_groups(store, request, sources, states, asked)

    desired_stacks, left_alone = [], []
    for source in sources.files:
        own_request, cluster = groups.request_for(source.stack, request), inactive.get(source.stack)
        plan = compiled[source.stack].plan if own_request.rerun else asked[source.stack]
        if (
            cluster
            and not own_request.rerun
            and (source.stack in groups.left_alone or cluster.is_left_alone(plan, in_directory=sources.is_directory))
        ):
            state, preview = cluster.state, cluster.empty_preview(source.file)
            desired = DesiredStack(source.stack, state.id, state.required_record, plan)
            left_alone.append(StackProposal(desired, compiled[source.stack], state, preview, (), None, {}))
            continue
        desired = draft(own_request, source, plan, states[source.stack], principal, store)
        fallbacks = [each.to_json() for each in compiled[source.stack].fallbacks()]
        uploads = uploads_of(compiled[source.stack].plan)
        record = replace(desired.record, fallbacks=fallbacks, group_label=groups.labels.get(source.stack))
        desired = replace(desired, record=record, previewed=uploads)
        desired = replace(desired, resumes_pipeline=not sources.is_directory, retries_setup=not sources.is_directory)
        desired_stacks.append(cluster.resumed(desired) if cluster else desired)
    previewed = preview_all(
        store, desired_stacks, states, compiled, locks, skip_unchanged=sources.is_directory and not request.compares_all
    )
    stacks = with_overwrites(store, previewed)
    stacks += left_alone
    desired_stacks = [each.desired for each in stacks]

    former = {state.id: state for state in former_members(store, request, sources, principal, locks)}
    orphans = find_orphans(store, principal, sources, desired_stacks) if sources.is_directory else []
    orphans = [orphan for orphan in orphans if orphan.id not in former]
    kept = {orphan.id for orphan in orphans if is_anothers(orphan, principal)}
    pruned = [orphan for orphan in orphans if orphan.id not in kept] if request.prune else []
    removals = plan_removals(store, lock_with_replicas(store, locks, pruned), sources.path) if pruned else []
    removals += plan_removals(store, list(former.values()), reason="its job group has no such task any more")
    refuse_to_delete_volumes_in_use(store, stacks, removals)
    new = [each.desired for each in stacks if not each.state.record]
    described = tuple(
        describe_orphan(store, each, new, is_kept=each.id in kept)
        for each in orphans
        if each.id in kept or not request.prune
    )
    diagnostics = (*diagnostics_of(sources, compiled), *_warn_of_other_backends(store, sources, new))
    proposal = Proposal(store, sources, tuple(stacks), locks, tuple(removals), described, diagnostics)
    return replace(proposal, left_alone=frozenset(each.desired.stack for each in left_alone))


def require_accounts(sources: Sources, compiled: Mapping[StackId, Compiled[Any]]) -> None:
    """Raises if a cloud has no credentials. Its plugin would look for a metadata server, and be slow to give up."""
    for source in sources.files:
        require_account(compiled[source.stack].plan.placement.cloud, source.loaded.config)


def _warn_of_other_backends(store: Store, sources: Sources, new: Sequence[DesiredStack]) -> Iterator[Diagnostic]:
    """An edit of `state.backend` makes every stack look new, while the old ones bill on."""
    for backend in (each for each in Backend.used_here() if each.url != store.backend.url) if new else ():
        states = (Store(backend, store.context).last_seen(each.stack) for each in new)
        own = [
            state.id.name
            for state, each in zip(states, new, strict=True)
            if state.record and state.record.owner == each.record.owner
        ]
        if own:
            message = f"another backend, {backend}, has {listed(own, 'and')} already, which would be made again"
            hint = "to change the backend, set it back and run `skyiac state move URL`"
            yield Diagnostic(
                "warning", "backend-changed", message, sources.files[0].loaded.config.span("state", "backend"), hint
            )


def _state_of(source: Source, locks: Locks) -> StackState:
    state = locks.read(source.stack)
    if not source.renamed_from or not (earlier := locks.read(source.renamed_from)).exists:
        return state
    if state.exists:
        message = f"{earlier.id} cannot take the name {state.id.name}, which another has already"
        hint = "choose another name, or remove `renamed_from` to keep both"
        raise InvalidInputError.at(source.model.span("renamed_from"), "duplicate-name", message, hint)
    return earlier


def refuse_to_delete_volumes_in_use(store: Store, stacks: Sequence[StackProposal], removals: Sequence[Removal]) -> None:
    to_delete = [removal.state for removal in removals] + [
        each.state for each in stacks if any(change.op in ("replace", "delete") for change in each.preview.changes)
    ]
    if volumes := [state for state in to_delete if state.id.kind is Kind.VOLUME]:
        clusters = {state.id: state.summary for state in store.read_all(Kind.CLUSTER) if state.record}
        for removal in removals:
            clusters.pop(removal.state.id, None)
        clusters |= {each.state.id: each.desired.record.summary for each in stacks if each.state.is_cluster}
        for volume in volumes:
            # A cluster whose nodes are all new can mount what replaces the volume, which leaves it to the guard.
            is_replaced = any(each.state is volume for each in stacks)
            users = clusters.keys() - {each.state.id for each in stacks if is_replaced and _gets_new_nodes(each)}
            refuse_if_in_use(volume, [clusters[user] for user in users])


def _gets_new_nodes(each: StackProposal) -> bool:
    if not each.state.cloud:
        return True
    target, remade = resources_for(each.state.cloud), {one.name for one in each.preview.changes if one.op != "update"}
    nodes = {one.name for one in each.state.resources if target.is_node(one.type, one.inputs)}
    return target.detaches_storage_to_replace_it and nodes <= remade
