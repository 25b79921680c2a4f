"""The messages that wait to be delivered, a file each, and what went wrong with earlier ones.

A file is named `NUMBER.LANE.staged` until the change that it tells of is stored, and then `NUMBER.LANE.ready`. The
messages of one lane are delivered in order, and no lane waits for another.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress

from skyiac.runtime import daemons
from skyiac.runtime.directory import AgentDirectory, read_text, remove
from skyiac.runtime.wire import Message

FORMAT = 1
SENDER = "notify"
STAGED, READY = "staged", "ready"
CALLBACK_LANE = "job"
"""The start of the lane of a job's callbacks. Each webhook has a lane too."""
UNSTORED = "_SKYIAC_MESSAGE"
"""A variable that gives a sender one message, which did not fit on the disk, in place of the outbox."""
_KEPT_PROBLEMS = 100
_PROBLEM_SECONDS = 86400
_HURRY_SECONDS = 60


class Outbox:
    def __init__(self, directory: AgentDirectory) -> None:
        self._directory = directory
        self._path = f"{directory.path}/outbox"
        self._problems = f"{self._path}/problems"
        self._hurry = f"{self._path}/hurry"

    def names(self, *states: str) -> list[str]:
        """The messages in these states, oldest first."""
        return sorted(name.rpartition(".")[0] for name in _listing(self._path) if name.rpartition(".")[2] in states)

    def stage(self, name: str, message: Message) -> None:
        """Write a message. The agent does not wait for the disk: the sender syncs it."""
        _write(f"{self._path}/{name}.{STAGED}", json.dumps(message))

    def release(self, name: str) -> None:
        os.rename(f"{self._path}/{name}.{STAGED}", f"{self._path}/{name}.{READY}")

    def read(self, name: str, state: str) -> Message | None:
        """The message, or None if a crash of the machine has damaged it."""
        with suppress(OSError, ValueError), open(f"{self._path}/{name}.{state}", "rb") as file:
            if state == READY:
                with suppress(OSError):
                    os.fsync(file.fileno())
            message: Message = json.load(file)
            return message
        return None

    def remove(self, name: str, state: str) -> None:
        remove(f"{self._path}/{name}.{state}")

    def start_sender(self) -> None:
        if self._directory.holder(SENDER) is None:
            with suppress(OSError):
                daemons.spawn(self._directory, SENDER)

    def hurry(self) -> None:
        """Ask the sender for short pauses between tries, since the node is about to go."""
        with suppress(OSError), open(self._hurry, "w"):
            os.utime(self._hurry)

    @property
    def is_hurried(self) -> bool:
        return _age(self._hurry) < _HURRY_SECONDS

    def set_problem(self, name: str, text: str | None) -> None:
        if text is None:
            remove(f"{self._problems}/{name}")
            return
        with suppress(OSError):
            _write(f"{self._problems}/{name}", text)
        for old in sorted(_listing(self._problems))[:-_KEPT_PROBLEMS]:
            remove(f"{self._problems}/{old}")

    def problems(self, seconds: float = _PROBLEM_SECONDS, *, shown: int = 3) -> list[str]:
        """The latest problems of the last `seconds`."""
        paths = (f"{self._problems}/{name}" for name in sorted(_listing(self._problems)) if not name.endswith("~"))
        recent = [path for path in paths if _age(path) < seconds]
        more = [f"{len(recent) - shown} earlier notifications or callbacks failed too"] if recent[shown:] else []
        return [*filter(None, map(read_text, recent[-shown:])), *more]


def lane_of(name: str) -> str:
    return name.partition(".")[2]


def _write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    try:
        with open(f"{path}~", "wb") as file:
            file.write(text.encode(errors="replace"))
        os.replace(f"{path}~", path)
    except OSError:
        remove(f"{path}~")
        raise


def _listing(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


def _age(path: str) -> float:
    try:
        return abs(time.time() - os.path.getmtime(path))
    except OSError:
        return float("inf")
