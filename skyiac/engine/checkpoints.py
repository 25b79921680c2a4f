"""The files of a new stack in a directory backend, as `pulumi stack init` writes them."""

import json
import os
import uuid
from contextlib import suppress
from pathlib import Path

_LAYOUT = "version: 1\n"


def write_empty_stack(backend: Path, project: str, stack: str) -> bool:
    """False if that is for the engine to do or to refuse: the stack exists, or the backend is of another kind."""
    root = backend / ".pulumi"
    empty = {"version": 3, "checkpoint": {"stack": f"organization/{project}/{stack}"}}
    try:
        if not root.exists():
            _write_once(root / "meta.yaml", _LAYOUT)
        if (root / "meta.yaml").read_text() != _LAYOUT:
            return False
        _write_once(root / "stacks" / project / f"{stack}.json", json.dumps(empty))
    except OSError:
        return False
    return True


def mend_layout(backend: Path) -> None:
    """The engine writes this file once, and refuses the whole backend if it is cut short."""
    path = backend / ".pulumi" / "meta.yaml"
    with suppress(OSError, ValueError):
        if (text := path.read_text()) != _LAYOUT and _LAYOUT.startswith(text):
            path.write_text(_LAYOUT)


def _write_once(path: Path, text: str) -> None:
    """Whole or not at all, and with the user's own umask, since a team may share the directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with scratch.open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.link(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
