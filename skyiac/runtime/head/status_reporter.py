"""Publishes the cluster's status report where it outlives the head, so that "finished" can be told from "preempted"."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

from skyiac.runtime.autostop_state import script_environment
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.loop import Loop
from skyiac.runtime.wire import Message

_RUN_AND_CONFIRM = '/bin/sh -ec "$1" >&2 && echo stored'
"""Prints the script's success to a pipe, since the agent reaps its children elsewhere and drops their exit codes."""
_FIRST_DELAY = 0.25
_MAX_DELAY = 300
_TRIES_BEFORE_HALTING = 4


class StatusReporter:
    """Runs the target's script to store the latest report, one run at a time."""

    def __init__(self, loop: Loop, directory: AgentDirectory, settings: Settings, script: str | None) -> None:
        self._loop = loop
        self._directory = directory
        self._settings = settings
        self._script = script
        self._latest: Message | None = None
        self._stored: Message | None = None
        self._is_running = False
        self._failures = 0

    @property
    def is_finished(self) -> bool:
        """Whether the latest report is stored, or has failed too often: that must not keep a node billing."""
        return self._stored == self._latest or self._failures >= _TRIES_BEFORE_HALTING

    def publish(self, report: Message) -> None:
        self._latest = report
        if self._script is None:
            self._stored = report
        elif not self._is_running:
            self._store()

    def _store(self) -> None:
        report = self._latest
        self._is_running = report != self._stored
        if not (self._is_running and report and self._script):
            return
        outcome, writer = os.pipe()
        with suppress(OSError):  # It shows as a failure, once the pipe is closed.
            argv = ["/bin/sh", "-c", _RUN_AND_CONFIRM, "sh", self._script]
            env = script_environment(self._directory, self._settings, report)
            stdout = [(os.POSIX_SPAWN_DUP2, writer, 1)]
            os.posix_spawn(argv[0], argv, env, file_actions=stdout, setsigdef=[signal.SIGPIPE])  # Python ignores it.
        os.close(writer)
        os.set_blocking(outcome, False)
        self._loop.watch(outcome, lambda: self._on_script_exit(outcome, report))

    def _on_script_exit(self, outcome: int, report: Message) -> None:
        try:
            is_stored = bool(os.read(outcome, 64))
        except BlockingIOError:
            return
        self._loop.ignore(outcome)
        os.close(outcome)
        if is_stored:
            self._stored, self._failures = report, 0
        else:
            self._failures = min(self._failures + 1, 32)
            with suppress(OSError):
                print("the script that stores the status report failed, and will be run again", file=sys.stderr)
        self._loop.later(min(_FIRST_DELAY * 2**self._failures, _MAX_DELAY), self._store)
