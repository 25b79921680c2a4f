"""The stacks of a directory whose files are gone."""

from collections.abc import Sequence, Set
from pathlib import Path, PurePath

from skyiac.compiler.environments import unqualify
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.deploy.changes import Orphan, total
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.sources import Sources
from skyiac.state.backend import Kind
from skyiac.state.ownership import Principal
from skyiac.state.replicas import replicas_of
from skyiac.state.state import StackState
from skyiac.state.store import Store


def find_orphans(
    store: Store, principal: Principal, sources: Sources, desired_stacks: Sequence[DesiredStack]
) -> list[StackState]:
    described = {stack for desired in desired_stacks for stack in (desired.stack, desired.stored_as)}
    folder = principal.folder_of(store.context.directory / sources.path)
    listed = {(store.context.directory / source.file).resolve() for source in sources.files}
    listed |= {Path(base) for source in sources.files for base in source.loaded.bases}
    return [
        state
        for kind in Kind
        for state in store.read_all(kind)
        if state.id not in described
        and came_from(state, principal, folder)
        and state.required_record.environment == sources.environment
        and not _is_excluded(state, principal, listed)
    ]


def describe_orphan(store: Store, state: StackState, new: Sequence[DesiredStack]) -> Orphan:
    file = state.required_record.file
    hint = "--prune deletes it"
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
    if state.record is None:
        return False
    file = (principal.root / state.record.folder / PurePath(state.record.file).name).resolve()
    return file.exists() and file not in listed


def _without_names(plan: Plan | VolumePlan | None) -> object:
    """Returns the parts of a plan that a rename leaves the same."""
    scripts = [(job.setup, job.run) for job in plan.jobs] if isinstance(plan, Plan) else []
    return plan and (plan.placement, plan.choices, scripts)
