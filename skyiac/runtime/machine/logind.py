"""Keeps systemd-logind from harming jobs when an SSH connection closes.

Once a user's last session has ended, logind deletes their shared memory and semaphores (`RemoveIPC`), even those that a
system service uses. With `KillUserProcesses`, it also kills what is left in each session. Lingering prevents the first,
and running as a service the second.
"""

from __future__ import annotations

import glob
import os
import re
import signal
from contextlib import suppress
from typing import Mapping

from skyiac.runtime import daemons
from skyiac.runtime.directory import AgentDirectory, read_text
from skyiac.runtime.machine.claims import user_name
from skyiac.runtime.programs import login_home, run

_AGENT_DIRECTORIES = (".skyiac-agent", ".skyiac-pool/nodes/*/agent")
_SESSION_DAEMON = "session"


def is_lingering() -> bool:
    return os.path.exists(f"/var/lib/systemd/linger/{user_name()}")


def set_lingering(is_on: bool, *, may_sudo: bool) -> bool:
    """Turn lingering on or off. Returns whether that was allowed."""
    argv = ["loginctl", "--no-ask-password", "enable-linger" if is_on else "disable-linger", user_name()]
    if run(argv, timeout=20).returncode == 0:
        return True
    return may_sudo and run(["sudo", "-n", *argv], timeout=20).returncode == 0


def kills_at_logout() -> bool:
    """Whether what this process starts is killed when its connection closes."""
    if not _is_in_session("self"):
        return False
    lines = run(["loginctl", "show-session"], timeout=20).stdout.splitlines()  # With no id, logind's own settings.
    return kills_processes_of(user_name(), dict(line.split("=", 1) for line in lines if "=" in line))


def kills_processes_of(user: str, settings: Mapping[str, str]) -> bool:
    """Whether logind kills this user's processes at logout, by the rule of logind.conf(5)."""
    only = settings.get("KillOnlyUsers", "").split()
    if user in (settings.get("KillExcludeUsers", "").split() or ["root"]):
        return False
    return user in only if only else settings.get("KillUserProcesses") == "yes"


def outliving_logout() -> list[str]:
    """The prefix for a command that must outlive this connection."""
    if not (kills_at_logout() and is_lingering()):
        return []
    return ["env", f"XDG_RUNTIME_DIR=/run/user/{os.getuid()}", "systemd-run", "--user", "--scope", "--quiet"]


def hold_session() -> None:
    """Leave a process in this session for each node that runs outside any session, as after a start by cron.

    A session lasts for as long as it has a process, so a user who may not linger is then never fully logged out.
    """
    if os.getuid() == 0 or is_lingering() or not _is_in_session("self"):
        return
    for path in (path for each in _AGENT_DIRECTORIES for path in glob.glob(f"{glob.escape(login_home())}/{each}")):
        directory = AgentDirectory(path)
        if _runs_outside_sessions(directory) and directory.holder(_SESSION_DAEMON) is None:
            with suppress(OSError):
                if os.fork() == 0:
                    _run_session_daemon(directory)


def _runs_outside_sessions(directory: AgentDirectory) -> bool:
    """Whether the agent runs on this host, outside any session.

    Where homes are shared, its pid may be another host's.
    """
    if (agent := directory.holder("agent")) is None:
        return False
    with suppress(OSError), open(f"/proc/{agent}/cmdline", "rb") as argv:
        return os.fsencode(directory.path) in argv.read().split(b"\0") and not _is_in_session(str(agent))
    return False


def _run_session_daemon(directory: AgentDirectory) -> None:
    """Sleep as one of the node's daemons, so that this process ends with the node."""
    try:
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nothing, stream)
        if daemons.daemonize(directory, _SESSION_DAEMON):
            signal.pause()
    finally:
        os._exit(0)


def _is_in_session(pid: str) -> bool:
    return bool(re.search(r"/session-\w+\.scope", read_text(f"/proc/{pid}/cgroup") or ""))
