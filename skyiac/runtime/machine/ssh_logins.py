"""Ends the SSH connections to this account that were opened with a key which has since been replaced."""

from __future__ import annotations

import os
import re
import signal
from contextlib import suppress
from typing import Collection, Iterable, NamedTuple, Sequence

from skyiac.runtime import processes

_CONNECTION = re.compile(r"sshd(-session)?: [^\s/\[]+(@\S+)?")
"""The title of the process that serves one connection. A listener's and a monitor's have more words."""


class Process(NamedTuple):
    pid: int
    parent: int
    title: str
    client: str | None = None
    """The address from which its login came."""


def end_others(peers: Sequence[str]) -> None:
    found = filter(None, (_read(int(name)) for name in os.listdir("/proc") if name.isdigit()))
    processes.send(connections_to_end(found, os.getpid(), peers), signal.SIGKILL)


def connections_to_end(table: Iterable[Process], own: int, peers: Collection[str]) -> list[int]:
    """All but that of the process `own`, and those of the cluster's other nodes, over which a job may run `mpirun`."""
    by_pid = {each.pid: each for each in table}
    spared = {each.parent for each in by_pid.values() if each.client in peers}
    while own in by_pid:
        spared.add(own)
        own = by_pid[own].parent
    return [pid for pid, each in by_pid.items() if _CONNECTION.fullmatch(each.title) and pid not in spared]


def _read(pid: int) -> Process | None:
    """The process, if it is this account's. The owner of its files does not tell: those of sshd's are root's."""
    with suppress(OSError):
        status = dict(re.findall(rb"^(Uid|PPid):\s+(\d+)", _content(pid, "status"), re.MULTILINE))
        if int(status[b"Uid"]) != os.getuid():
            return None
        title, login = _content(pid, "cmdline").replace(b"\0", b" ").strip().decode(errors="replace"), None
        with suppress(OSError):
            login = re.search(rb"(?:^|\0)SSH_CONNECTION=([^ \0]+)", _content(pid, "environ"))
        return Process(pid, int(status[b"PPid"]), title, login[1].decode() if login else None)
    return None


def _content(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
