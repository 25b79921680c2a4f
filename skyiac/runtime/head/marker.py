"""Keeps the cluster's mark where it outlasts the head, so that "finished" can be told from "preempted"."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.loop import Loop
from skyiac.runtime.rest import script_environment
from skyiac.runtime.wire import Message

_RUN_AND_CONFIRM = '/bin/sh -ec "$1" >&2 && echo stored'
"""The agent reaps all its children in one place, so the outcome comes through a pipe."""
_PAUSE = 0.25
_LONGEST_PAUSE = 300
_TRIES_BEFORE_HALTING = 4


class Marker:
    """Runs the target's script for the latest mark, one run at a time."""

    def __init__(self, loop: Loop, directory: AgentDirectory, settings: Settings, script: str | None) -> None:
        self._loop = loop
        self._directory = directory
        self._settings = settings
        self._script = script
        self._wanted: Message | None = None
        self._stored: Message | None = None
        self._is_at_work = False
        self._failures = 0

    @property
    def has_done_its_best(self) -> bool:
        """A mark that cannot be stored must not keep a node billing."""
        return self._stored == self._wanted or self._failures >= _TRIES_BEFORE_HALTING

    def leave(self, mark: Message) -> None:
        self._wanted = mark
        if self._script is None:
            self._stored = mark
        elif not self._is_at_work:
            self._store()

    def _store(self) -> None:
        mark = self._wanted
        self._is_at_work = mark != self._stored
        if not (self._is_at_work and mark and self._script):
            return
        outcome, writer = os.pipe()
        with suppress(OSError):  # It shows as a failure, once the pipe is closed.
            argv = ["/bin/sh", "-c", _RUN_AND_CONFIRM, "sh", self._script]
            env = script_environment(self._directory, self._settings, mark)
            os.posix_spawn(argv[0], argv, env, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)])
        os.close(writer)
        os.set_blocking(outcome, False)
        self._loop.watch(outcome, lambda: self._conclude(outcome, mark))

    def _conclude(self, outcome: int, mark: Message) -> None:
        try:
            is_stored = bool(os.read(outcome, 64))
        except BlockingIOError:
            return
        self._loop.ignore(outcome)
        os.close(outcome)
        if is_stored:
            self._stored, self._failures = mark, 0
        else:
            self._failures = min(self._failures + 1, 32)
            with suppress(OSError):
                print("the script that stores the cluster's mark failed, and will be run again", file=sys.stderr)
        self._loop.later(min(_PAUSE * 2**self._failures, _LONGEST_PAUSE), self._store)
