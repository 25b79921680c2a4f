"""Stacks config layers. Only trees are handled here, so that a quick command needs no models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from skyiac.compiler.diagnostics import Diagnostics, Related, did_you_mean
from skyiac.compiler.merge import merge
from skyiac.compiler.source import NOWHERE, quoted
from skyiac.compiler.tree import KeyPath, Node, dotted
from skyiac.targets import canonical_cloud

Level = Literal["site", "user", "project", "task", "flag"]

_UPPER_BOUNDS = (("policy", "max_hourly_cost"), ("policy", "total"), ("policy", "per_user"))


@dataclass(frozen=True)
class Layer:
    level: Level
    node: Node
    is_skypilots: bool = False

    @property
    def is_trusted(self) -> bool:
        """Whether only the machine's administrator or user can have written the layer, and no pull request."""
        return self.level in ("site", "user")

    @property
    def name(self) -> str:
        """What `config show` calls the layer."""
        return "--config" if self.level == "flag" else _layer_name(self.level, self.is_skypilots)


def file_origin(level: Level, is_skypilots: bool = False) -> str:
    """Return the `Span.origin` of the values in a config file."""
    return f"{_layer_name(level, is_skypilots)} config"


def _layer_name(level: Level, is_skypilots: bool) -> str:
    return f"SkyPilot {level}" if is_skypilots else level


def stack(layers: Sequence[Layer], diagnostics: Diagnostics) -> Node:
    """Return all layers, weakest first, as one tree. The active workspace ranks between files and task."""
    files = _over(Node({}), (layer.node for layer in layers if layer.level not in ("task", "flag")), diagnostics)
    request = [layer.node for layer in layers if layer.level in ("task", "flag")]
    whole = _over(files, request, diagnostics)
    workspace = _active_workspace(whole, diagnostics)
    return _over(files, [workspace, *request], diagnostics) if workspace else whole


def _over(tree: Node, stronger: Iterable[Node], diagnostics: Diagnostics) -> Node:
    for node in stronger:
        if isinstance(node.value, dict):
            tree = keep_limits(tree, merge(tree, node), diagnostics)
    return tree


def _active_workspace(tree: Node, diagnostics: Diagnostics) -> Node | None:
    name = tree.get("active_workspace")
    workspaces = tree.at("workspaces").entries
    if name and name.text and name.text != "default" and name.text not in workspaces:
        hint = did_you_mean(name.text, workspaces) or "define it under `workspaces` in a config file"
        diagnostics.error(name.span, "unknown-workspace", f"there is no workspace {quoted(name.text)}", hint)
    return workspaces.get((name and name.text) or "default")


def keep_limits(before: Node, after: Node, diagnostics: Diagnostics) -> Node:
    """Return `after`, with each limit of `before` that it loosens put back."""
    for path, old in before.leaves():
        new = after.get(*path)
        if new is old or not (kept := _tighter(_outside_workspace(path), old, new)):
            continue
        after = after.put(path, kept)
        is_implied = new and new.items and all(item in kept.items or item.span == NOWHERE for item in new.items)
        if not is_implied:
            message = f"{quoted(dotted(path))} can only be tightened"
            hint = "change it where it was first set"
            diagnostics.warning((new or after).place, "policy-loosened", message, hint, Related(old.place, "set here"))
    return after


def _tighter(path: KeyPath, old: Node, new: Node | None) -> Node | None:
    """Return what must stand in place of `new`, if that loosens a limit."""
    if path[:2] in _UPPER_BOUNDS and isinstance(old.value, int | float):
        return None if new and isinstance(new.value, int | float) and new.value <= old.value else old
    if (path[1:] == ("disabled",) or path == ("policy", "require_saved_plan")) and old.value is True:
        return None if new and new.value is True else old
    if path == ("allowed_clouds",) and isinstance(old.value, tuple):
        if new is None or not isinstance(new.value, tuple):
            return old
        allowed = set(map(_cloud_name, old.items))
        both = tuple(item for item in new.items if _cloud_name(item) in allowed)
        return None if len(both) == len(new.items) else new._replace(value=both)
    return None


def _cloud_name(node: Node) -> str:
    return canonical_cloud(node.text or "")


def _outside_workspace(path: KeyPath) -> KeyPath:
    return path[2:] if path[0] == "workspaces" else path
