"""Fits the tasks of a pipeline on one cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skyiac.compiler.diagnostics import Diagnostic, InvalidInputError, Related
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.work import reserved_memory

_SIZES = ("cpus", "memory", "accelerators", "disk_size")
_MUST_AGREE = ("cloud", "region", "zone", "instance_type", "image_id", "disks")
_HINT = "these tasks cannot share a cluster; `skyiac up` gives each its own"


@dataclass(frozen=True)
class Candidate:
    """A kind of node that fits every task, with the candidate of each task that it satisfies."""

    node: Resources
    per_task: tuple[Resources, ...]


def whole_cluster(tasks: Sequence[Task]) -> Task:
    """Return one task with the nodes, mounts and variables of all."""
    widest = max(tasks, key=lambda task: task.num_nodes)
    with_workdir = [task for task in tasks if task.workdir is not None]
    for task in with_workdir[1:]:
        if task.workdir != with_workdir[0].workdir:
            raise _conflict("the tasks have different workdirs", task, with_workdir[0], "workdir")
    mounts = {field: _all_mounts(tasks, field) for field in ("copies", "downloads", "buckets", "volumes", "host_paths")}
    envs = {name: value for task in reversed(tasks) for name, value in task.envs.items()}
    secrets = tuple(sorted({name for task in tasks for name in task.secrets}))
    return widest.but(workdir=with_workdir[0].workdir if with_workdir else None, envs=envs, secrets=secrets, **mounts)


def candidates(tasks: Sequence[Task]) -> list[Candidate]:
    """Return the kinds of node that fit every task.

    They follow the order of the task with the most candidates, and each other task adds its first compatible one.
    """
    leader = max(tasks, key=lambda task: len(task.candidates))
    found, conflicts = [], []
    for node in leader.candidates:
        per_task = []
        for task in tasks:
            options = [node] if task is leader else task.candidates
            agreeing = next((option for option in options if task is leader or not _clash(node, option)), None)
            if agreeing is None:
                key = _clash(node, options[0]) or ""
                conflicts.append(_conflict(f"the tasks need different `{key}`", task, leader, "resources", key))
                break
            node = _widen(node, agreeing)
            per_task.append(agreeing)
        else:
            found.append(Candidate(node, tuple(per_task)))
    if not found:
        raise conflicts[0]
    return found


def _all_mounts(tasks: Sequence[Task], field: str) -> tuple[Any, ...]:
    section = "volumes" if field in ("volumes", "host_paths") else "file_mounts"
    by_path: dict[str, tuple[Any, Task]] = {}
    for task in tasks:
        for mount in getattr(task, field):
            first, owner = by_path.setdefault(mount.path, (mount, task))
            if first != mount:
                raise _conflict(f"the tasks mount different things at `{mount.path}`", task, owner, section, mount.path)
    return tuple(mount for mount, _ in by_path.values())


def _clash(one: Resources, other: Resources) -> str | None:
    if one.accelerators and other.accelerators and one.accelerators.name != other.accelerators.name:
        return "accelerators"
    pairs = {key: (getattr(one, key), getattr(other, key)) for key in _MUST_AGREE}
    return next((key for key, (ours, theirs) in pairs.items() if ours and theirs and ours != theirs), None)


def _widen(node: Resources, other: Resources) -> Resources:
    changes = {key: getattr(other, key) for key in other.given if key not in node.given}
    changes |= {key: getattr(other, key) for key in _SIZES if _size(other, key) > _size(node, key)}
    changes["use_spot"] = node.use_spot and other.use_spot
    changes["ports"] = tuple(sorted({*node.ports, *other.ports}))
    changes["labels"] = other.labels | node.labels
    return node.but(**changes)


def _size(resources: Resources, key: str) -> float:
    sizes = {
        "cpus": resources.cpus.amount if resources.cpus else 0,
        "memory": reserved_memory(resources),
        "accelerators": resources.accelerators.count if resources.accelerators else 0,
        "disk_size": resources.disk_size if "disk_size" in resources.given else 0,
    }
    return sizes[key]


def _conflict(message: str, task: Task, other: Task, *path: str) -> InvalidInputError:
    related = (Related(other.span(*path), f"`{other.name}` has this"),)
    return InvalidInputError([Diagnostic("error", "pipeline-conflict", message, task.span(*path), _HINT, related)])
