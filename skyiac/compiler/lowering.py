"""The compiler's back end, which lowers a checked file to its plan."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Generic, TypeVar

from skyiac.compiler import autostop, choices, dependencies, groups, hooks, pipeline, pool, work
from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, Span, did_you_mean
from skyiac.compiler.environments import unqualify
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.placement import Choice, World, check_deployable, facts_of, rank
from skyiac.compiler.plan import Mount, Offer, Plan, PolicyEdit, ReplicaPlan, VolumePlan
from skyiac.compiler.policy import check_plan
from skyiac.compiler.selection import Selection
from skyiac.compiler.sources import lower_sources
from skyiac.compiler.targets import Storage, VolumeRequest, target_named
from skyiac.targets import spec_for

PlanT = TypeVar("PlanT", Plan, VolumePlan)

_RUNNERS_UP = 5
_ALWAYS_HONOURED = {
    "cloud", "region", "zone", "cpus", "memory", "accelerators", "max_hourly_cost", "job_recovery", "autostop",
}  # fmt: skip


@dataclass(frozen=True)
class Compiled(Generic[PlanT]):
    plan: PlanT
    origins: Mapping[str, Span]
    """Where each choice was written. It is kept apart from the plan, which a new comment must not change."""
    diagnostics: tuple[Diagnostic, ...]
    """Warnings and notes."""
    storage: tuple[Storage, ...] = ()
    alternatives: Callable[[], Iterable[Offer]] = tuple
    """Returns all the next best placements that policy allows. The plan lists only the first few."""
    fallbacks: Callable[[], Sequence[Plan]] = tuple
    """Compiles the plans by which the controller may move the cluster."""
    group_offers: Callable[[], Iterable[Mapping[str, Offer]]] = tuple
    """Returns, for each region that can hold the whole of the cluster's job group, an offer for each task."""


def compile_cluster(loaded: Loaded, name: str, world: World) -> Compiled[Plan]:
    diagnostics = Diagnostics(loaded.diagnostics)
    task = pool.at_largest(pipeline.whole_cluster(loaded.tasks))
    _check_mounts(task, world, diagnostics)
    dependencies.warn_of_parallel_setups(loaded.tasks, diagnostics)
    diagnostics.raise_errors()

    physical_name = world.previous.physical_name if world.previous else world.physical_name or name
    ordered = any(stage.ordered for stage in loaded.tasks)
    ranking = rank(physical_name, task, pipeline.candidates(loaded.tasks), loaded.config, world, ordered=ordered)

    def plan_at(choice: Choice) -> Plan:
        return _lower(loaded, name, task, world, choice, ()).plan.at_largest()

    selection = Selection(ranking, loaded, plan_at)
    choice = selection.choose(diagnostics)

    def alternatives() -> Iterator[Offer]:
        return (pool.offer_for(task.pool, each) for each in selection.alternatives(choice))

    runners_up = tuple(islice(filter(selection.needs_no_approval, alternatives()), _RUNNERS_UP))
    compiled = _lower(loaded, name, task, world, choice, runners_up)
    diagnostics.add(*compiled.diagnostics)
    largest = compiled.plan.at_largest()
    for stage, config in zip(loaded.tasks, loaded.configs, strict=True):
        diagnostics.add(*check_plan(largest.to_json(), largest.cost.hourly, config, pool.at_largest(stage)))
    diagnostics.raise_errors()
    return replace(compiled, diagnostics=tuple(diagnostics), alternatives=alternatives)


def _lower(
    loaded: Loaded, name: str, task: Task, world: World, choice: Choice, runners_up: tuple[Offer, ...]
) -> Compiled[Plan]:
    """Return the plan at one placement. Its diagnostics may hold errors."""
    diagnostics, physical_name = Diagnostics(), choice.request.name
    placement, resources = choice.offer.placement, choice.request.resources
    infrastructure = target_named(placement.cloud).lower(choice.request, placement, diagnostics)
    access = target_named(placement.cloud).bucket_access(choice.request)
    storage = tuple(target_named(placement.cloud).storage(choice.request, placement))
    _explain_placement(choice, world, diagnostics)

    jobs = dependencies.linked_jobs(loaded.tasks, lambda each: each.run or each.setup)
    stages = [(stage, choice.candidate.per_task[index]) for index, stage in jobs.items()]
    chosen = list(choices.machine_choices(task, resources, placement, loaded.config))
    plan = Plan(
        name=name,
        physical_name=physical_name,
        placement=placement,
        cost=choice.offer.cost,
        runners_up=runners_up,
        infrastructure=infrastructure.to_json(),
        choices={key: value for key, value, _ in chosen},
        policy_changes=_policy_edits(loaded),
        ports=tuple(port for span in resources.ports for port in range(span.first, span.last + 1)),
        mounts=tuple(
            Mount(path=mount.path, volume=choice.request.volumes[mount.name].physical_name, sub_path=mount.sub_path)
            for mount in task.volumes
            if isinstance(mount, NamedVolume)
        )
        + tuple(
            Mount(path=each.path, volume=each.plan.physical_name) for each in storage if not each.only_if_it_exists
        ),
        uploads=work.lower_uploads(task, world.digests),
        sources=lower_sources(task, loaded.config, access, world.digests, diagnostics),
        jobs=tuple(work.lower_job(stage, needs, name) for stage, needs in stages),
        on_change="replace" if any(stage.job.on_change == "replace" for stage in loaded.tasks) else "queue",
        recovery=resources.job_recovery.strategy if resources.job_recovery else "EAGER_NEXT_REGION",
        replica=_replica(name, choice),
    )
    plan = pool.with_pool(plan, task.pool, choice, diagnostics)
    plan = groups.with_group(plan, loaded, choice, diagnostics)
    plan = hooks.with_hooks(plan, loaded, list(jobs.values()), choice.candidate.node, diagnostics)
    plan = autostop.lower_autostop(plan, task, choice.candidate, world.previous, diagnostics)
    origins = {key: span for key, _, span in chosen} | choices.work_origins(plan, task, [stage for stage, _ in stages])
    return Compiled(plan, origins | {"": task.span(), "pool": task.span("num_nodes")}, tuple(diagnostics), storage)


def _replica(name: str, choice: Choice) -> ReplicaPlan | None:
    """Return what lets a policy's schema tell a replica from a plain cluster."""
    if (role := choice.request.replica) is None:
        return None
    return ReplicaPlan(service=name, owner=role.owner, port=choice.request.resources.ports[0].first)


def compile_volume(loaded: Loaded, spec: VolumeSpec, world: World, previous: VolumePlan | None) -> Compiled[VolumePlan]:
    diagnostics = Diagnostics(loaded.diagnostics)
    cloud, asked_at = spec.infra.cloud or "", spec.span("infra")
    check_deployable(cloud, loaded.config, asked_at)
    first_name = unqualify(spec.name, loaded.environment) if spec.use_existing else spec.name
    physical_name = previous.physical_name if previous else first_name
    request = VolumeRequest(physical_name, spec, loaded.config, facts_of(cloud, world, asked_at), previous)
    lowered = target_named(cloud).lower_volume(request, diagnostics)
    chosen = list(choices.volume_choices(spec, loaded.config))
    plan = VolumePlan(
        name=spec.name,
        physical_name=physical_name,
        type=spec.type,
        placement=lowered.location,
        size_gib=spec.size,
        borrowed=lowered.borrowed,
        cost=lowered.cost,
        infrastructure=lowered.infrastructure.to_json(),
        choices={key: value for key, value, _ in chosen},
        policy_changes=_policy_edits(loaded),
    )
    diagnostics.raise_errors()
    return Compiled(plan, {key: span for key, _, span in chosen} | {"": spec.span()}, tuple(diagnostics))


def _check_mounts(task: Task, world: World, diagnostics: Diagnostics) -> None:
    for mount in task.volumes:
        if isinstance(mount, NamedVolume) and mount.name not in world.volumes:
            hint = did_you_mean(mount.name, world.volumes) or "make it with `skyiac volumes apply FILE`"
            span = task.span("volumes", mount.path)
            diagnostics.error(span, "unknown-volume", f"there is no volume `{mount.name}`", hint)


def _explain_placement(choice: Choice, world: World, diagnostics: Diagnostics) -> None:
    cloud, asked = choice.offer.placement.cloud, choice.candidate.node
    if spec_for(cloud).is_this_machine and asked.cloud is None and not choice.request.volumes:
        why = "it is there already" if world.enabled - {cloud} else "no other target is enabled"
        diagnostics.note(
            asked.span("cloud"),
            "runs-locally",
            f"the task names no `infra` and runs on this machine ({cloud}), since {why}",
            f"write `infra: {cloud}` under `resources` to say that this is meant",
        )
    _warn_of_ignored_keys(asked, cloud, diagnostics)
    for mount in () if target_named(cloud).mounts_host_paths else choice.request.task.host_paths:
        message = f"`host_path` cannot be mounted on {cloud}"
        hint = "make a volume with `config.host_path`, and mount it by name"
        diagnostics.error(mount.span("host_path"), "unsupported-mount", message, hint)


def _warn_of_ignored_keys(resources: Resources, cloud: str, diagnostics: Diagnostics) -> None:
    instead = {
        "image_id": "the scripts run directly on the node",
        "use_spot": "the nodes are ordinary ones",
    }
    for key in resources.given:
        if key not in _ALWAYS_HONOURED and key not in target_named(cloud).honoured:
            message = f"`{key}` has no effect on {cloud}" + (f": {instead[key]}" if key in instead else "")
            diagnostics.warning(resources.span(key), "ignored-key", message)


def _policy_edits(loaded: Loaded) -> tuple[PolicyEdit, ...]:
    return tuple(PolicyEdit(**vars(change)) for change in loaded.policy_changes)
