"""Merges a stronger layer of config into a weaker one."""

from collections.abc import Callable

from skyiac.compiler.tree import Node
from skyiac.targets import all_specs


def merge(weaker: Node, stronger: Node) -> Node:
    """Merge two values: maps by key, a list is replaced, and a null sets nothing.

    A target may have other rules for a key.
    """
    if stronger.value is None:
        return weaker
    if not (isinstance(weaker.value, dict) and isinstance(stronger.value, dict)):
        return stronger
    entries = dict(weaker.value)
    for name, node in stronger.value.items():
        entries[name] = _merge_for(name)(entries[name], node) if name in entries else node
    return stronger._replace(value=entries)


def _merge_for(key: str) -> Callable[[Node, Node], Node]:
    return next((spec.config_merges[key].load() for spec in all_specs() if key in spec.config_merges), merge)
