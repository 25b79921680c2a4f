"""The stacks of a directory whose files are gone."""

from collections.abc import Sequence, Set
from pathlib import Path, PurePath

from skyiac.compiler.environments import unqualify
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.deploy.changes import Orphan, total
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.sources import Sources
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind
from skyiac.state.git import query_git
from skyiac.state.ownership import TEAM, Principal
from skyiac.state.replicas import replicas_of
from skyiac.state.state import StackState
from skyiac.state.store import Store


def find_orphans(
    store: Store, principal: Principal, sources: Sources, desired_stacks: Sequence[DesiredStack]
) -> list[StackState]:
    described = {stack for desired in desired_stacks for stack in (desired.stack, desired.stored_as)}
    folder = principal.folder_of(store.context.directory / sources.path)
    listed = {(store.context.directory / source.file).resolve() for source in sources.files}
    listed |= {(store.context.directory / file).resolve() for file in sources.left_out}
    unnamed = [
        state
        for kind in Kind
        for state in store.read_all(kind)
        if state.id not in described
        and came_from(state, principal, folder)
        and state.required_record.environment == sources.environment
    ]
    bases = {Path(base) for source in sources.files for base in source.loaded.bases} - listed
    if base := next((state for state in unnamed if file_of(state, principal) in bases), None):
        message = f"{base.required_record.file} has no `name`, so now that it is extended it no longer gives {base.id}"
        raise SkyiacError("no-name", message, f"write `name: {unqualify(base.id.name, sources.environment)}` in it")
    return [state for state in unnamed if not _is_excluded(state, principal, listed)]


def is_anothers(state: StackState, principal: Principal) -> bool:
    """Whether CI must not prune it: somebody made it by hand, from a file that this branch never had."""
    if not principal.actor.is_ci or state.required_record.creator in (None, TEAM):
        return False
    return not query_git(principal.root, "log", "-1", "--format=%H", "--", str(file_of(state, principal)))


def file_of(state: StackState, principal: Principal) -> Path:
    """Returns where the stack's file is, or was, in this checkout."""
    return (principal.root / state.required_record.folder / PurePath(state.required_record.file).name).resolve()


def describe_orphan(store: Store, state: StackState, new: Sequence[DesiredStack], *, is_kept: bool) -> Orphan:
    file = state.required_record.file
    hint = f"{state.made_by} made it by hand, so it is not pruned" if is_kept else "--prune deletes it"
    matches = (
        each for each in new if each.record.file == file or _without_names(each.plan) == _without_names(state.plan)
    )
    if renamed := next((each for each in matches if each.stack.kind is state.id.kind), None):
        rename = f"add `renamed_from: {unqualify(state.id.name, renamed.record.environment)}` to {renamed.record.file}"
        hint = f"if {renamed.stack.name} is its new name, {rename}; else {hint}"
    stacks = [state, *replicas_of(store, state).values()] if state.is_front else [state]
    return Orphan(state.id.name, state.id.kind.value, file, total(each.summary.hourly for each in stacks), hint)


def came_from(state: StackState, principal: Principal, folder: str) -> bool:
    record = state.record
    if record is None or record.owner != principal.owner or record.summary.replica:
        return False
    if record.up_flags.cluster or record.up_flags.name:
        return False  # Somebody's own copy of a task, which no file ever named.
    return record.owner.kind == "directory" or PurePath(record.folder).is_relative_to(folder)  # A project has many.


def _is_excluded(state: StackState, principal: Principal, listed: Set[Path]) -> bool:
    """Whether its file is still there, and only left out of the directory's listing."""
    file = file_of(state, principal)
    return file.exists() and file not in listed


def _without_names(plan: Plan | VolumePlan | None) -> object:
    """Returns the parts of a plan that a rename leaves the same."""
    scripts = [(job.setup, job.run) for job in plan.jobs] if isinstance(plan, Plan) else []
    return plan and (plan.placement, plan.choices, scripts)
