"""Starts the node's two daemons, and connects to them. Each restarts the other, and any client restarts both."""

from __future__ import annotations

import io
import os
import signal
import socket
import sys
import time
from contextlib import suppress

from skyiac.runtime import processes, wire
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory, read_text
from skyiac.runtime.wire import AgentError, Message

FREE_SPACE_HINT = "free some space on that node, and try again"
_START_TIMEOUT = 60
_REPLY_TIMEOUT = 60
_DAEMON_LOG_LIMIT = 1 << 20


def command(directory: AgentDirectory, daemon: str) -> list[str]:
    return [directory.read_settings().python, "-I", "-S", directory.zipapp, daemon, directory.path]


def spawn(directory: AgentDirectory, daemon: str, *arguments: str, env: dict[str, str] | None = None) -> int:
    kept = os.environ if directory.read_settings().inherit_env else ["LD_LIBRARY_PATH"]
    env = {**{name: os.environ[name] for name in kept if name in os.environ}, **(env or {})}
    too_long = os.path.exists(directory.daemon_log) and os.path.getsize(directory.daemon_log) > _DAEMON_LOG_LIMIT
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if too_long else 0)
    streams: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, directory.daemon_log, flags, 0o600),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    argv = [*command(directory, daemon), *arguments]
    return os.posix_spawnp(argv[0], argv, env, file_actions=streams)


def daemonize(directory: AgentDirectory, daemon: str) -> processes.Marks | None:
    """Detach from the parent, and take the daemon's lock.

    Returns the node's process marks, or None if that daemon is already running or must not start.
    """
    marks = processes.Marks(directory.path)
    marks.apply(processes.DAEMON)
    with suppress(PermissionError):
        os.setsid()
    os.chdir("/")
    os.umask(0o022)
    processes.close_inherited_files()
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(line_buffering=True)  # Python 3.8 would hold the log back.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    processes.allow_many_files()
    return (
        marks
        if directory.is_installed() and not AutostopState(directory).is_halted and directory.claim(daemon)
        else None
    )


def connect(directory: AgentDirectory, daemon: str, *, is_service: bool = False) -> socket.socket:
    """Connect to `daemon`, starting it if necessary.

    If a service manages the node, only the service starts the agent.
    """
    deadline = time.monotonic() + _START_TIMEOUT
    child = None
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, ConnectionRefusedError):
            return wire.dial(directory.socket(daemon))
        if not directory.is_installed():
            raise AgentError("agent-missing", f"no agent is installed in {directory.path}", "`skyiac up` installs it")
        if AutostopState(directory).is_halted:
            raise AgentError("cluster-stopped", "the cluster was idle, and has stopped", "`skyiac up` brings it back")
        is_our_task = is_service or daemon != "agent" or directory.is_offline or directory.holder("serve") is None
        if child is None and is_our_task and directory.holder(daemon) is None:
            child = spawn(directory, daemon)
        time.sleep(0.01)
        if child is not None and (ended := os.waitpid(child, os.WNOHANG))[0]:
            if os.WIFEXITED(ended[1]) and os.WEXITSTATUS(ended[1]):
                break
            child = None  # It was killed, or another instance took the lock.
    if not os.statvfs(directory.path).f_bavail:  # Then its log could not record the reason either.
        raise AgentError(
            "disk-full", f"the {daemon} does not start: {directory.path} is on a full disk", FREE_SPACE_HINT
        )
    last_error = (read_text(directory.daemon_log) or "").strip().rpartition("\n")[2]
    raise AgentError(
        "agent-failed",
        f"the {daemon} does not start: {last_error or 'its log is empty'}",
        f"its log is {directory.daemon_log} on the node",
    )


def ask(directory: AgentDirectory, op: str, timeout: float = _REPLY_TIMEOUT, **arguments: object) -> Message:
    """Send one request to the running agent, and return its reply."""
    with wire.dial(directory.socket("agent")) as agent:
        agent.settimeout(timeout)
        agent.sendall(wire.encode({"protocol": wire.PROTOCOL, "op": op, **arguments}))
        reply, _ = wire.receive(agent)
    if "error" in reply:
        raise AgentError(**reply["error"])
    return reply
