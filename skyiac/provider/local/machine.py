"""Tells a path that is gone from one that is on a teammate's machine."""

import socket
from pathlib import Path

from skyiac.home import skyiac_home
from skyiac.remote.transport import UnreachableError


def this_machine() -> str:
    return socket.gethostname()


def is_at_hand(path: Path, machine: str) -> bool:
    """Whether `path`, which was made on `machine`, exists. Raises if only that machine could tell."""
    if path.exists():
        return True
    # A laptop's name changes with its network, so one's own SKYIAC_HOME counts as this machine too.
    is_ours = path.is_relative_to(skyiac_home()) and any(parent.exists() for parent in path.parents[:2])
    if machine == this_machine() or is_ours:
        return False
    raise UnreachableError(f"it is on {machine}, which is not this machine", f"run this on {machine}")
