"""Ends a node's compute. This is a process of its own, since it ends the agent too."""

from __future__ import annotations

import sys
from contextlib import suppress

from skyiac.runtime import daemons, foreground
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop
from skyiac.runtime.rest import Rest, script_environment

RETRY_DELAY = 30
_SCRIPT_TIMEOUT = 300


def main(path: str) -> None:
    import subprocess

    directory = AgentDirectory(path)
    rest = Rest(directory)
    if daemons.become(directory, "halt") is None or (mark := rest.mark) is None:
        return
    settings = directory.read_settings()
    script, env = (settings.idle or {}).get("halt", ""), script_environment(directory, settings, mark)
    if code := subprocess.call(["/bin/sh", "-ec", script], env=env, timeout=_SCRIPT_TIMEOUT):
        sys.exit(f"the script that halts this idle node exited with code {code}, and will be run again")
    if rest.mark is not None:  # Else an `up` has woken the node meanwhile.
        with suppress(OSError):
            rest.set_halted()
        foreground.shut_down(directory, patience=28)


def start(directory: AgentDirectory) -> None:
    with suppress(OSError):
        daemons.spawn(directory, "halt")


def keep_halting(loop: Loop, directory: AgentDirectory) -> None:
    """For as long as a worker's agent lives, unless the node is woken."""
    if Rest(directory).mark is not None:
        start(directory)
        loop.later(RETRY_DELAY, lambda: keep_halting(loop, directory))
