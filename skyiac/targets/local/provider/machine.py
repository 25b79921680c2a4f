"""Finds a local node or volume, and tells one that is gone from one that has moved or is on another machine.

A stack stores the path, which holds the `SKYIAC_HOME` of the time, with the machine's name and the id of that home.
Neither a path nor a host name is unique, so only the id proves that what is missing has been deleted.
"""

import os
import secrets
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private
from skyiac.remote.transport import UnreachableError

Stored = Mapping[str, Any]
"""A resource's outputs. Those of the first release have no `home_id`."""


def this_machine() -> str:
    return socket.gethostname()


def identify(home: Path) -> str | None:
    """Return the home's id, which is made when first asked for, and moves with the home."""
    write_private(home / "id", secrets.token_hex(8).encode(), overwrite=False)
    return _id_of(home)


def find_node(stored: Stored) -> Path:
    """Return a node's directory: where it is now, or where it is provably gone from.

    Raises if that cannot be told from here.
    """
    directory = Path(stored["directory"])
    found = _find(stored, directory.parents[1], f"nodes/{directory.name}", os.path.isdir)
    if stored["machine"] != this_machine() and _runs_on_another_machine(found):
        raise _elsewhere(stored["machine"])
    return found


def require_unmoved(stored: Stored, cluster: str) -> None:
    """Raise if a node's home has moved. Its virtual environment, links and processes all hold its path."""
    directory, found = Path(stored["directory"]), find_node(stored)
    if found != directory and found.is_dir():
        old, new = directory.parents[1], found.parents[1]
        message = f"SKYIAC_HOME has moved from {old} to {new}, and a local node works only where it was made"
        hint = f"its files are whole, in {found}: make {old} a link to {new}, or delete it with `skyiac down {cluster}`"
        raise SkyiacError("home-moved", message, hint)


def find_volume(stored: Stored, inputs: Mapping[str, Any]) -> Path:
    """Return a volume's directory, as `find_node` does a node's. A volume moves with its home."""
    path = Path(stored["path"])
    if inputs.get("host_path"):
        return _find(stored, skyiac_home(), str(path), os.path.isdir)

    def matches(data: Path) -> bool:
        """Return whether `data` is this volume. Another home may have one of the same name."""
        if inputs.get("borrowed"):
            return data == path and os.path.isdir(data)
        return _text_of(data.with_name("owner")) == str(inputs["label"])

    return _find(stored, path.parents[2], f"volumes/{path.parent.name}/data", matches)


def _find(stored: Stored, stored_home: Path, path: str, matches: Callable[[Path], bool]) -> Path:
    # The home with the id comes first: after a move, a job that still runs may make part of the old path again.
    homes = sorted((stored_home, skyiac_home()), key=lambda home: _id_of(home) != stored.get("home_id", ""))
    if found := next((home / path for home in homes if matches(home / path)), None):
        return found
    is_same_name = stored["machine"] == this_machine()
    if home_id := stored.get("home_id"):
        if home := next((home for home in homes if _id_of(home) == home_id), None):
            return home / path
    elif is_same_name and os.access(stored_home, os.R_OK | os.X_OK):
        return stored_home / path
    if not is_same_name:
        raise _elsewhere(stored["machine"])
    raise UnreachableError(
        f"it was made in another SKYIAC_HOME, at {stored_home}, which has moved, is another user's, or is on another "
        f"machine called {stored['machine']}",
        f"run this with that SKYIAC_HOME; {_IF_LOST}",
    )


_IF_LOST = "if that is gone for good, `skyiac down --forget` or `skyiac volumes forget` removes the stack"


def _elsewhere(machine: str) -> UnreachableError:
    return UnreachableError(f"it is on {machine}, which is not this machine", f"run this on {machine}; {_IF_LOST}")


def _runs_on_another_machine(node: Path) -> bool:
    """Return whether the node's agent runs elsewhere, from who holds its lock.

    A host name does not tell: machines can share a home, and a laptop's name changes.
    """
    import psutil

    from skyiac.runtime.directory import AgentDirectory

    if (agent := AgentDirectory(str(node / "agent")).holder("agent")) is None:
        return False
    with suppress(psutil.Error):
        return not any(node.name in word for word in psutil.Process(agent).cmdline())
    return True


def _id_of(home: Path) -> str | None:
    return _text_of(home / "id")


def _text_of(path: Path) -> str | None:
    with suppress(OSError, ValueError):
        return path.read_text()
    return None
