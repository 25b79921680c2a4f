"""The operations that the client's installer runs on a node."""

from __future__ import annotations

import errno
import json
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import Any, Callable

from skyiac.runtime import daemons, foreground, heartbeats, processes
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory, Settings, read_text, remove, write_durably
from skyiac.runtime.launch import state_directory
from skyiac.runtime.wire import AgentError, Message

REPLY_MARKER = "\0skyiac reply\0"
"""Precedes the reply on stdout. Anything before it is the output of a login script."""
_TIMEOUT = 60


def main() -> None:
    """Run one request. It comes on stdin, since it holds keys that must not show in an argv."""
    request = json.loads(sys.stdin.buffer.read())
    zipapp = bytes.fromhex(request.get("zipapp", ""))
    directory = AgentDirectory(request["agent_dir"])
    operations: dict[str, Callable[[], Any]] = {
        "inspect": lambda: _inspect(directory, request),
        "ship": lambda: _ship(directory, zipapp),
        "configure": lambda: _configure(directory, request, zipapp),
        "upgrade": lambda: _upgrade(directory, request, zipapp),
        "probe": lambda: _probe(directory, request["heartbeats"]),
        "problem": lambda: daemons.ask(directory, "problem")["problem"],
        "call": lambda: _call(request["function"], request["arguments"]),
        "uninstall": lambda: uninstall(directory, request["home"]),
    }
    try:
        reply: Message = {"result": operations[request["op"]]()}
    except AgentError as failure:
        reply = failure.reply
    except SystemExit as last_error:  # The queue is unusable, so the agent could not start either.
        reply = AgentError("agent-failed", str(last_error)).reply
    except OSError as error:
        hint = daemons.FREE_SPACE_HINT if error.errno in (errno.ENOSPC, errno.EDQUOT) else None
        cause = f"{error.filename or directory.path}: {error.strerror or error}"
        reply = AgentError("node-error", cause, hint).reply
    sys.stdout.write(REPLY_MARKER + json.dumps(reply))


def _call(function: str, arguments: Message) -> Any:
    module, name = function.split(":")
    return getattr(import_module(f"skyiac.runtime.{module}"), name)(**arguments)


def _inspect(directory: AgentDirectory, request: Message) -> Message:
    from skyiac.runtime import hardware

    return {
        "hardware": hardware.detect({**os.environ, **request["env"]}) if request["detect"] else None,
        "authority": json.loads(read_text(directory.authority) or "null"),
    }


def _ship(directory: AgentDirectory, zipapp: bytes) -> None:
    os.makedirs(directory.path, exist_ok=True)
    with suppress(PermissionError):  # A volume's mount point may be another user's.
        os.chmod(directory.path, 0o700)
    _write_if_changed(directory.zipapp, zipapp)


def _configure(directory: AgentDirectory, request: Message, zipapp: bytes) -> Message:
    """Install the agent, and wait until it runs with the new settings.

    The settings are written last, so an agent that has their stamp has everything else too.
    """
    settings = request["settings"]
    old = directory.read_settings() if directory.is_installed() else None
    if old is None or old.members[old.rank].name != settings["members"][settings["rank"]]["name"]:
        _shut_down(directory)  # Whatever still runs belongs to a queue that is gone.
        if old is not None and old.rank:
            shutil.rmtree(directory.logs, ignore_errors=True)
    _ship(directory, zipapp)
    for name, content in request["files"].items():
        _write_if_changed(getattr(directory, name), content.encode())
    os.makedirs(f"{settings['home']}/sky_workdir", exist_ok=True)
    if not _is_resize(old, settings) or AutostopState(directory).report:
        AutostopState(directory).resume()
    _write_if_changed(directory.settings, json.dumps(settings).encode())
    if directory.is_offline and settings["rank"]:
        return {}

    deadline = time.monotonic() + _TIMEOUT
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            daemons.connect(directory, "agent").close()
            running = daemons.ask(directory, "ping")
            if running["stamp"] == settings["stamp"]:
                return daemons.ask(directory, "info") if settings["rank"] == 0 else {}
            processes.send([running["pid"]], signal.SIGTERM)
        time.sleep(0.01)
    raise AgentError("agent-failed", "the agent did not restart with its new settings", f"see {directory.daemon_log}")


def _is_resize(old: Settings | None, settings: Message) -> bool:
    """Whether a pool gets other nodes, which is no activity: it must not put autostop off."""
    pool = settings.get("pool")
    return bool(old and old.pool and pool and old.pool["nodes"] != pool["nodes"] and old.idle == settings["idle"])


def _upgrade(directory: AgentDirectory, request: Message, zipapp: bytes) -> Message:
    settings = {**json.loads(read_text(directory.settings) or ""), **request["changes"]}
    return _configure(directory, {"settings": settings, "files": request["files"]}, zipapp)


def _probe(directory: AgentDirectory, heartbeat_kinds: list[str]) -> Message | None:
    from skyiac.runtime.head.store import read_summary

    if not directory.has_queue():
        return None
    heartbeats.record(directory, heartbeat_kinds)
    deadline = time.monotonic() + _TIMEOUT
    while True:
        with suppress(ConnectionError, FileNotFoundError):
            return daemons.ask(directory, "info")
        if directory.claim("agent"):  # So that none starts while the database is read.
            settings = directory.read_settings()
            described = settings.describe([False] * len(settings.members))
            state = {**AutostopState(directory).describe(), "pid": None, "offline": directory.why_offline()}
            return {**described, **read_summary(directory), **state}
        if time.monotonic() > deadline:
            raise AgentError("agent-failed", "the agent runs, but does not listen", f"see {directory.daemon_log}")
        time.sleep(0.02)


def uninstall(directory: AgentDirectory, home: str) -> list[str]:
    """Returns what went wrong with the last notifications."""
    from skyiac.runtime import job_wrapper, teardown

    problems = teardown.deliver_outbox(directory)
    job_wrapper.release(directory)  # While a mount can still be flushed.
    _shut_down(directory)
    job_wrapper.release(directory)  # A job may have started in between.
    shutil.rmtree(state_directory(home), ignore_errors=True)
    shutil.rmtree(directory.path, ignore_errors=True)
    for path in (directory.database, f"{directory.database}-wal", directory.small_files):  # They may lie elsewhere.
        remove(path)
    return problems


def _shut_down(directory: AgentDirectory) -> None:
    remove(directory.settings)  # No daemon starts without settings.
    if survivors := foreground.shut_down(directory, timeout=2):
        raise AgentError(
            "processes-left",
            f"processes of the cluster's jobs would not end: {', '.join(map(str, survivors))}",
            "end them on the node, as the user who owns them, and try again",
        )


def bubblewrap_problem() -> str | None:
    import subprocess

    if shutil.which("bwrap") is None:
        return "bubblewrap (`bwrap`) is not installed"
    trial = subprocess.run(["bwrap", "--dev-bind", "/", "/", "true"], capture_output=True, text=True, check=False)
    return None if trial.returncode == 0 else trial.stderr.strip() or f"bwrap exited with code {trial.returncode}"


def _write_if_changed(path: str, content: bytes) -> None:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if file.read() == content:
            return
    write_durably(path, content)
