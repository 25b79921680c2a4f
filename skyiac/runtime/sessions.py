"""Detects whether somebody is logged in to this node. On a shared host, a login to the host itself does not count."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress

from skyiac.runtime import processes
from skyiac.runtime.directory import AgentDirectory, read_text

_OWN_COMMANDS = {"admin", "bridge"}
"""The commands that are not logins: skyiac runs them over SSH to poll, as `status` and the controller do all day."""


def begin(directory: AgentDirectory) -> None:
    """Count as a session until this process ends. The lock survives `exec`, and no child that is left behind has it."""
    with suppress(OSError):
        descriptor = os.open(_lock(directory), os.O_RDWR | os.O_CREAT, 0o600)
        os.set_inheritable(descriptor, True)
        fcntl.lockf(descriptor, fcntl.LOCK_SH)


def is_open(directory: AgentDirectory, home: str) -> bool:
    return _is_locked(directory) or any(_is_login(pid, home) for pid in _children_of_sshd())


def _lock(directory: AgentDirectory) -> str:
    return f"{directory.local}/sessions.lock"


def _is_locked(directory: AgentDirectory) -> bool:
    try:
        with open(_lock(directory), "rb+") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, (BlockingIOError, PermissionError))
    return False


def _children_of_sshd() -> list[int]:
    parents = processes.parents()
    servers = {pid for pid in set(parents.values()) if (read_text(f"/proc/{pid}/comm") or "").startswith("sshd")}
    return [pid for pid, parent in parents.items() if parent in servers]


def _is_login(pid: int, home: str) -> bool:
    words = (read_text(f"/proc/{pid}/cmdline") or "").split("\0")
    is_skyiac = "-I" in words and not _OWN_COMMANDS.isdisjoint(words)
    return not is_skyiac and f"HOME={home}" in (read_text(f"/proc/{pid}/environ") or "").split("\0")
