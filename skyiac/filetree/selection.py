"""The files that `job.setup_inputs` names, among those that a task sends."""

import hashlib
import posixpath
import stat
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from skyiac.filetree.snapshot import Snapshot


def select(pattern: str, snapshots: Mapping[str, Snapshot]) -> dict[str, tuple[int, str]]:
    """The entries at or under a path or glob on the node. `snapshots` maps each destination to its snapshot."""
    whole = _on_node(pattern)
    globs = [form + below for form in {whole, whole.replace("/**/", "/")} for below in ("", "/*")]
    entries = (
        (f"{root}/{path}" if path else root, entry)
        for root, snapshot in sorted({_on_node(destination): each for destination, each in snapshots.items()}.items())
        for path, entry in snapshot.listing.items()
    )
    return {path: entry for path, entry in entries if path == whole or any(fnmatchcase(path, glob) for glob in globs)}


def digest_of_selection(patterns: Sequence[str], snapshots: Mapping[str, Snapshot]) -> str:
    selected = sorted(item for pattern in patterns for item in select(pattern, snapshots).items())
    has_link = any(stat.S_ISLNK(mode) for _, (mode, _) in selected)  # It may lead to any of the files.
    inputs = (
        sorted(each.digest for each in snapshots.values()) if has_link else [(p, entry[1]) for p, entry in selected]
    )
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()


def _on_node(path: str) -> str:
    return posixpath.normpath(path if path.startswith(("~", "/")) else f"~/sky_workdir/{path}")
