"""Turns a service's task into that of one replica."""

import re
from collections.abc import Iterator

from skyiac.compiler import service_secrets
from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.resources import JobRecovery, PortRange, Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.overrides import DOWN_FLAG, IDLE_FLAG
from skyiac.compiler.replicas import PORT_VARIABLE

_NO_RECOVERY = JobRecovery.model_construct(strategy="NONE")


def replica_task(task: Task, name: str, server_port: int, gateway_port: int, diagnostics: Diagnostics) -> Task:
    """Return the task of a replica, which opens only `gateway_port` and never ends by itself."""
    _explain_ignored(task, server_port, diagnostics)
    changes = {"ports": (PortRange(gateway_port, gateway_port),), "autostop": None, "job_recovery": _NO_RECOVERY}
    # The token is the front's. With it, each new token would make a new version.
    secrets = (each for each in task.secrets if each not in service_secrets.ALL or is_mentioned(each, task))
    return task.but(
        name=task.name or name,
        service=None,
        candidates=tuple(each.but(**changes) for each in task.candidates),
        envs=task.envs | {PORT_VARIABLE: str(server_port)},
        secrets=tuple(secrets),
        job=task.job.but(max_runtime=None, min_gpu_utilization=None),
    )


def is_mentioned(variable: str, task: Task) -> bool:
    return any(re.search(rf"\b{variable}\b", script or "") for script in (task.setup, task.run))


def _explain_ignored(task: Task, server_port: int, diagnostics: Diagnostics) -> None:
    for each in task.candidates:
        if others := ", ".join(map(str, _other_ports(each, server_port))):
            message = f"a replica is reached only through the front, on port {server_port}: {others} is not opened"
            diagnostics.warning(each.span("ports"), "ignored-key", message, "`skyiac ssh -L` forwards a replica's port")
        if each.autostop:
            is_flag = each.span("autostop") in (DOWN_FLAG, IDLE_FLAG)
            report, code = (diagnostics.error, "invalid-service") if is_flag else (diagnostics.warning, "ignored-key")
            hint = "`replica_policy.min_replicas: 0` removes idle replicas; `--no-service` makes a plain cluster"
            report(each.span("autostop"), code, "a service has no autostop: it bills until `skyiac down`", hint)
    for key in ("max_runtime", "min_gpu_utilization"):
        if getattr(task.job, key):
            message = f"`job.{key}` has no effect on a service, whose server is started again whenever it ends"
            diagnostics.warning(task.span("job", key), "ignored-key", message)
    if PORT_VARIABLE in task.envs:
        message = f"skyiac sets `{PORT_VARIABLE}` for each replica, so this value is not used"
        diagnostics.warning(task.span("envs", PORT_VARIABLE), "reserved-env", message, "set `resources.ports`")


def _other_ports(resources: Resources, port: int) -> Iterator[PortRange]:
    for each in resources.ports:
        parts = (PortRange(each.first, min(each.last, port - 1)), PortRange(max(each.first, port + 1), each.last))
        yield from (part for part in parts if part.first <= part.last)
