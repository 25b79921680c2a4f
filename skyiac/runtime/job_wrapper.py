"""Wraps a job's script on a node that has a boot script, a container, mounted buckets or a job group.

Its command is `surround AGENT_DIR ARGV...`.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, Sequence

from skyiac.runtime import processes, programs, wire
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.group import barrier
from skyiac.runtime.launch import SYSTEM_PATH, TASK_VARIABLE, TERMINAL_VARIABLE
from skyiac.runtime.machine import container
from skyiac.runtime.sources import bucket_replay, mounts
from skyiac.runtime.termination import POLL_INTERVAL
from skyiac.runtime.wire import AgentError

_FAILED = 1


def main(path: str, *argv: str) -> int:
    directory = AgentDirectory(path)
    wrapper_config = directory.read_wrapper_config()
    if wrapper_config.get("check") and subprocess.call(wrapper_config["check"]):
        return _FAILED
    code, mounted = 0, mounts.Mount.all_of(directory)
    try:
        code = _run(directory, mounted, wrapper_config.get("container"), argv)
        for mount in mounted:
            mount.flush()
    except AgentError as failure:
        error = failure.reply["error"]
        print("skyiac:", "; ".join(filter(None, [error["message"], error["hint"]])), file=sys.stderr)
        return code or _FAILED
    return code


def release(directory: AgentDirectory) -> None:
    """Remove the node's mounts and container, which ending its processes would leave behind."""
    mounts.release_all(directory)
    if spec := directory.read_wrapper_config().get("container"):
        with suppress(FileNotFoundError):  # The settings are gone, and so this has been done.
            container.Container(directory, spec, os.environ).restore_ownership()
        container.remove(directory.path, os.environ)


def _run(
    directory: AgentDirectory, mounted: Sequence[mounts.Mount], spec: dict[str, Any] | None, argv: Sequence[str]
) -> int:
    task = os.environ.pop(TASK_VARIABLE, None)
    terminal = os.environ.pop(TERMINAL_VARIABLE, None)
    variables = dict(os.environ)
    is_attached = variables.pop("_SKYIAC_ATTACHED", None)
    # Not the agent's own lock, which a long copy may hold.
    os.makedirs(directory.mounts, exist_ok=True)
    with programs.locked(directory.lock_for(directory.mounts)):
        for mount in mounted:
            mount.ensure()
        bucket_replay.replay(directory)
        if spec:
            login = {"PATH": SYSTEM_PATH, **directory.read_settings().env, "HOME": programs.account_home()}
            node_container = container.Container(directory, spec, login)
            node_container.ensure(variables)
            if mounted and not is_attached:
                node_container.refresh_mounts([mount.spec["path"] for mount in mounted])
    if is_attached:  # An interactive shell, which keeps its terminal and is no job.
        argv, env = node_container.attach(argv, variables) if spec else (argv, variables)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvpe(argv[0], list(argv), env)
    if task and ".run." in task and barrier.GROUP_VARIABLE in variables and directory.read_settings().group:
        barrier.wait_for_peers(directory)
    _report_start(directory, task)
    if spec and terminal:
        return node_container.run_on_terminal(argv, variables, terminal)
    if spec:
        return node_container.run(argv, variables, is_setup="SKYPILOT_SETUP_NODE_RANK" in variables)
    with subprocess.Popen(argv) as job:
        # What the job saves must still be flushed. Blocked as well as ignored, the signal shows as pending.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if mounted and signal.SIGTERM in signal.sigpending():
        _wait_for_rest_of_task(directory)
    return job.returncode if job.returncode >= 0 else 128 - job.returncode


def _wait_for_rest_of_task(directory: AgentDirectory) -> None:
    """Wait for the task's other processes, which may still be writing a checkpoint to a bucket."""
    marks = processes.Marks(directory.path)
    serial = marks.serial_of(os.getpid())
    while serial and any(marks.serial_of(pid) == serial for pid in marks.find(daemons=False)):
        time.sleep(POLL_INTERVAL)


def _report_start(directory: AgentDirectory, task: str | None) -> None:
    """Tell the agent that the task has started. An agent that is down assumes so when it is back."""
    with suppress(OSError), wire.dial(directory.socket("agent")) as agent:
        agent.sendall(wire.encode({"protocol": wire.PROTOCOL, "op": "started", "task": task}))
