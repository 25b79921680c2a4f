"""Holds the `run` of a job group's task back until all its tasks have their nodes, and their names resolve."""

from __future__ import annotations

import sys
import time

from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.group.peers import PeerFiles
from skyiac.runtime.loop import clock
from skyiac.runtime.wire import AgentError

GROUP_VARIABLE = "SKYPILOT_JOBGROUP_NAME"
"""Only the task's own job has it."""

_START_LEASES = 20
"""How long a job waits once no client works on its group: 10 minutes by default."""
_RESOLVE_LEASES = 10
_SILENT_SECONDS = 1
_POLL_SECONDS = 0.05


def wait_for_peers(directory: AgentDirectory) -> None:
    """Raises on the head if the group was left half launched. The job then fails, and autodown ends the bill."""
    settings, files = directory.read_settings(), PeerFiles(directory)
    since, has_said_so = clock(), False
    while not (peers := files.read())["is_started"]:
        waited = min(clock() - since, time.time() - AutostopState(directory).idle_since)
        if settings.rank == 0 and waited > _START_LEASES * settings.lease:
            raise AgentError("group-incomplete", "the other tasks of the job group did not come up", "run `up` again")
        if settings.rank == 0 and not has_said_so and clock() - since > _SILENT_SECONDS:
            has_said_so = _say("waiting for the other tasks of the job group")
        time.sleep(_POLL_SECONDS if clock() - since < _SILENT_SECONDS else _SILENT_SECONDS / 4)
    deadline = clock() + _RESOLVE_LEASES * settings.lease
    while not files.are_resolved(peers):
        if clock() > deadline:  # A task that has ended has no address, and no controller may have said so.
            _say(f"not every task of the job group has a host name yet; see {directory.daemon_log}")
            return
        time.sleep(_POLL_SECONDS)
        peers = files.read()


def _say(message: str) -> bool:
    print(f"skyiac: {message}", file=sys.stderr, flush=True)
    return True
