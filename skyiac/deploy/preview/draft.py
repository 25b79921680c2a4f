"""From a compiled file and its stack's state to a `DesiredStack`."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from skyiac.compiler.choices import work_choices
from skyiac.compiler.environments import DEFAULT
from skyiac.compiler.hosted import HOSTED_CONTROLLER
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.plan import Plan, Upload, VolumePlan
from skyiac.compiler.stages import but_for_workdirs
from skyiac.deploy.costs.spend import failed_without_resources
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.limits import limits_of
from skyiac.deploy.preview.service_draft import as_service
from skyiac.deploy.preview.sources import Source
from skyiac.errors import SkyiacError
from skyiac.loader.planning import require_secrets
from skyiac.loader.saved_plan_policy import file_requires_saved_plan
from skyiac.state.backend import Kind, StackId
from skyiac.state.name_clashes import is_from_another_file, name_clash, remotes_of
from skyiac.state.ownership import Principal
from skyiac.state.record import Owner, Record
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.up_flags import UpFlags


@dataclass(frozen=True)
class Request:
    """What `preview` and `up` are asked for. Each field is the flag of that name."""

    path: str
    cluster: str | None = None
    overrides: Overrides = field(default_factory=Overrides)
    rerun: bool = False
    replace_job: bool = False
    replan: bool = False
    take_over: bool = False
    prune: bool = False
    no_setup: bool = False
    adopt: bool = False
    """Whether to take over existing storage, as `volumes import` does."""
    only_volumes: bool = False
    compares_all: bool = False
    """Whether a directory's stacks are compared with the world even if nothing has changed here, as `drift` does."""


def draft(
    request: Request, source: Source, plan: Plan | VolumePlan, state: StackState, principal: Principal, store: Store
) -> DesiredStack:
    if source.is_implied and state.record and state.record.plan == plan.to_json():
        # To mount a disk as it is, a task need not own it.
        kept = replace(state.record, run=secrets.token_hex(8))
        if kept.owner == principal.owner:
            kept = replace(kept, requires_saved_plan=_requires_saved_plan(source, state, principal, kept.owner))
        return DesiredStack(source.stack, state.id, kept, plan)
    _refuse_child(source, plan, state, store)
    if state.record and state.record.environment != source.loaded.environment:
        theirs = state.record.environment or DEFAULT
        hint = f"pass `--environment {theirs}`, or choose another name"
        raise SkyiacError("not-yours", f"{state.id} belongs to the environment {theirs}", hint)
    run, file = secrets.token_hex(8), store.context.directory / source.file
    named_in = store.context.directory if request.cluster else None
    is_other = not source.is_implied and is_from_another_file(state, file, principal, named_in=named_in)
    owner = principal.owner_after(state, take_over=request.take_over)
    if is_other and not request.take_over:
        raise name_clash(state)
    record = Record(
        run=run,
        label=state.record.label if state.record else secrets.token_hex(6),
        owner=owner,
        file=source.file,
        folder=principal.folder_of(file.parent),
        flags=_flags(request).to_words(),
        plan=plan.to_json(),
        workspace=source.loaded.config.active_workspace,
        environment=source.loaded.environment,
        voids=state.record.run if state.record and failed_without_resources(state) else None,
        reruns=_reruns(request, plan, state),
        last_up=run,
        remotes=remotes_of(file),
        limits=limits_of(source) if isinstance(plan, Plan) else {},
        creator=principal.creator_after(state, take_over=request.take_over),
        requires_saved_plan=_requires_saved_plan(source, state, principal, owner),
    )
    desired = DesiredStack(
        stack=source.stack,
        stored_as=state.id,
        record=record,
        plan=plan,
        mounted=tuple(source.mounted),
        secrets=resolve_secrets(source, plan, state, store),
        yaml=source.loaded.shown_text,
        reruns=record.reruns,
        replace_job=request.replace_job,
        no_setup=request.no_setup,
        adopt=request.adopt,
        takes_over=is_other,
    )
    return as_service(desired, source, state, store, rerun=request.rerun)


def _requires_saved_plan(source: Source, state: StackState, principal: Principal, owner: Owner) -> bool:
    """Only a saved plan of the stack's owner lifts it. The hosted controller has no file to save a plan of."""
    if (last := state.record) and last.requires_saved_plan and (principal.is_by_hand or owner != last.owner):
        return True
    return file_requires_saved_plan(source.loaded) and source.stack.name != HOSTED_CONTROLLER


def _refuse_child(source: Source, plan: Plan | VolumePlan, state: StackState, store: Store) -> None:
    """Only its parent may shape a replica or a member, or take a name that a replica may need."""
    if not isinstance(plan, Plan):
        return
    name, (start, _, end) = source.stack.name, source.stack.name.rpartition(".")
    if state.is_replica or (end.isdecimal() and start and not state.exists and _is_service(store, start)):
        service = state.parent or start
        hint = f"to update the service, run `up` for {service}; for a cluster of its own, choose another name"
        raise SkyiacError("is-service", f"the name {name} belongs to a replica of the service {service}", hint)
    if state.parent and state.parent != (plan.group and plan.group.name):
        hint = f"run `up` for the group's file, or `skyiac down {state.parent}` first"
        raise SkyiacError("is-group", f"{state.id} is a task of the job group {state.parent}", hint)


def _is_service(store: Store, name: str) -> bool:
    return store.read(StackId(Kind.CLUSTER, name)).is_front


def _reruns(request: Request, plan: Plan | VolumePlan, state: StackState) -> int:
    last = state.record
    finishes_a_rerun = last and last.run == last.last_up and last.up_flags.rerun and not state.is_complete
    # Should the scripts come back as they were, the agent must not take their submission for a retry.
    drops_the_job = isinstance(plan, Plan) and not plan.jobs and last is not None and bool(state.cluster_plan.jobs)
    return state.reruns + ((request.rerun and not finishes_a_rerun) or drops_the_job)


def resolve_secrets(source: Source, plan: Plan | VolumePlan, state: StackState, store: Store) -> dict[str, str]:
    """Returns the task's secrets. One that is given no value keeps its stored value."""
    given = {name: source.loaded.secrets[name] for name in (plan.all_secrets if isinstance(plan, Plan) else ())}
    require_secrets(source.loaded, state.submitted.get("secrets", {}))
    stored: Mapping[str, Any] = store.reveal(state.id).submitted["secrets"] if None in given.values() else {}
    return {name: stored[name] if value is None else value for name, value in given.items()}


def uploads_of(plan: Plan | VolumePlan) -> tuple[Upload, ...]:
    return plan.uploads if isinstance(plan, Plan) else ()


def keep_workdir(source: Source, plan: Plan | VolumePlan, before: Plan | VolumePlan | None) -> Plan | VolumePlan:
    """Returns `plan` with the previous workdir digest, if nothing else has changed.

    In a directory many tasks share a workdir, and a commit to it must not run them all again.
    """
    if (
        not isinstance(plan, Plan)
        or not isinstance(before, Plan)
        or any(t.job.watch_workdir for t in source.loaded.tasks)
    ):
        return plan
    if plan.stages:
        return but_for_workdirs(plan, before) or plan
    old = {upload.source: upload for upload in before.uploads if upload.is_workdir}
    uploads = tuple(old.get(upload.source, upload) if upload.is_workdir else upload for upload in plan.uploads)
    kept = plan.model_copy(update={"uploads": uploads})
    return kept if work_choices(kept) == work_choices(before) else plan


def _flags(request: Request) -> UpFlags:
    overrides = request.overrides

    def text(value: object) -> str | None:
        return None if value is None else f"{value}"

    return UpFlags(
        cluster=request.cluster or None,
        name=overrides.name,
        infra=overrides.infra,
        gpus=overrides.gpus,
        cpus=text(overrides.cpus),
        memory=text(overrides.memory),
        num_nodes=text(overrides.num_nodes),
        workdir=overrides.workdir,
        priority=text(overrides.priority),
        idle_minutes=text(overrides.idle_minutes),
        rerun=request.rerun,
        down=overrides.down,
        use_spot=overrides.use_spot is True,
        no_use_spot=overrides.use_spot is False,
        no_service=overrides.no_service,
        envs=tuple(overrides.envs),
        env_files=tuple(map(str, overrides.env_files)),
        settings=tuple(setting.partition("=")[0] for setting in overrides.config),
    )
