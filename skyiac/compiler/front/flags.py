"""Puts `Overrides` into a task's tree, each placed at its flag, so that they are checked like the file's own keys."""

from skyiac.compiler.overrides import DOWN_FLAG, IDLE_FLAG, Overrides
from skyiac.compiler.source import Span
from skyiac.compiler.tree import Node

# For each override of `resources`: the key that it sets, then the other keys that it replaces.
RESOURCE_KEYS = {
    "infra": ("infra", "cloud", "region", "zone"),
    "gpus": ("accelerators", "gpus"),
    "cpus": ("cpus",),
    "memory": ("memory",),
    "use_spot": ("use_spot",),
}
_TASK_PATHS = {
    "num_nodes": ("num_nodes",),
    "workdir": ("workdir",),
    "priority": ("job", "priority"),
    "preemptible": ("job", "preemptible"),
    "max_runtime": ("job", "max_runtime"),
}


def flag_node(overrides: Overrides, name: str) -> Node | None:
    value = getattr(overrides, name)
    return None if value is None else Node.of(value, Span(origin=f"--{name.replace('_', '-')}"))


def apply_flags(task: Node, overrides: Overrides) -> Node:
    for name, keys in RESOURCE_KEYS.items():
        if node := flag_node(overrides, name):
            task = drop_resources(task, keys)
            if (node.text or "").lower() != "none" and (name, node.text) != ("gpus", "0"):
                task = _put(task, ("resources", keys[0]), node)
    if overrides.no_service:
        task = task.drop("service")
    if overrides.priority is not None:
        task = drop_resources(task, ("priority",))
    for name, path in _TASK_PATHS.items():
        if node := flag_node(overrides, name):
            task = _put(task, path, node)
    return _with_autostop(task, overrides) if overrides.down or overrides.idle_minutes is not None else task


def _with_autostop(task: Node, overrides: Overrides) -> Node:
    """Apply `-i` and `--down`. The keys of the file's `autostop` that no flag sets stay."""
    at = DOWN_FLAG if overrides.down else IDLE_FLAG
    wait_for = task.get("resources", "autostop", "wait_for")
    # The 0 minutes of a bare `--down`, as a time limit, would end the job as it starts.
    keeps_limit = overrides.idle_minutes is None and wait_for is not None and str(wait_for.value).lower() == "none"
    minutes = {} if keeps_limit else {"idle_minutes": overrides.idle_minutes or 0}
    node = Node.of(minutes | ({"down": True} if overrides.down else {}), at)
    for key in ("idle_minutes", "down", "wait_for", "hook", "hook_timeout"):
        if (written := task.get("resources", "autostop", key)) and not node.get(key):
            node = node.put((key,), written)
    return _put(drop_resources(task, ("autostop",)), ("resources", "autostop"), node)


def _put(task: Node, path: tuple[str, ...], node: Node) -> Node:
    section = task.get(*path[:-1])
    # A section of the wrong type stays, to be reported.
    return task if section and not isinstance(section.value, dict) else task.put(path, node)


def drop_resources(task: Node, keys: tuple[str, ...]) -> Node:
    resources = task.get("resources")
    if resources is None:
        return task
    for group in ("any_of", "ordered"):
        if (alternatives := resources.get(group)) and alternatives.items:
            remaining = tuple(alternative.drop(*keys) for alternative in alternatives.items)
            resources = resources.put((group,), alternatives._replace(value=remaining))
    return task.put(("resources",), resources.drop(*keys))
