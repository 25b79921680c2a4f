"""Records which local files were last sent to each cluster, so that `exec` can warn when they have changed since."""

import hashlib
import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skyiac.client.client import Client
from skyiac.client.specs import user_name
from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private
from skyiac.remote.node import Node

if TYPE_CHECKING:
    from skyiac.filetree.tree import FileTree

_FORMAT = 1


def remember(head: Node, trees: Mapping[str, "FileTree"], *, is_all: bool) -> None:
    """Record `trees`, by destination. Without `is_all`, the records of other destinations are kept."""
    before = _load(head)
    sources = ({} if is_all else before) | {path: (tree.root, tree.is_workdir) for path, tree in trees.items()}
    if sources != before:
        with suppress(OSError):
            write_private(_file(head), json.dumps({"format": _FORMAT, "sources": sources}).encode())


def warnings(client: Client, head: Node, *, with_workdir: bool) -> Iterator[str]:
    """Yield a warning for each way in which this user's next job would differ from their local files or setup."""
    with suppress(SkyiacError):  # An earlier release's agent lacks this request.
        default = client.call("default-version", user=user_name())
        if job_id := default["job_awaiting_setup"]:
            yield f"job {job_id} is waiting, and has not run its `setup` yet; this job may start before it does"
        sources = {path: source for path, source in _load(head).items() if with_workdir or not source[1]}
        for part in default["parts"]:
            if part["path"] in sources and "digest" in part:
                from skyiac.filetree.tree import FileTree

                root, is_workdir = sources[part["path"]]
                if Path(root).exists() and FileTree.with_cached_exclusions(root, is_workdir).digest() != part["digest"]:
                    what, fix = ("workdir", f"--workdir {shlex.quote(root)}") if is_workdir else ("mount", "skyiac up")
                    changed = f"the {what} {root} has changed since it was sent"
                    yield f"{changed}, and this job runs the old files; `{fix}` sends it"


def _load(head: Node) -> dict[str, tuple[str, bool]]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (note := json.loads(_file(head).read_bytes()))["format"] == _FORMAT:
            return {path: (root, is_workdir) for path, (root, is_workdir) in note["sources"].items()}
    return {}


def _file(head: Node) -> Path:
    name = hashlib.sha256(json.dumps([head.ip, head.agent_dir]).encode()).hexdigest()[:32]
    return skyiac_home() / "cache" / "sent" / name
