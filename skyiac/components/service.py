"""`Service`, for a user's own Pulumi program."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pulumi

from skyiac.compiler.autostop import with_replica_autodown
from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.serving import SPOT_KEYS
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.overrides import NOT_KNOWN_YET, Overrides
from skyiac.components.arguments import Values, as_text, compile_task, known, wiring_for
from skyiac.components.planned_service import PlannedService
from skyiac.components.program import PlacementLock, log, without_traceback
from skyiac.components.volume import Volume
from skyiac.errors import SkyiacError
from skyiac.loader.tasks import load, load_data


class Service(PlannedService):
    """A front and a fixed number of replicas. Paths start from the program's directory.

    `task` is a file with `service`, or the keys of one. The arguments up to `secrets` go over it as skyiac's flags do,
    and `volumes` lists the `Volume`s that it mounts by name.
    """

    def __init__(
        self,
        resource_name: str,
        *,
        task: Path | str | Mapping[str, object],
        infra: str | None = None,
        accelerators: str | None = None,
        cpus: float | str | None = None,
        memory: float | str | None = None,
        num_nodes: int | None = None,
        use_spot: bool | None = None,
        workdir: Path | str | None = None,
        envs: Values | None = None,
        secrets: Values | None = None,
        volumes: Sequence[Volume] = (),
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
            envs=known(envs),
            secrets=known(secrets),
        )
        lock, of_front = PlacementLock(Path.cwd()), f"{resource_name}.front"
        with without_traceback():
            loaded = load_data(task, overrides) if isinstance(task, Mapping) else load(task, overrides)
            warnings = check_without_controller(loaded)
            compiled = compile_task(loaded, resource_name, volumes, lock.get(of_front), lock.get(resource_name))
            assert compiled.plan.service
            lock.keep(resource_name, compiled.plan.service.templates[0].placement)
            lock.keep(of_front, compiled.plan.placement)
        log([*compiled.diagnostics, *warnings])
        wiring = wiring_for(resource_name, loaded, {**(envs or {}), **(secrets or {})}, volumes)
        super().__init__(resource_name, with_replica_autodown(compiled.plan), wiring, opts)


def check_without_controller(loaded: Loaded) -> Diagnostics:
    """Refuse the keys that only the controller can honour, and return warnings about those that mean less here."""
    task = loaded.tasks[0] if len(loaded.tasks) == 1 else None
    if task is None or (service := task.service) is None:
        raise SkyiacError("usage", "`Service` takes one task that has `service`", "add that key, or use `Cluster`")
    found, policy, probe = Diagnostics(), service.replica_policy, service.readiness_probe
    if policy and (policy.max_replicas or 0) > policy.min_replicas:
        message, hint = "no controller scales a service in your own program", "write `replicas: N`, or use `skyiac up`"
        found.error(policy.span("max_replicas"), "not-deployable", message, hint)
    for key in (key for key in SPOT_KEYS if getattr(policy, key, None)):
        message = f"`{key}` needs the controller, which does not tend your own program"
        found.error(service.span("replica_policy", key), "not-deployable", message, "remove it, or use `skyiac up`")
    if probe and NOT_KNOWN_YET in str([probe.path, probe.post_data, probe.headers]):
        message = "the probe has an env that is another resource's output"
        found.error(service.span("readiness_probe"), "not-deployable", message, "pass that value in `secrets`")
    if any(each.use_spot for each in task.candidates):
        message = "a preempted replica is replaced only by `pulumi up --refresh`"
        found.warning(task.span("resources", "use_spot"), "no-controller", message)
    if service.update == "rolling" and service.node.get("update"):
        message = "in your own program every update is blue-green: traffic moves once all new replicas are ready"
        found.warning(service.span("update"), "ignored-key", message)
    if probe and probe.node.get(key := "consecutive_failure_threshold_timeout"):
        message = f"`{key}` has no effect in your own program: a failing replica gets no traffic, and stays"
        found.warning(probe.span(key), "ignored-key", message)
    found.raise_errors()
    return found
