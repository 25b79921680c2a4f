"""A cgroup v2 for each job that names its memory, on a node whose cgroup is delegated to it.

The kernel then counts the job's memory itself, files in `/dev/shm` included, and kills it as a whole.
It gets no limit: on a node with room, a job may exceed its request.
"""

from __future__ import annotations

import os
from contextlib import suppress

from skyiac.runtime.directory import AgentDirectory, read_text
from skyiac.runtime.processes import Marks

_REST = "skyiac-node"
"""The child for all other processes, since a cgroup whose children have controllers can hold none itself."""
_JOB_PREFIX = "skyiac-job-"


def take_over(own: str, directory: AgentDirectory, marks: Marks) -> str | None:
    """Prepare the node's cgroup for children, and return it. `own` is ours. None if it is not the node's to manage."""
    path = os.path.dirname(own) if os.path.basename(own) == _REST else own
    try:
        if "memory" not in _words(f"{path}/cgroup.controllers") or not _is_delegated(path):
            return None
        service = directory.holder("serve")
        pids = list(map(int, _words(f"{path}/cgroup.procs")))
        # Such as a terminal's scope, which its user owns too.
        if any(pid != service and marks.serial_of(pid) is None and os.path.exists(f"/proc/{pid}") for pid in pids):
            return None
        os.makedirs(f"{path}/{_REST}", exist_ok=True)
        for _ in range(10):  # A process may fork before it is moved.
            for pid in _words(f"{path}/cgroup.procs"):
                with suppress(ProcessLookupError):
                    _write(f"{path}/{_REST}/cgroup.procs", pid)
        _write(f"{path}/cgroup.subtree_control", "+memory")
        for name in os.listdir(path):
            if name.startswith(_JOB_PREFIX):  # An earlier supervisor's.
                remove(f"{path}/{name}")
    except OSError:
        return None
    return path


def create(parent: str, key: str) -> str | None:
    """Make a task's cgroup, and return its directory. None if the kernel refuses."""
    path = f"{parent}/{_JOB_PREFIX}{key.replace('/', '.')}"
    try:
        os.makedirs(path, exist_ok=True)
        _write(f"{path}/memory.oom.group", 1)
    except OSError:
        remove(path)
        return None
    return path


def remove(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)


def counters(path: str) -> dict[str, int]:
    """The values in a file of `NAME VALUE` lines."""
    words = _words(path)
    return dict(zip(words[::2], map(int, words[1::2])))


def _is_delegated(path: str) -> bool:
    """systemd gives a delegated cgroup to the service's user, and from version 251 marks it, which root must go by."""
    if os.getuid():
        return os.stat(path).st_uid == os.getuid()
    return not {"user.delegate", "trusted.delegate"}.isdisjoint(os.listxattr(path))


def _words(path: str) -> list[str]:
    return (read_text(path) or "").split()


def _write(path: str, value: object) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(str(value).encode())
