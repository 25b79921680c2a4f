"""Summarises a task as JSON, for `validate` and for policy code."""

from typing import Any

from skyiac.compiler.front.variables import TaskWithSecrets
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.targets import find_spec


def task_summary(task: Task, written: TaskWithSecrets) -> dict[str, Any]:
    envs = written.node.at("envs").entries.keys() | written.secret_envs
    return {
        "name": task.name,
        "num_nodes": task.num_nodes,
        "priority": task.job.priority,
        "envs": {name: task.envs.get(name) for name in sorted(envs)},
        "secrets": [name for name in task.secrets if name not in written.secret_envs],
        "ordered": task.ordered,
        "candidates": [_as_skypilot_reports(candidate) for candidate in task.candidates],
    }


def candidate_summary(candidate: Resources) -> dict[str, Any]:
    accelerator = candidate.accelerators
    return {
        "cloud": candidate.cloud,
        "region": candidate.region,
        "zone": candidate.zone,
        "instance_type": candidate.instance_type,
        "accelerators": accelerator and {accelerator.name: accelerator.count},
        "cpus": candidate.cpus and str(candidate.cpus),
        "memory": candidate.memory and str(candidate.memory),
        "use_spot": candidate.use_spot,
        "disk_size": candidate.disk_size,
        "ports": [str(ports) for ports in candidate.ports] or None,
    }


def _as_skypilot_reports(candidate: Resources) -> dict[str, Any]:
    """Return the summary in SkyPilot's spelling: an accelerator keeps its case, and some regions get a prefix."""
    summary = candidate_summary(candidate)
    if candidate.region and (spec := find_spec(candidate.cloud)):
        summary["region"] = spec.skypilot_region_prefix + candidate.region
    if accelerator := candidate.accelerators:
        typed = (candidate.node.entries["accelerators"].text or "").partition(":")[0].strip()
        if typed.lower() == accelerator.name.lower():
            summary["accelerators"] = {typed: accelerator.count}
    return summary
