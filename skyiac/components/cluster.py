"""`Cluster`, for a user's own Pulumi program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pulumi

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.stages import needs_stages
from skyiac.components.arguments import Values, as_text, compile_task, known, wiring_for
from skyiac.components.planned import PlannedCluster
from skyiac.components.program import PlacementLock, log, without_traceback
from skyiac.components.volume import Volume
from skyiac.errors import SkyiacError
from skyiac.loader.tasks import load, load_data


class Cluster(PlannedCluster):
    """Nodes, their agent and a job, from a task file or from arguments. Paths start from the program's directory.

    With `task`, the arguments up to `secrets` go over the file as skyiac's flags do, and `volumes` lists the `Volume`s
    that it mounts by name. Without it, `volumes` maps paths to them.

    The nodes are guarded. With `allow_loss`, an update may delete, replace or restart them.
    """

    cluster_name: str
    """The name that skyiac's commands take: the stack's name and `resource_name`, as in `dev-train`."""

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
        allow_loss: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        overrides = Overrides(
            infra=infra,
            gpus=accelerators,
            cpus=as_text(cpus),
            memory=as_text(memory),
            num_nodes=num_nodes,
            use_spot=use_spot,
            workdir=as_text(workdir),
            priority=priority,
            no_service=True,
            envs=known(envs),
            secrets=known(secrets),
        )
        paths = {path: volume.volume_name for path, volume in volumes.items()} if isinstance(volumes, Mapping) else {}
        resources = _given(ports=list(ports or ()), image_id=image_id)
        keys = _given(setup=setup, run=run, file_mounts=dict(file_mounts or {}), resources=resources, volumes=paths)
        mounted = list(volumes.values() if isinstance(volumes, Mapping) else volumes)
        lock = PlacementLock(Path.cwd())
        with without_traceback():
            loaded = _load(task, keys, overrides)
            compiled = compile_task(loaded, resource_name, mounted, lock.get(resource_name))
            lock.keep(resource_name, compiled.plan.placement)
        log(compiled.diagnostics)
        wiring = wiring_for(resource_name, loaded, {**(envs or {}), **(secrets or {})}, mounted)
        self.cluster_name = compiled.plan.name
        super().__init__(resource_name, compiled.plan, replace(wiring, allow_loss=allow_loss), opts)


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


def _given(**keys: object) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value}
