"""The rules for paths on the nodes."""

import posixpath
from collections import ChainMap
from collections.abc import MutableMapping

from skyiac.compiler.credentials import holds_credential
from skyiac.compiler.diagnostics import Diagnostics, Related
from skyiac.compiler.model.task import Task
from skyiac.compiler.source import Span, has_login, quoted
from skyiac.compiler.tree import Node

_WORKDIR = "/~/sky_workdir"


def without_trailing_slash(path: str, span: Span, diagnostics: Diagnostics) -> str:
    bare = path.rstrip("/")
    if not bare or bare == path:
        return path
    message = "a `/` at the end of a path means nothing here, and SkyPilot refuses it"
    diagnostics.warning(span, "trailing-slash", message, f"write {quoted(bare)}")
    return bare


def warn_of_login(url: Node, diagnostics: Diagnostics) -> None:
    text = url.text or ""
    if (text.startswith("http") and has_login(text)) or holds_credential(text):
        message = "this URL holds a login, which will be shown in the plan"
        hint = "put it under `secrets`, and write `${NAME}` in its place"
        diagnostics.warning(url.span, "login-in-url", message, hint)


def check_destinations(task: Task, diagnostics: Diagnostics) -> None:
    """Report two mounts on one path, however it is spelt. Each candidate may have disks of its own."""
    workdir = task.node.get("workdir")
    shared = {_WORKDIR: Related(workdir.name_span, "the workdir goes there")} if workdir else {}
    for section in ("file_mounts", "volumes"):
        for path, node in task.node.at(section).entries.items():
            _claim(path, node.name_span, shared, diagnostics)
    for disks in {id(candidate.disks): candidate.disks for candidate in task.candidates}.values():
        taken = ChainMap({}, shared)
        for disk in disks:
            if path_node := disk.node.get("path"):  # One from `file_mounts` has none, and is claimed above.
                _claim(disk.path, path_node.span, taken, diagnostics)


def _claim(path: str, span: Span, taken: MutableMapping[str, Related], diagnostics: Diagnostics) -> None:
    place = posixpath.normpath("/" + posixpath.join(_WORKDIR, f"/{path}" if path[:1] == "~" else path).lstrip("/"))
    if not path or place == "/" or "://" in path:
        message = f"nothing can be mounted at {quoted(path)}" if path else "this mount has no path"
        diagnostics.error(span, "invalid-path", message, "the path on the node comes first, such as `/data`")
    elif other := taken.get(place):
        if (other.span.line or 0) > (span.line or 0) and place != _WORKDIR:
            span, other = other.span, other._replace(span=span)
        message = f"two things are mounted at {quoted(path)}"
        diagnostics.error(span, "duplicate-mount", message, "give one of them another path", other)
    else:
        taken[place] = Related(span, "first used here")
