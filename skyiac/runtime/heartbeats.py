"""When a controller last probed the head. Each time is a file's mtime, so it costs the agent no wakeup."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Iterable

from skyiac.runtime.directory import AgentDirectory

WATCHING = "watching"
"""From a controller that will make another round."""
LAUNCHING = "launching"
"""From whoever keeps trying to give the cluster the nodes that it lacks."""
ROUND_SECONDS = 90
"""Three of a controller's rounds: one that has been silent for longer is not waited for."""


def record(directory: AgentDirectory, kinds: Iterable[str]) -> None:
    for kind in kinds:
        with suppress(OSError):
            os.close(os.open(_path(directory, kind), os.O_WRONLY | os.O_CREAT, 0o600))
            os.utime(_path(directory, kind))


def last(directory: AgentDirectory, kind: str) -> float:
    """The time of the last heartbeat of this kind, or 0."""
    try:
        return os.path.getmtime(_path(directory, kind))
    except OSError:
        return 0


def _path(directory: AgentDirectory, kind: str) -> str:
    return f"{directory.path}/heartbeat.{kind}"
