"""Tells the agent that its node is about to go, so that every rank of its jobs gets its grace period at once."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress
from typing import Callable

from skyiac.runtime import daemons
from skyiac.runtime.autostop_state import script_environment
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.loop import Loop
from skyiac.runtime.wire import AgentError

PREEMPTED, SHUTTING_DOWN = "is being preempted", "is shutting down"

_RUN_UNTIL_EOF = '{ /bin/sh -ec "$1" >&2 && echo notice || echo failure; } & read -r _; kill 0'
"""Prints how the script ended, and ends it when the agent closes stdin, or dies."""
_FIRST_DELAY, _MAX_DELAY = 1, 300
_ANNOUNCE_TIMEOUT = 2


def announce_shutdown(directory: AgentDirectory, why: str | None = None) -> None:
    """Tell the agent, if it answers soon: the jobs' grace period is running already."""
    with suppress(OSError, AgentError):
        daemons.ask(directory, "shutting-down", _ANNOUNCE_TIMEOUT, why=why)


class PreemptionWatcher:
    """Runs the target's script, which ends when the cloud gives notice. The agent sleeps meanwhile."""

    def __init__(
        self, loop: Loop, directory: AgentDirectory, settings: Settings, on_notice: Callable[[str], object]
    ) -> None:
        self._loop = loop
        self._directory = directory
        self._settings = settings
        self._on_notice = on_notice
        self._script: str = (settings.idle or {}).get("await_preemption") or ""
        self._delay = _FIRST_DELAY

    def start(self) -> None:
        if not self._script:
            return
        (outcome, stdout), (stdin, lifeline) = os.pipe(), os.pipe()
        with suppress(OSError):  # It shows as a failure, once the pipe is closed.
            argv = ["/bin/sh", "-c", _RUN_UNTIL_EOF, "sh", self._script]
            env = script_environment(self._directory, self._settings, {})
            actions = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, stdout, 1)]
            os.posix_spawn(argv[0], argv, env, file_actions=actions, setpgroup=0, setsigdef=[signal.SIGPIPE])
        os.close(stdin)
        os.close(stdout)
        os.set_blocking(outcome, False)
        self._loop.watch(outcome, lambda: self._on_script_exit(outcome, lifeline))

    def _on_script_exit(self, outcome: int, lifeline: int) -> None:
        try:
            said = os.read(outcome, 64)
        except BlockingIOError:
            return
        self._loop.ignore(outcome)
        os.close(outcome)
        os.close(lifeline)
        if said.startswith(b"notice"):
            self._on_notice(PREEMPTED)
            return
        if said:  # Otherwise it was killed, as all processes are when the node shuts down.
            with suppress(OSError):
                print("the script that waits for a preemption notice failed, and will be run again", file=sys.stderr)
        self._loop.later(self._delay, self.start)
        self._delay = min(2 * self._delay, _MAX_DELAY)
