"""Turns a saved plan back into a proposal, or refuses it and names what differs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.environments import DEFAULT
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.plan import Plan
from skyiac.compiler.service_secrets import TOKEN
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.draft import resolve_secrets
from skyiac.deploy.preview.engine_preview import StackProposal, preview_all
from skyiac.deploy.preview.proposal import Proposal, refuse_to_delete_volumes_in_use, require_accounts
from skyiac.deploy.preview.removal import Removal, plan_removals
from skyiac.deploy.preview.service_draft import as_service
from skyiac.deploy.preview.service_removal import lock_with_replicas
from skyiac.deploy.preview.sources import Source, Sources, compile_sources, diagnostics_of, load_file
from skyiac.deploy.preview.storage import with_storage
from skyiac.deploy.saved_plans.receipts import has_receipt, write_receipt
from skyiac.deploy.saved_plans.save import backend_name
from skyiac.deploy.saved_plans.saved_plan import Keys, PlanFile, SavedPlan, SavedStack, read_plan
from skyiac.deploy.saved_plans.signing import keys_of
from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config
from skyiac.loader.directory import list_files
from skyiac.loader.env_files import given_secrets
from skyiac.loader.project import Project, project_of
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.locks import Locks
from skyiac.state.state import StackState
from skyiac.state.store import Store


class _Progress(Enum):
    UNTOUCHED = auto()
    BEGUN = auto()
    DONE = auto()


@contextmanager
def reopen(name: str, given: Overrides, context: OperationContext) -> Iterator[Proposal]:
    """Yields a saved plan's proposal, with the secrets in `given`. It counts as applied if the block succeeds."""
    file = read_plan(context.directory / name, name)
    if given.environment not in (None, saved_for := file.plan.overrides.environment or DEFAULT):
        raise _stale(file, [f"it is for the environment {saved_for}, not {given.environment}"])
    project = _project_of(file.plan, context.directory)
    store = Store(Backend.of(project), context)
    if (backend := backend_name(store.backend, context.directory)) != file.plan.backend:
        meant, found = (url or "the private backend" for url in (file.plan.backend, backend))
        raise _stale(file, [f"it is for {meant}, and the config here selects {found}"])
    keys = keys_of(store, file)
    file.check_signature(keys)

    with ExitStack() as held:
        if has_receipt(store, file.plan.id):
            raise _already_applied(file)
        secrets = given_secrets(given, context.directory, Diagnostics())  # The preview has shown any warning.
        yield _reopen(file, secrets, project, store, keys, Locks(store, held)).with_limits()
        write_receipt(store, file.plan.id)


def _reopen(
    file: PlanFile, given: Mapping[str, str | None], project: Project, store: Store, keys: Keys, locks: Locks
) -> Proposal:
    plan, directory = file.plan, store.context.directory
    saved = _affected(plan)
    states = {stack: _state_of(stack, each, locks) for stack, each in saved.items()}
    progress, to_delete = _check_states(file, saved, states, locks)
    if plan.has_work and not to_delete and all(found is _Progress.DONE for found in progress.values()):
        write_receipt(store, plan.id)  # The run that applied it was cut off before this.
        raise _already_applied(file)

    sources = _reload_all(file, saved, project, given, keys, directory)
    compiled = compile_sources(sources, directory, {stack: each.plan for stack, each in saved.items()}, store.read)
    saved = {stack: each for stack, each in saved.items() if stack in compiled or each.engine_plan}
    if others := sorted(compiled.keys() ^ saved.keys()):
        raise _stale(file, [f"{stack} was made or deleted since" for stack in others])
    require_accounts(sources, compiled)
    sources = with_storage(sources, compiled)
    desired_stacks = {
        each.stack: replace(
            _desired(each, saved[each.stack], states[each.stack], store),
            resumes_pipeline=not sources.is_directory,
            retries_setup=not sources.is_directory,
        )
        for each in sources.files
    }
    if differences := [
        text
        for stack, each in saved.items()
        for text in _differences(each, compiled[stack], desired_stacks[stack], keys)
    ]:
        raise _stale(file, differences)

    stacks = {
        stack: _as_saved(each, desired_stacks[stack], states[stack], compiled[stack], progress[stack])
        for stack, each in saved.items()
    }
    begun = [desired_stacks[stack] for stack in saved if progress[stack] is _Progress.BEGUN]
    if begun:
        volumes = [
            desired_stacks[stack]
            for stack in saved
            if stack.kind is Kind.VOLUME and progress[stack] is not _Progress.BEGUN
        ]
        for rest in preview_all(store, [*volumes, *begun], states, compiled, locks):
            if progress[rest.desired.stack] is _Progress.BEGUN:
                stacks[rest.desired.stack] = _check_remaining(file, rest, saved[rest.desired.stack])
    removals: list[Removal] = plan_removals(store, lock_with_replicas(store, locks, to_delete), plan.path)
    refuse_to_delete_volumes_in_use(store, list(stacks.values()), removals)
    return Proposal(
        store,
        sources,
        tuple(stacks.values()),
        locks,
        tuple(removals),
        plan.orphans,
        diagnostics_of(sources, compiled),
        is_saved=True,
        plan_id=plan.id,
        left_alone=frozenset(stack for stack, each in saved.items() if each.is_left_alone),
    )


def _affected(plan: SavedPlan) -> dict[StackId, SavedStack]:
    """Returns the stacks that can make the plan stale: those it changes, or all if it changes nothing."""
    files = {each.record.file for each in plan.stacks if each.engine_plan}
    kept = (each for each in plan.stacks if each.record.file in files or each.is_implied or not plan.has_work)
    return {StackId(Kind(each.plan.kind), each.plan.name): each for each in kept}


def _reload_all(
    file: PlanFile,
    saved: Mapping[StackId, SavedStack],
    project: Project,
    given: Mapping[str, str | None],
    keys: Keys,
    directory: Path,
) -> Sources:
    plan, sources, differences = file.plan, [], []
    for each in (each for each in saved.values() if not each.is_implied):
        if not (directory / each.record.file).exists():
            raise _stale(file, [f"{each.record.file} was removed"])
        sources.append(_reload(each, plan.overrides, given, directory))
        if keys.of_text(sources[-1].text) != each.file_digest:
            differences.append(
                f"{each.record.file}{' or a file that it extends' * bool(sources[-1].loaded.bases)} changed"
            )
    if plan.removals and (directory / plan.path).is_dir():
        known = {each.record.file for each in plan.stacks}
        config = load_config(
            directory / plan.path, plan.overrides.config, cwd=directory, environment=plan.overrides.environment
        )
        added = (name for name in list_files(plan.path, config, cwd=directory) if name not in known)
        differences += [f"{name} was added, and may name what the plan prunes" for name in added]
    if differences:
        raise _stale(file, differences)
    return Sources(plan.path, (directory / plan.path).is_dir(), project, tuple(sources))


def _project_of(plan: SavedPlan, directory: Path) -> Project:
    path = directory / plan.path
    if not path.exists():
        hint = "run this from the directory, in your checkout, in which the plan was saved"
        raise SkyiacError("stale-plan", f"the plan is for {plan.path}, which is not here", hint)
    config = load_config(path if path.is_dir() else path.parent, plan.overrides.config, cwd=directory)
    return project_of(config, directory)


def _state_of(stack: StackId, saved: SavedStack, locks: Locks) -> StackState:
    state = locks.read(stack)
    return state if state.exists else locks.read(StackId(stack.kind, saved.stored_as))


def _check_states(
    file: PlanFile, saved: Mapping[StackId, SavedStack], states: Mapping[StackId, StackState], locks: Locks
) -> tuple[dict[StackId, _Progress], list[StackState]]:
    """Returns each stack's progress, and the stacks that are still to be deleted."""
    plan, changed = file.plan, []
    progress = {}
    for stack, each in saved.items():
        state = states[stack]
        if plan.has_work and not each.engine_plan:
            progress[stack] = _Progress.DONE
        elif (found := _progress_of(stack, state, each)) is not None:
            progress[stack] = found
        else:
            changed.append(state)
    to_delete = []
    for removal in plan.removals:
        state = locks.read(StackId(Kind(removal.preview.kind), removal.preview.name))
        if state.record and state.record.run != removal.run:
            changed.append(state)
        elif state.exists:
            to_delete.append(state)
    if changed:
        raise _stale(file, [_describe_change(state) for state in changed])
    return progress, to_delete


def _progress_of(stack: StackId, state: StackState, saved: SavedStack) -> _Progress | None:
    if state.record and state.record.run == saved.record.run:
        return _Progress.DONE if state.is_complete and state.id == stack else _Progress.BEGUN
    return _Progress.UNTOUCHED if state.fingerprint == saved.fingerprint else None


def _describe_change(state: StackState) -> str:
    if not state.exists:
        return f"the state of {state.id} changed: it was deleted"
    return f"the state of {state.id} changed" + (f" (last applied by {state.made_by})" if state.made_by else "")


def _reload(saved: SavedStack, overrides: Overrides, given: Mapping[str, str | None], directory: Path) -> Source:
    """Loads a saved stack's file again, under the current config and policy."""
    values = {name: given.get(name) for name in (saved.plan.all_secrets if isinstance(saved.plan, Plan) else ())}
    if TOKEN in saved.secret_digests and TOKEN in given:
        values[TOKEN] = given[TOKEN]
    group = saved.plan.group if isinstance(saved.plan, Plan) else None
    cluster = (group or saved.plan).name if saved.record.up_flags.cluster else None
    found = load_file(saved.record.file, cluster, replace(overrides, secrets=values), directory, "up")
    return next((each for each in found if each.stack.name == saved.plan.name), found[0])


def _desired(source: Source, saved: SavedStack, state: StackState, store: Store) -> DesiredStack:
    desired = DesiredStack(
        stack=source.stack,
        stored_as=state.id,
        record=replace(saved.record, plan=saved.plan.to_json()),
        plan=saved.plan,
        mounted=tuple(source.mounted),
        secrets=resolve_secrets(source, saved.plan, state, store) if saved.secret_digests else {},
        yaml=source.loaded.shown_text,
        reruns=saved.reruns,
        replace_job=saved.replace_job,
        no_setup=saved.no_setup,
        previewed=saved.uploads,
    )
    return as_service(desired, source, state, store, rerun=False)


def _differences(saved: SavedStack, compiled: Compiled[Any], desired: DesiredStack, keys: Keys) -> Iterator[str]:
    now = compiled.plan
    if isinstance(now, Plan):
        yield from (f"the files in {each.source} changed" for each in now.uploads if each not in saved.uploads)
    before, after = saved.plan.to_json(), now.to_json()
    if parts := [key for key in after if key not in ("uploads", "runners_up") and before[key] != after[key]]:
        yield f"the config, policy or env files here give {saved.record.file} other {', '.join(parts)}"
    digests = {name: keys.of_secret(name, value) for name, value in desired.secrets.items()}
    for name in sorted(digests.keys() | saved.secret_digests.keys()):
        if digests.get(name) != saved.secret_digests.get(name):
            yield f"the secret {name} has another value"


def _as_saved(
    saved: SavedStack, desired: DesiredStack, state: StackState, compiled: Compiled[Any], progress: _Progress
) -> StackProposal:
    if progress is _Progress.DONE:
        return StackProposal(desired, compiled, state, replace(saved.preview, changes=(), notes=()), (), None, {})
    return StackProposal(desired, compiled, state, saved.preview, saved.at_risk, saved.engine_plan, saved.encryption)


def _check_remaining(file: PlanFile, rest: StackProposal, saved: SavedStack) -> StackProposal:
    """Returns the remaining work of a partly applied stack. Raises if that goes beyond the saved plan."""
    finishing = {"create": {"create", "update"}, "replace": {"create", "update", "replace", "delete"}}
    approved = {(change.type, change.name): finishing.get(change.op, {change.op}) for change in saved.preview.changes}
    if unapproved := [
        change for change in rest.preview.changes if change.op not in approved.get((change.type, change.name), ())
    ]:
        raise _stale(file, [f"to finish it would also {change.op} {change.name}" for change in unapproved])
    return rest


def _stale(file: PlanFile, differences: Sequence[str]) -> SkyiacError:
    message = f"{file.name} is stale: {'; '.join(differences)}"
    return SkyiacError("stale-plan", message, "save a new plan with `skyiac preview --save-plan`, and review that")


def _already_applied(file: PlanFile) -> SkyiacError:
    return SkyiacError(
        "plan-applied", f"{file.name} was already applied", "a new preview shows what, if anything, is left"
    )
