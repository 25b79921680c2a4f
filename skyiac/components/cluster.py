"""`Cluster`, for a user's own Pulumi program."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pulumi

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.overrides import NOT_KNOWN_YET, Overrides
from skyiac.compiler.plan import Plan
from skyiac.compiler.stages import needs_stages
from skyiac.components.planned import PlannedCluster, Wiring
from skyiac.components.program import PlacementLock, label_for, log, without_traceback
from skyiac.components.volume import Volume
from skyiac.errors import SkyiacError
from skyiac.loader.planning import plan_cluster, require_secrets
from skyiac.loader.tasks import load, load_data

Values = Mapping[str, pulumi.Input[str]]


class Cluster(PlannedCluster):
    """Nodes, their agent and a job, from a task file or from arguments. Paths start from the program's directory.

    With `task`, the arguments up to `secrets` go over the file as skyiac's flags do, and `volumes` lists the `Volume`s
    that it mounts by name. Without it, `volumes` maps paths to them.
    """

    def __init__(
        self,
        resource_name: str,
        *,
        task: Path | str | None = None,
        infra: str | None = None,
        accelerators: str | None = None,
        cpus: float | str | None = None,
        memory: float | str | None = None,
        num_nodes: int | None = None,
        use_spot: bool | None = None,
        workdir: Path | str | None = None,
        priority: int | None = None,
        envs: Values | None = None,
        secrets: Values | None = None,
        setup: str | None = None,
        run: str | None = None,
        file_mounts: Mapping[str, str] | None = None,
        ports: Sequence[int | str] | None = None,
        image_id: str | None = None,
        volumes: Mapping[str, Volume] | Sequence[Volume] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        envs, secrets = envs or {}, secrets or {}
        overrides = Overrides(
            infra=infra,
            gpus=accelerators,
            cpus=_text(cpus),
            memory=_text(memory),
            num_nodes=num_nodes,
            use_spot=use_spot,
            workdir=_text(workdir),
            priority=priority,
            no_service=True,
            envs={name: value if isinstance(value, str) else NOT_KNOWN_YET for name, value in envs.items()},
            secrets={name: value if isinstance(value, str) else NOT_KNOWN_YET for name, value in secrets.items()},
        )
        paths = {path: volume.volume_name for path, volume in volumes.items()} if isinstance(volumes, Mapping) else {}
        resources = _given(ports=list(ports or ()), image_id=image_id)
        keys = _given(setup=setup, run=run, file_mounts=dict(file_mounts or {}), resources=resources, volumes=paths)
        mounted = list(volumes.values() if isinstance(volumes, Mapping) else volumes)
        lock = PlacementLock(Path.cwd())
        with without_traceback():
            loaded = _load(task, keys, overrides)
            require_secrets(loaded, hint="pass it in `secrets`")
            compiled = plan_cluster(
                loaded,
                f"{pulumi.get_stack()}-{resource_name}",
                Path.cwd(),
                volumes={volume.volume_name: volume.plan for volume in mounted},
                kept=lock.get(resource_name),
                exclude=[lock.path, *Path.cwd().glob("Pulumi.*.yaml")],
            )
            _require_volumes(compiled, mounted)
            lock.keep(resource_name, compiled.plan.placement)
        log(compiled.diagnostics)
        outputs = {name: value for name, value in {**envs, **secrets}.items() if not isinstance(value, str)}
        wiring = Wiring(
            label=label_for(resource_name),
            secrets={name: outputs.get(name, value or "") for name, value in loaded.secrets.items()},
            envs={name: value for name, value in outputs.items() if name not in loaded.secrets},
            volumes={volume.plan.physical_name: volume.handle for volume in mounted},
            yaml=loaded.shown_text,
        )
        super().__init__(resource_name, compiled.plan, wiring, opts)


def _load(task: Path | str | None, keys: Mapping[str, object], overrides: Overrides) -> Loaded:
    if task is not None and keys:
        raise SkyiacError("usage", f"{', '.join(keys)} cannot go over a task file", f"write them in {task}")
    loaded = load_data(keys, overrides) if task is None else load(task, overrides)
    if loaded.group:
        message, hint = "a component cannot be a job group", "run it with `skyiac up`, or make a `Cluster` of each task"
        raise InvalidInputError.at(loaded.group.span, "job-group", message, hint)
    if needs_stages(loaded):
        message = f"the tasks of {task} need a cluster each, one after another, which a component cannot give them"
        raise SkyiacError("pipeline-conflict", message, "run it with `skyiac up`, or make a `Cluster` of each")
    if pool := next(
        (each.pool for each in loaded.tasks if each.pool and each.pool.min_nodes < each.pool.max_nodes), None
    ):
        message, hint = "no controller resizes a pool in your own program", "write `workers: N`, or use `skyiac up`"
        raise InvalidInputError.at(pool.span(pool.size_key), "not-deployable", message, hint)
    if loaded.volume:
        raise SkyiacError("not-a-task", f"{task} is a volume file", "give it to `Volume`")
    return loaded


def _require_volumes(compiled: Compiled[Plan], mounted: Sequence[Volume]) -> None:
    """Refuse a disk or bucket that outlives the cluster and is not among `mounted`.

    A program has no other stack for it.
    """
    given, problems = {volume.volume_name for volume in mounted}, Diagnostics()
    for each in compiled.storage:
        if not each.only_if_it_exists and each.plan.name not in given:
            message = f"`{each.plan.name}` outlives the cluster, so the program must declare it"
            hint = "pass a disk in `volumes` as a `Volume` of that name, and give a bucket by its URL in `source`"
            problems.error(each.origins[""], "unknown-volume", message, hint)
    problems.raise_errors()


def _given(**keys: object) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value}


def _text(value: object) -> str | None:
    return None if value is None else str(value)
