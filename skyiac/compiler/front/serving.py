"""Finds what keeps a valid task from being a service.

These are warnings here, since the same file can still be a plain cluster. The compiler of services makes them errors.
"""

import re
from collections.abc import Iterator, Sequence

from skyiac.compiler.diagnostics import Diagnostics, Span
from skyiac.compiler.model.service import ReadinessProbe, ReplicaPolicy, Service
from skyiac.compiler.model.task import Task

NOT_A_SERVICE = "invalid-service"

Problems = Iterator[tuple[Span, str, str]]

_HEADER_NAME = r"[-!#$%&'*+.^_`|~0-9A-Za-z{}]+"  # HTTP's token, and the braces of a secret.
SPOT_KEYS = ("base_ondemand_fallback_replicas", "dynamic_ondemand_fallback", "spot_placer")


def check_services(tasks: Sequence[Task], diagnostics: Diagnostics, *, is_pipeline: bool) -> None:
    for task in tasks:
        if task.service and is_pipeline:
            message = "a task of a pipeline or a job group cannot be a service"
            hint = "give it a file of its own, or pass `--no-service` to run it as a job"
            diagnostics.warning(task.service.span(), NOT_A_SERVICE, message, hint)
        elif task.service:
            for span, message, hint in _problems(task, task.service):
                diagnostics.warning(span, NOT_A_SERVICE, message, hint)


def port_of(task: Task) -> int | None:
    """Return the port that a service's replicas listen on, if the task tells."""
    ranges = {each for candidate in task.candidates for each in candidate.ports}
    only = next((each.first for each in ranges if len(ranges) == 1 and each.first == each.last), None)
    return (task.service and task.service.ports) or only


def _problems(task: Task, service: Service) -> Problems:
    for key in ("pool", "workers"):
        if getattr(service, key) is not None:
            yield (
                service.span(key),
                f"`service.{key}` is for a pool",
                "write `pool: {workers: N}` in place of `service`",
            )
    if not task.run:
        yield service.span(), "a service needs `run`, which starts its server", "add `run`"
    if port_of(task) is None and not service.node.get("ports"):
        if any(each.ports for each in task.candidates):
            yield service.span(), "the task has several ports", "name the server's with `ports` under `service`"
        else:
            yield service.span(), "a service needs the port that its server listens on", "add `resources.ports`"
    for each in task.candidates:
        if each.job_recovery:
            message = "a service has no `job_recovery`: its server is always restarted, and a lost replica replaced"
            yield each.span("job_recovery"), message, "remove it"
    if service.readiness_probe:
        yield from _probe_problems(service.readiness_probe, service.span("readiness_probe", "path"))
    if service.replica_policy:
        yield from _policy_problems(service.replica_policy, is_spot=all(each.use_spot for each in task.candidates))
    yield from _balancing_problems(service)


def _probe_problems(probe: ReadinessProbe, path_at: Span) -> Problems:
    if not re.fullmatch(r"/[!-~]*", probe.path):
        message = "a probe's path must start with `/`, and have no spaces or other characters than ASCII"
        yield path_at, message, "write it like `/health`, with `%20` for a space"
    for key in ("timeout_seconds", "endpoint_probe_interval_seconds"):
        if getattr(probe, key) == 0:
            yield probe.span(key), f"`{key}` must be above 0", "raise it, or leave it out for the default"
    for name, value in probe.headers.items():
        if not (re.fullmatch(_HEADER_NAME, name) and re.fullmatch(r"[\t -~]*", value)):
            hint = "a name has no spaces or `:`, and a value is one line of ASCII"
            yield probe.span("headers", name), "this is no valid HTTP header", hint


def _policy_problems(policy: ReplicaPolicy, *, is_spot: bool) -> Problems:
    for key in (key for key in SPOT_KEYS if getattr(policy, key) and not is_spot):
        yield (
            policy.span(key),
            f"`{key}` is for a service whose candidates are all spot",
            "write `use_spot: true` under `resources`, or remove it",
        )
    rates = policy.target_qps_per_replica
    if rates is not None and not min(rates.values() if isinstance(rates, dict) else [rates], default=0):
        yield policy.span("target_qps_per_replica"), "`target_qps_per_replica` must be above 0", "write `2.5`"


def _balancing_problems(service: Service) -> Problems:
    has_map = isinstance(service.replica_policy and service.replica_policy.target_qps_per_replica, dict)
    if service.load_balancing_policy == "instance_aware_least_load" and not has_map:
        message = "`instance_aware_least_load` needs a rate for each accelerator"
        hint = "write `target_qps_per_replica: {'L4:1': 2, 'A100:1': 8}` under `replica_policy`"
        yield service.span("load_balancing_policy"), message, hint
    elif service.load_balancing_policy != "instance_aware_least_load" and has_map:
        message = "a map of rates needs `load_balancing_policy: instance_aware_least_load`"
        yield service.span("replica_policy", "target_qps_per_replica"), message, "add it under `service`"
