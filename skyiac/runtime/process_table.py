"""Reads from `/proc` the facts about a job's processes that stopping them depends on."""

from __future__ import annotations

import os
import re
import signal
import stat
from contextlib import suppress
from typing import Iterable, NamedTuple

from skyiac.runtime.directory import read_text

_SHELLS = {"bash", "sh", "dash", "ash", "ksh", "zsh"}
_PF_FORKNOEXEC = 0x40


class OpenFile(NamedTuple):
    descriptor: int
    target: str
    """A path, or `pipe:[INODE]`."""
    is_writable: bool


class Process(NamedTuple):
    pid: int
    parent: int
    name: str = ""
    group: int = 0
    session: int = 0
    is_shell: bool = False
    is_fork: bool = False
    """Whether it still runs its parent's program, having not called `exec`."""
    is_stopped: bool = False
    catches_term: bool = False
    ignores_term: bool = False
    has_pending_term: bool = False
    has_exit_trap: bool = False
    files: tuple[OpenFile, ...] = ()


def read(pids: Iterable[int]) -> list[Process]:
    """The processes that are alive. This opens none of their files and reads none of their memory: either can hang."""
    found = []
    for pid in pids:
        directory, program = f"/proc/{pid}", ""
        with suppress(OSError):
            program = os.readlink(f"{directory}/exe")
        texts = read_text(f"{directory}/stat") or "", read_text(f"{directory}/status") or ""
        if process := parse(*texts, program, _open_files(directory)):
            found.append(process)
    return found


def parse(stat_text: str, status_text: str, program: str, files: Iterable[OpenFile]) -> Process | None:
    """The process with this `stat`, `status` and executable path. None if it has exited."""
    head, _, tail = stat_text.rpartition(")")
    fields = tail.split()
    if not head or not status_text or (fields[0] in "ZX" and int(fields[17]) <= 1):
        return None
    pid, _, name = head.partition(" (")
    masks = dict(re.findall(r"^(Sig...|ShdPnd):\s+([0-9a-f]+)", status_text, re.MULTILINE))

    def has(mask: str, number: int) -> bool:
        return bool(int(masks.get(mask, "0"), 16) >> (number - 1) & 1)

    is_shell = name in _SHELLS or os.path.basename(program) in _SHELLS
    ignores = has("SigIgn", signal.SIGTERM)
    # A program blocks it to take it from a thread or a signalfd. A shell only does while it forks.
    blocks = has("SigBlk", signal.SIGTERM) and not is_shell
    return Process(
        pid=int(pid),
        parent=int(fields[1]),
        name=name,
        group=int(fields[2]),
        session=int(fields[3]),
        is_shell=is_shell,
        is_fork=bool(int(fields[6]) & _PF_FORKNOEXEC),
        is_stopped=fields[0] == "T",
        catches_term=(has("SigCgt", signal.SIGTERM) or blocks) and not ignores,
        ignores_term=ignores,
        has_pending_term=has("ShdPnd", signal.SIGTERM),
        # For an EXIT trap, bash catches every fatal signal, even one that no script has a use for.
        has_exit_trap=is_shell and has("SigCgt", signal.SIGVTALRM),
        files=tuple(file for file in files if not file.target.startswith(("/dev/null", "socket:", "anon_inode:"))),
    )


def _open_files(directory: str) -> list[OpenFile]:
    files = []
    with suppress(OSError):
        for name in os.listdir(f"{directory}/fd"):
            with suppress(OSError):
                link = f"{directory}/fd/{name}"
                files.append(OpenFile(int(name), os.readlink(link), bool(os.lstat(link).st_mode & stat.S_IWUSR)))
    return files
