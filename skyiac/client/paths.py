"""Resolves a path, as a task or a user writes it, to the path on a node."""

import posixpath
from collections.abc import Mapping
from pathlib import PurePosixPath

from skyiac.errors import SkyiacError
from skyiac.remote.node import Node


def path_on_node(node: Node, path: str, mounts: Mapping[str, str]) -> str:
    """The real path on the node. A relative path starts in `~/sky_workdir`.

    `mounts` maps paths that only jobs see to their real locations. A node on this machine consists of its home and its
    mounts: any other path is refused.
    """
    seen = _absolute(node, path)
    real = {_absolute(node, point): _absolute(node, location) for point, location in mounts.items()}
    for point in (seen, *seen.parents):
        if point in real:
            return str(real[point] / seen.relative_to(point))
    if not seen.is_relative_to(node.home) and node.connect().local_path(str(seen)) is not None:
        known = ", ".join(["~", *sorted(mounts)])
        raise SkyiacError(
            "outside-node", f"{path} is this machine's own, not part of the local node", f"use a path under {known}"
        )
    return str(seen)


def portable_path(head: Node, path: str, mounts: Mapping[str, str]) -> tuple[str, bool]:
    """A form of `path` that means the same on every node, and whether it exists only through `mounts`."""
    seen = _absolute(head, path)
    if path_on_node(head, path, mounts) != str(seen):
        return str(seen), True
    return (str("~" / seen.relative_to(head.home)) if seen.is_relative_to(head.home) else str(seen)), False


def _absolute(node: Node, path: str) -> PurePosixPath:
    if path == "~" or path.startswith("~/"):
        path = node.home + path[1:]
    normal = posixpath.normpath(posixpath.join(node.home, "sky_workdir", path))
    return PurePosixPath("/", normal.lstrip("/"))
