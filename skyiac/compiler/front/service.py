"""SkyPilot's rules for `service` and `pool`, so that a file that passes here also serves there."""

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.rules import conflict, lacks
from skyiac.compiler.model.base import Model
from skyiac.compiler.model.service import ReplicaPolicy
from skyiac.compiler.model.task_file import TaskFile


def check_serving(task: TaskFile, diagnostics: Diagnostics) -> None:
    _exclude(task, "service", "pool", diagnostics)
    if task.pool:
        _check_range(task.pool, "min_workers", "max_workers", diagnostics)
        if task.pool.queue_length_threshold and lacks(task.pool, "max_workers"):
            message = "`queue_length_threshold` needs `max_workers`"
            diagnostics.error(task.pool.span("queue_length_threshold"), "missing-key", message, "add `max_workers`")
    if service := task.service:
        message = "the task comes up as one replica, with no load balancer, probe or autoscaling"
        diagnostics.note(service.span(), "service-as-task", message, "`resources.ports` opens its port")
        _exclude(service, "replicas", "replica_policy", diagnostics)
        _exclude(service, "replicas", "workers", diagnostics)
        if service.readiness_probe and not service.readiness_probe.path.startswith(("/", "$")):
            span = service.span("readiness_probe", "path")
            diagnostics.error(span, "invalid-value", "a probe's path must start with `/`", "write it like `/health`")
        if service.replica_policy:
            _check_replica_policy(service.replica_policy, diagnostics)


def _check_replica_policy(policy: ReplicaPolicy, diagnostics: Diagnostics) -> None:
    _check_range(policy, "min_replicas", "max_replicas", diagnostics)
    if (policy.max_replicas or 0) > policy.min_replicas and lacks(policy, "target_qps_per_replica"):
        message = "a range of replicas needs `target_qps_per_replica`"
        diagnostics.error(policy.span("max_replicas"), "missing-key", message, "add it, or write `replicas: N`")
    if policy.target_qps_per_replica is not None and lacks(policy, "max_replicas"):
        message = "`target_qps_per_replica` needs `max_replicas`"
        diagnostics.error(policy.span("target_qps_per_replica"), "missing-key", message, "add `max_replicas`")


def _exclude(model: Model, one: str, other: str, diagnostics: Diagnostics) -> None:
    if (first := model.node.get(one)) and (second := model.node.get(other)):
        conflict(first, second, f"`{one}` and `{other}` exclude each other", "keep one of them", diagnostics)


def _check_range(model: Model, least: str, most: str, diagnostics: Diagnostics) -> None:
    low, high = getattr(model, least), getattr(model, most)
    if low is not None and high is not None and high < low:
        nodes = model.node.entries
        conflict(nodes[least], nodes[most], f"`{most}` is below `{least}`", "swap them", diagnostics)
