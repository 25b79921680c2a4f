"""Merges a task's or a volume's keys into weaker ones: those of a file that it extends, or of its own file."""

from skyiac.compiler.front.flags import RESOURCE_KEYS, drop_resources
from skyiac.compiler.merge import merge
from skyiac.compiler.tree import Node

_ALTERNATIVES = ("any_of", "ordered")
_SPELLINGS = (RESOURCE_KEYS["gpus"], _ALTERNATIVES)
"""Keys that replace each other, and whole: merged by key, `{H100: 8}` over `{L4: 1}` would be a choice of two."""
_WHOLE = (("workdir",), ("resources", "image_id"))
"""Maps that are one value."""
_SIZES: dict[tuple[str, ...], tuple[tuple[str, str], ...]] = {
    ("service",): (("replicas", "replica_policy"),),
    ("pool",): (("workers", "min_workers"), ("workers", "max_workers")),
}
"""Keys for a fixed size and for a range, which exclude each other."""
_WHOLE_ENTRIES = ("file_mounts", "volumes", "envs", "secrets")


def inherit(weaker: Node, stronger: Node) -> Node:
    """Merge maps by key. Anything else replaces the weaker value, and a null removes it."""
    return _merge(_without_replaced(weaker, stronger.at("resources")), stronger, ())


def _without_replaced(task: Node, resources: Node) -> Node:
    """Drop what would conflict with `resources`, or win over it: other spellings, and the keys of alternatives."""
    given = set(resources.entries)
    replaced = {key for keys in _SPELLINGS if given.intersection(keys) for key in keys}
    if given & {"infra", "cloud"}:
        replaced |= set(RESOURCE_KEYS["infra"])
    elif "region" in given:
        replaced.add("zone")
    merged = {key for key in given - replaced if resources.at(key).entries and task.at("resources", key).entries}
    return drop_resources(task, tuple((given | replaced) - merged))


def _merge(weaker: Node, stronger: Node, path: tuple[str, ...]) -> Node:
    is_whole = path in _WHOLE or (len(path) == 2 and path[0] in _WHOLE_ENTRIES)
    if is_whole or not (isinstance(weaker.value, dict) and isinstance(stronger.value, dict)):
        return stronger
    if path == ("config",):
        return merge(weaker, stronger)
    entries = dict(weaker.value)
    for fixed, ranged in _SIZES.get(path, ()):
        if fixed in stronger.value or ranged in stronger.value:
            entries.pop(ranged if fixed in stronger.value else fixed, None)
    for name, node in stronger.value.items():
        entries[name] = _merge(entries[name], node, (*path, name)) if name in entries else node
    if path in (("file_mounts",), ("volumes",)):
        entries = {name: node for name, node in entries.items() if node.value is not None or name not in weaker.value}
    return stronger._replace(value=entries)
