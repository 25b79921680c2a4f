"""Runs a hook or a callback as a job on this node would run, but outside the queue and with a time limit."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress
from typing import Mapping

from skyiac.runtime import processes
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.launch import Launcher


def run(directory: AgentDirectory, script: str, variables: Mapping[str, str], log: str, timeout: float) -> str | None:
    """Run `script` from the home directory, as SkyPilot does, and add its output to `log` there.

    Returns what went wrong, if anything did.
    """
    if directory.is_offline:
        return "did not run, since the cluster's nodes are not running"
    settings = directory.read_settings()
    try:
        launcher = Launcher(directory, settings)
        key = f"script.{os.urandom(4).hex()}"
        argv, env = launcher.prepare(key, f"builtin cd; {script}", dict(variables), launcher.workdir)
        if launcher.needs_wrapper:
            env["_SKYIAC_ATTACHED"] = "1"
        os.makedirs(launcher.workdir, exist_ok=True)
        output = _open_log(f"{settings.home}/{log}")
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                cwd=launcher.workdir,
                start_new_session=True,
            )
        finally:
            os.close(output)
    except (OSError, ValueError) as error:
        return f"could not start: {error}"
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        processes.send([*processes.with_descendants([process.pid]), -process.pid], signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # It may be stuck in the kernel.
            process.wait(1)
        return f"was ended after {timeout:.0f} s"
    return f"exited with code {code}" if code else None


def _open_log(path: str) -> int:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError:  # On a full disk the script still runs.
        return os.open(os.devnull, os.O_WRONLY)
