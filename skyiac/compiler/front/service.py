"""SkyPilot's rules for `service` and `pool`, so that a file that passes here also serves there."""

from skyiac.compiler.diagnostics import Diagnostics, listed
from skyiac.compiler.front.rules import conflict, lacks
from skyiac.compiler.model.base import Model
from skyiac.compiler.model.service import Pool, ReplicaPolicy
from skyiac.compiler.model.task_file import TaskFile

_TARGETS = ("target_qps_per_replica", "target_in_flight_per_replica")


def check_serving(task: TaskFile, diagnostics: Diagnostics) -> None:
    _exclude(task, "service", "pool", diagnostics)
    if task.pool:
        _check_size(task.pool, diagnostics)
        _check_scaling(task.pool, diagnostics)
        _check_own_job(task, task.pool, diagnostics)
    if service := task.service:
        _exclude(service, "replicas", "replica_policy", diagnostics)
        _exclude(service, "replicas", "workers", diagnostics)
        if service.readiness_probe and not service.readiness_probe.path.startswith(("/", "$")):
            span = service.span("readiness_probe", "path")
            diagnostics.error(span, "invalid-value", "a probe's path must start with `/`", "write it like `/health`")
        if service.replica_policy:
            _check_replica_policy(service.replica_policy, diagnostics)


def _check_size(pool: Pool, diagnostics: Diagnostics) -> None:
    _check_range(pool, pool.min_key, pool.size_key, diagnostics)
    for name in ("workers", "min_workers"):
        if getattr(pool, name) is not None and name not in (pool.min_key, pool.size_key):
            message = f"`{name}` has no effect: `{pool.min_key}` sets the fewest workers"
            diagnostics.note(pool.span(name), "ignored-key", message)
    if getattr(pool, pool.min_key) == 0:
        message = "a pool keeps one worker, since its head holds the queue"
        diagnostics.note(pool.span(pool.min_key), "ignored-key", message, "`resources.autostop` stops that one too")


def _check_scaling(pool: Pool, diagnostics: Diagnostics) -> None:
    is_fixed, span = lacks(pool, "max_workers"), pool.span("queue_length_threshold")
    if pool.queue_length_threshold and is_fixed:
        diagnostics.error(span, "missing-key", "`queue_length_threshold` needs `max_workers`", "add `max_workers`")
    elif pool.queue_length_threshold:
        message = "`queue_length_threshold` has no effect: workers are added when they would let waiting jobs start"
        diagnostics.note(span, "ignored-key", message, "`upscale_delay_seconds` lets a short queue clear by itself")
    for name in ("upscale_delay_seconds", "downscale_delay_seconds") if is_fixed else ():
        if pool.node.get(name):
            message = f"`{name}` has no effect: the pool has a fixed size"
            diagnostics.note(pool.span(name), "ignored-key", message, "add `max_workers`")


def _check_own_job(task: TaskFile, pool: Pool, diagnostics: Diagnostics) -> None:
    if task.run:
        message = "`run` is submitted once, as the pool's first job; SkyPilot ignores it"
        diagnostics.note(task.node.at("run").name_span, "pool-runs-task", message, "`skyiac exec` submits further jobs")
    if task.num_nodes > 1 and (task.num_nodes > pool.max_nodes or not task.run):
        message = "a pool's worker is one node, so `num_nodes` is only the number of workers that `run` needs"
        hint = f"allow {task.num_nodes} workers, and give a job its nodes with `skyiac exec --num-nodes`"
        diagnostics.error(task.span("num_nodes"), "conflict", message, hint if task.run else "remove `num_nodes`")


def _check_replica_policy(policy: ReplicaPolicy, diagnostics: Diagnostics) -> None:
    _check_range(policy, "min_replicas", "max_replicas", diagnostics)
    targets = [key for key in _TARGETS if not lacks(policy, key)]
    if (policy.max_replicas or 0) > policy.min_replicas and not targets:
        message = f"a range of replicas needs {listed(_TARGETS)}"
        diagnostics.error(policy.span("max_replicas"), "missing-key", message, "add one, or write `replicas: N`")
    for key in (key for key in targets if getattr(policy, key) is not None and lacks(policy, "max_replicas")):
        diagnostics.error(policy.span(key), "missing-key", f"`{key}` needs `max_replicas`", "add `max_replicas`")


def _exclude(model: Model, one: str, other: str, diagnostics: Diagnostics) -> None:
    if (first := model.node.get(one)) and (second := model.node.get(other)):
        conflict(first, second, f"`{one}` and `{other}` exclude each other", "keep one of them", diagnostics)


def _check_range(model: Model, least: str, most: str, diagnostics: Diagnostics) -> None:
    low, high = getattr(model, least), getattr(model, most)
    if low is not None and high is not None and high < low:
        nodes = model.node.entries
        conflict(nodes[least], nodes[most], f"`{most}` is below `{least}`", "swap them", diagnostics)
