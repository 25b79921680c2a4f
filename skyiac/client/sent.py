"""Which local files this machine last sent to each cluster, so that `exec` can tell when they have changed since."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skyiac.client.client import Client, user_name
from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private
from skyiac.remote.node import Node

if TYPE_CHECKING:
    from skyiac.filetree import FileTree

_FORMAT = 1


def remember(head: Node, trees: Mapping[str, "FileTree"], *, is_all: bool) -> None:
    """`trees` is by destination. Unless they are all, the other destinations stay as they were."""
    before = _load(head)
    sources = ({} if is_all else before) | {path: (tree.root, tree.is_workdir) for path, tree in trees.items()}
    if sources != before:
        with suppress(OSError):
            write_private(_file(head), json.dumps({"format": _FORMAT, "sources": sources}).encode())


def changed_sources(client: Client, head: Node, *, with_workdir: bool) -> list[tuple[str, bool]]:
    """The local paths that differ from what this user's next job would run, each with whether it is the workdir."""
    if not (sources := {path: source for path, source in _load(head).items() if with_workdir or not source[1]}):
        return []
    from skyiac.filetree import FileTree

    changed = []
    with suppress(SkyiacError):
        for part in client.call("default-version", user=user_name())["parts"]:
            if part["path"] in sources and "digest" in part:
                root, is_workdir = sources[part["path"]]
                if Path(root).exists() and FileTree.like_last(root, is_workdir).digest() != part["digest"]:
                    changed.append((root, is_workdir))
    return changed


def _load(head: Node) -> dict[str, tuple[str, bool]]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (note := json.loads(_file(head).read_bytes()))["format"] == _FORMAT:
            return {path: (root, is_workdir) for path, (root, is_workdir) in note["sources"].items()}
    return {}


def _file(head: Node) -> Path:
    name = hashlib.sha256(json.dumps([head.ip, head.agent_dir]).encode()).hexdigest()[:32]
    return skyiac_home() / "cache" / "sent" / name
