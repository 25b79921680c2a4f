"""Runs the script that stops an idle node. This is a separate process, since it ends the agent too."""

from __future__ import annotations

import sys
from contextlib import suppress

from skyiac.runtime import daemons, foreground
from skyiac.runtime.autostop_state import AutostopState, script_environment
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop

RETRY_DELAY = 30
_SCRIPT_TIMEOUT = 300


def main(path: str) -> None:
    import subprocess

    directory = AgentDirectory(path)
    state = AutostopState(directory)
    if daemons.daemonize(directory, "halt") is None or (report := state.report) is None:
        return
    settings = directory.read_settings()
    idle, env = settings.idle or {}, script_environment(directory, settings, report)
    if idle.get("deletes_nodes") and settings.rank == 0:
        env["SKYIAC_QUEUE"] = daemons.ask(directory, "info")["database_id"]
    if code := subprocess.call(["/bin/sh", "-ec", idle.get("halt", "")], env=env, timeout=_SCRIPT_TIMEOUT):
        sys.exit(f"the script that halts this idle node exited with code {code}, and will be run again")
    if state.report is not None:  # Else an `up` has resumed the node meanwhile.
        with suppress(OSError):
            state.set_halted()
        foreground.shut_down(directory, timeout=28)


def start(directory: AgentDirectory) -> None:
    with suppress(OSError):
        daemons.spawn(directory, "halt")


def retry_halt(loop: Loop, directory: AgentDirectory) -> None:
    """Run the halt script periodically, for as long as a worker's agent lives and the node is not resumed."""
    if AutostopState(directory).report is not None:
        start(directory)
        loop.later(RETRY_DELAY, lambda: retry_halt(loop, directory))
