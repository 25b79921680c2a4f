"""Loads the files that a path names, and compiles them. No engine runs here."""

import fnmatch
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skyiac.compiler import groups
from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError, Related, Span, did_you_mean
from skyiac.compiler.environments import DEFAULT, SEPARATOR, qualify, unqualify
from skyiac.compiler.front.environments import FILE_KEYS
from skyiac.compiler.front.group import GROUP_NAME
from skyiac.compiler.group_placement import place_together
from skyiac.compiler.hosted import HOSTED_CONTROLLER
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.model.base import Model
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.plan import Placement, Plan, VolumePlan
from skyiac.deploy.changes import total
from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config
from skyiac.loader.directory import list_files
from skyiac.loader.env_files import given_secrets
from skyiac.loader.planning import plan_cluster, plan_volume
from skyiac.loader.project import Project, project_of
from skyiac.loader.tasks import load
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.state import StackState
from skyiac.state.store import Store


@dataclass(frozen=True)
class Source:
    """One file, and the stack that it describes."""

    file: str
    loaded: Loaded
    stack: StackId
    storage: tuple[StackId, ...] = ()
    """The stacks of the task's disks and buckets. They are known once it is compiled."""

    @property
    def is_implied(self) -> bool:
        """Whether the stack is a task's disk or bucket, which has no file of its own."""
        return self.stack.kind is Kind.VOLUME and not self.loaded.volume

    @property
    def may_name(self) -> list[StackId]:
        """The stacks that the task's disks and buckets would have."""
        disks = (disk for task in self.loaded.tasks for each in task.candidates for disk in each.disks)
        buckets = (bucket for task in self.loaded.tasks for bucket in task.buckets if not bucket.url)
        names = {disk.name or "" for disk in disks} | {bucket.name for bucket in buckets}
        return [StackId(Kind.VOLUME, name) for name in sorted(names) if StackId.can_have(name)]

    @property
    def model(self) -> Model:
        return self.loaded.volume or self.loaded.tasks[0]

    @property
    def renamed_from(self) -> StackId | None:
        named = [self.loaded.volume] if self.loaded.volume else self.loaded.tasks
        name = next((each.renamed_from for each in named if each.renamed_from), self.stack.name)
        is_own_name = self.stack.name == self.loaded.name and not self.is_implied  # Not a copy under `-c`.
        return StackId(self.stack.kind, name) if name != self.stack.name and is_own_name else None

    @property
    def mounted(self) -> list[StackId]:
        mounts = (mount for task in self.loaded.tasks for mount in task.volumes)
        named = [StackId(Kind.VOLUME, mount.name) for mount in mounts if isinstance(mount, NamedVolume)]
        return [] if self.is_implied else [*named, *self.storage]

    @property
    def text(self) -> str:
        """That of the file, and of those that it extends."""
        source = self.model.span().source
        return "\0".join([source.text if source else "", *self.loaded.bases.values()])


@dataclass(frozen=True)
class Sources:
    """The files that a path names, with volumes first."""

    path: str
    is_directory: bool
    project: Project
    files: tuple[Source, ...]
    diagnostics: tuple[Diagnostic, ...] = ()
    """The diagnostics of the secret files, which are read once for a whole directory."""
    environment: str | None = None
    """That of a directory. None is the default one."""
    left_out: tuple[str, ...] = ()
    """The directory's files that only this environment excludes."""

    @property
    def backend(self) -> Backend:
        return Backend.of(self.project)


@dataclass(frozen=True)
class Compilation:
    is_directory: bool
    """True of a job group too: either has several plans."""
    plans: tuple[Plan | VolumePlan, ...]
    diagnostics: tuple[Diagnostic, ...]

    @property
    def hourly(self) -> float | None:
        """A service counts at its minimum."""
        costs = (plan.service.min_cost if isinstance(plan, Plan) and plan.service else plan.cost for plan in self.plans)
        return total(cost.hourly for cost in costs)

    def to_json(self) -> dict[str, Any]:
        if not self.is_directory:
            return self.plans[0].to_json()
        return {"version": 1, "plans": [plan.to_json() for plan in self.plans], "cost": {"hourly": self.hourly}}


def compile_path(path: str, cluster: str | None, overrides: Overrides, directory: Path) -> Compilation:
    """Compiles a path as if none of its stacks existed. A volume that it only mounts is taken as last seen."""
    sources = load_sources(path, cluster, overrides, directory, "compile")
    store = Store(sources.backend, OperationContext(directory))
    compiled = compile_sources(sources, directory, {}, store.last_seen, offline=True)
    has_many = sources.is_directory or sources.files[0].loaded.group is not None
    return Compilation(has_many, tuple(each.plan for each in compiled.values()), diagnostics_of(sources, compiled))


def load_sources(path: str, cluster: str | None, overrides: Overrides, directory: Path, command: str) -> Sources:
    """Loads a file or a directory, and reports every problem of every file at once."""
    if not (directory / path).is_dir():
        found = load_file(path, cluster, overrides, directory, command)
        return Sources(path, False, project_of(found[0].loaded.config, directory), tuple(found))
    if cluster or overrides.name:
        raise SkyiacError("usage", "-c and --name give one name, and a directory holds many", "name one file")
    config = load_config(directory / path, overrides.config, cwd=directory, environment=overrides.environment)
    project = project_of(config, directory)
    files, problems = [], Diagnostics()
    secrets = given_secrets(overrides, directory, problems)
    of_secrets, shared = tuple(problems), replace(overrides, secret_files=(), secrets=secrets)
    listed = list_files(path, config, cwd=directory)
    for file in listed:
        try:
            files += load_file(file, None, shared, directory, command, shares_secrets=True)
        except InvalidInputError as error:
            problems.add(*error.diagnostics)
    _check_as_a_whole(files, project, directory, problems)
    problems.raise_errors()
    files.sort(key=lambda source: source.stack.kind is Kind.CLUSTER)
    environment = None if overrides.environment == DEFAULT else overrides.environment
    everywhere = list_files(path, cwd=directory) if environment else []
    found_here = (*of_secrets, *_unused_overrides(config, environment, files))
    return Sources(path, True, project, tuple(files), found_here, environment, tuple(set(everywhere) - set(listed)))


def _unused_overrides(config: Config, environment: str | None, files: Sequence[Source]) -> Iterator[Diagnostic]:
    names = {unqualify(each.loaded.name or "", environment) for each in files}
    names |= {task.name or "" for each in files for task in each.loaded.tasks}
    for key in FILE_KEYS:
        for pattern, node in config.node.at("environments", environment or DEFAULT, key).entries.items():
            if not fnmatch.filter(names, pattern):
                message = f"`{pattern}` matches none of the directory's {key}"
                yield Diagnostic("warning", "ignored-key", message, node.name_span, did_you_mean(pattern, names))


def load_file(
    file: str, cluster: str | None, overrides: Overrides, directory: Path, command: str, *, shares_secrets: bool = False
) -> list[Source]:
    """Returns one source, or one for each task of a job group."""
    loaded = load(file, overrides, cwd=directory, command=command, shares_secrets=shares_secrets)
    if loaded.volume and cluster:
        raise SkyiacError("usage", f"-c names a cluster, and {file} is a volume", "set `name` in the file")
    if not (name := qualify(cluster, loaded.environment) if cluster else loaded.name):
        raise InvalidInputError.at(
            Span(file), "no-name", "the file's name cannot name a cluster", "set `name`, or pass -c"
        )
    try:
        if name == HOSTED_CONTROLLER:
            raise SkyiacError("invalid-name", f"`skyiac controller up` keeps the name {name}", "choose another")
        if (
            cluster
            and SEPARATOR in name
            and (named := name.partition(SEPARATOR)[0]) != loaded.environment
            and named in loaded.config.environments
        ):
            raise SkyiacError(
                "invalid-name", f"{name} is a name in the environment {named}", f"pass `--environment {named}`"
            )
        if loaded.group:
            return [Source(file, each, _member(name, each)) for each in groups.split(loaded, name)]
        return [Source(file, loaded, StackId(Kind.VOLUME if loaded.volume else Kind.CLUSTER, name))]
    except InvalidInputError:
        raise
    except SkyiacError as error:
        span = Span(origin="-c") if cluster else (loaded.volume or loaded.tasks[0]).span("name")
        raise InvalidInputError.at(span, error.code, error.message, error.hint) from None


def _member(group: str, loaded: Loaded) -> StackId:
    if not re.fullmatch(GROUP_NAME, group):
        raise SkyiacError("invalid-name", f"{group!r} cannot name a job group", "use letters, digits, `_` and `-`")
    return StackId(Kind.CLUSTER, f"{group}.{loaded.tasks[0].name}")


def compile_sources(
    sources: Sources,
    directory: Path,
    previous: Mapping[StackId, Plan | VolumePlan],
    read: Callable[[StackId], StackState],
    *,
    replan: bool = False,
    kept: Mapping[StackId, Placement] | None = None,
    offline: bool = False,
) -> dict[StackId, Compiled[Any]]:
    """Compiles each file. `read` finds volumes that are mounted but not described. `kept` overrides `previous`.

    The result ends with the stacks of the tasks' disks and buckets.
    """
    storage: dict[StackId, Compiled[Any]] = {}
    compiled: dict[StackId, Compiled[Any]] = {}
    problems = Diagnostics()
    described = {source.stack for source in sources.files}
    outside = {stack for source in sources.files for stack in (*source.mounted, *source.may_name)} - described
    volumes = {stack.name: state.volume_plan for stack in outside if (state := read(stack)).record}
    volumes |= {
        stack.name: plan for stack, plan in previous.items() if stack in outside and isinstance(plan, VolumePlan)
    }
    own_outputs = [sources.backend.directory] if sources.backend.directory else []

    def place_of(stack: StackId) -> Placement | None:
        before = previous.get(stack)
        return (kept or {}).get(stack, before.placement if isinstance(before, Plan) and not replan else None)

    def compile_cluster(stack: StackId, loaded: Loaded) -> Compiled[Plan]:
        before = previous.get(stack)
        cluster = before if isinstance(before, Plan) else None
        return plan_cluster(
            loaded,
            stack.name,
            directory,
            volumes=volumes,
            previous=cluster,
            kept=place_of(stack),
            exclude=own_outputs,
            offline=offline,
        )

    def compile_together(members: Sequence[Source]) -> list[Compiled[Plan]]:
        stacks = {each.loaded.tasks[0].name: each.stack for each in members}
        running_first = sorted(stacks.values(), key=lambda stack: getattr(previous.get(stack), "stopped", True))
        return place_together(
            [each.loaded for each in members],
            lambda loaded: compile_cluster(stacks[loaded.tasks[0].name], loaded),
            next(filter(None, map(place_of, running_first)), None),
        )

    for together in _by_placement(sources.files):
        source = together[0]
        before, mounted = previous.get(source.stack), [stack for each in together for stack in each.mounted]
        try:
            if spec := source.loaded.volume:
                compiled[source.stack] = plan_volume(
                    source.loaded, spec, before if isinstance(before, VolumePlan) else None, offline=offline
                )
                volumes[spec.name] = compiled[source.stack].plan
            elif all(stack in compiled or stack not in described for stack in mounted):  # Else it is reported.
                is_group = source.loaded.group is not None and source.loaded.group.is_connected
                clusters = compile_together(together) if is_group else [compile_cluster(source.stack, source.loaded)]
                compiled |= {each.stack: cluster for each, cluster in zip(together, clusters, strict=True)}
                for each in (each for cluster in clusters for each in cluster.storage):
                    if not each.only_if_it_exists and (stack := StackId(Kind.VOLUME, each.plan.name)) not in described:
                        storage[stack] = Compiled(each.plan, each.origins, ())
        except InvalidInputError as error:
            problems.add(*error.diagnostics)
    problems.raise_errors()
    return compiled | storage


def _by_placement(files: Sequence[Source]) -> list[list[Source]]:
    """Returns each source alone, except that those of a job group which shares a network are together."""
    found: dict[object, list[Source]] = {}
    for source in files:
        is_group = source.loaded.group is not None and source.loaded.group.is_connected
        found.setdefault(source.loaded.name if is_group else source.stack, []).append(source)
    return list(found.values())


def stored_plans(states: Mapping[StackId, StackState]) -> dict[StackId, Plan | VolumePlan]:
    plans = {stack: _without_half_made_workers(state.plan, state) for stack, state in states.items() if state.plan}
    return {stack: after_removal(plan) if states[stack].is_removed else plan for stack, plan in plans.items()}


def _without_half_made_workers(plan: Plan | VolumePlan, state: StackState) -> Plan | VolumePlan:
    """A user's `up` must not depend on the capacity for a growth that the controller did not finish."""
    resize = state.required_record.resize
    if not (isinstance(plan, Plan) and plan.pool and resize and resize.run):
        return plan
    return plan.resized([number for number in plan.pool.nodes if number == 0 or number in state.pool_nodes])


def after_removal(plan: Plan | VolumePlan) -> Plan | VolumePlan:
    """Returns `plan` without its autostop and its size as a pool, which do not carry over after an autodown."""
    return plan.model_copy(update={"autostop": None, "pool": None}) if isinstance(plan, Plan) else plan


def diagnostics_of(sources: Sources, compiled: Mapping[StackId, Compiled[Any]]) -> tuple[Diagnostic, ...]:
    of_files = (found for each in compiled.values() for found in each.diagnostics)
    return tuple(Diagnostics([*sources.diagnostics, *of_files]))


def _check_as_a_whole(files: Sequence[Source], project: Project, directory: Path, problems: Diagnostics) -> None:
    named: dict[str, Span] = {}
    owners = {source.loaded.name: source.file for source in files if source.loaded.group}
    for source in files:
        if owners.get(source.loaded.name, source.file) != source.file and not source.loaded.volume:
            message = f"the job group in {owners[source.loaded.name]} has the name `{source.loaded.name}` too"
            problems.error(source.model.span("name"), "duplicate-name", message, "give each its own `name`")
        claims = [("name", source.stack), ("renamed_from", source.renamed_from)]
        for key, stack in claims:
            span = source.model.span(key)
            if stack and (first := named.setdefault(stack.name, span)) is not span:
                message, hint = f"two files have the name `{stack.name}`", "give each its own `name`"
                problems.error(span, "duplicate-name", message, hint, Related(first, "the other is here"))
        own = project_of(source.loaded.config, directory)
        if (own.name, own.backend) != (project.name, project.backend):
            message = "this file's config gives it another project or backend than its directory has"
            problems.error(source.model.span(), "mixed-projects", message, "`exclude` it, and bring it up on its own")
