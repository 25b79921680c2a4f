"""The rules for paths on the nodes."""

import posixpath
from collections.abc import Iterable

from skyiac.compiler.diagnostics import Diagnostics, Related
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
    if (url.text or "").startswith("http") and has_login(url.text or ""):
        message = "this URL holds a login, which will be shown in the plan"
        hint = "put it under `secrets`, and write `${NAME}` in its place"
        diagnostics.warning(url.span, "login-in-url", message, hint)


def check_destinations(mounts: Iterable[tuple[str, Span]], workdir: Node | None, diagnostics: Diagnostics) -> None:
    """No two things may land on one path, however it is spelt."""
    taken = {_WORKDIR: Related(workdir.name_span, "the workdir goes there")} if workdir else {}
    for path, span in sorted(mounts, key=lambda mount: mount[1].line or 0):
        place = posixpath.normpath("/" + posixpath.join(_WORKDIR, f"/{path}" if path[:1] == "~" else path).lstrip("/"))
        if not path or place == "/" or "://" in path:
            message = f"nothing can be mounted at {quoted(path)}" if path else "this mount has no path"
            diagnostics.error(span, "invalid-path", message, "the path on the node comes first, such as `/data`")
        elif place in taken:
            message = f"two things are mounted at {quoted(path)}"
            diagnostics.error(span, "duplicate-mount", message, "give one of them another path", taken[place])
        else:
            taken[place] = Related(span, "first used here")
