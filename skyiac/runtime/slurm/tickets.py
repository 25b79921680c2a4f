"""A ticket lock, by which one allocation or login node at a time holds a cluster's files.

NFS cannot be trusted with locks, but it creates a hard link atomically. A ticket is a numbered file, and the lowest
number holds the cluster. It also says where its holder takes commands.
"""

from __future__ import annotations

import os
import socket
import time
from contextlib import suppress
from typing import NamedTuple, Sequence

from skyiac.runtime import processes
from skyiac.runtime.directory import copy_durably, remove
from skyiac.runtime.slurm.cluster import Cluster, read_json, write_json
from skyiac.runtime.slurm.commands import Job
from skyiac.runtime.wire import AgentError, Message

HEARTBEAT_SECONDS = 5
_SILENCE_SECONDS = 45
_ASK_SLURM_SECONDS = 3
_WITH_PROCESSES = ("RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING")


class Ticket(NamedTuple):
    path: str
    content: Message
    """An allocation's `job` and `restarts`, or a login node's `host` and `pid`. Once it holds the cluster, `nodes`."""

    @property
    def is_allocation(self) -> bool:
        return "job" in self.content


def all_of(cluster: Cluster) -> list[Ticket]:
    """The holder's comes first. Opening a directory makes NFS look at it anew, which looking up a name may not."""
    try:
        names = sorted((name for name in os.listdir(cluster.tickets) if name.isdigit()), key=int)
    except FileNotFoundError:
        return []
    paths = (f"{cluster.tickets}/{name}" for name in names)
    return [Ticket(path, content) for path in paths if (content := read_json(path))]


def is_running_here(cluster: Cluster, content: Message) -> bool:
    """Whether the holder of a login node's ticket is a process of this machine."""
    words = processes.read_file(f"/proc/{content['pid']}/cmdline").split(b"\0")
    return content["host"] == socket.gethostname() and words[-3:-1] == [b"slurm-login", os.fsencode(cluster.path)]


def state_of(content: Message, jobs: Sequence[Job]) -> str | None:
    """The state of the allocation with this ticket, if it may still have processes.

    A job that is queued again is counted as restarted at once, while its old processes have their grace period.
    """
    job = next((job for job in jobs if job.id == content["job"] and job.state in _WITH_PROCESSES), None)
    return job.state if job and (job.restarts == content["restarts"] or job.state == "COMPLETING") else None


class OwnTicket:
    def __init__(self, cluster: Cluster, content: Message) -> None:
        self._cluster = cluster
        self._content = {**content, "id": os.urandom(8).hex()}
        self._path = ""

    def take(self, *, only_if_first: bool) -> bool:
        """Try to join the line."""
        before = all_of(self._cluster)
        if before and only_if_first:
            return False
        number = int(os.path.basename(before[-1].path)) + 1 if before else 1
        draft, self._path = f"{self._cluster.tickets}/draft-{self._content['id']}", f"{self._cluster.tickets}/{number}"
        write_json(draft, self._content)
        with suppress(FileExistsError):  # NFS can also say so when it has repeated our own request.
            os.link(draft, self._path)
        remove(draft)
        now = all_of(self._cluster)
        # With a higher number, ours may be one that was given up since we looked, and that its holder has passed.
        if now and self._is_ours(now[-1]) and not (only_if_first and now[1:]):
            return True
        self.release()
        return False

    def position(self) -> tuple[list[Ticket], list[Ticket]] | None:
        """The tickets before and after this one. None if it was taken away."""
        tickets = all_of(self._cluster)
        at = next((index for index, ticket in enumerate(tickets) if self._is_ours(ticket)), None)
        return None if at is None else (tickets[:at], tickets[at + 1 :])

    def update(self, **changes: object) -> None:
        self._content.update(changes)
        if self.position():
            write_json(self._path, self._content)

    def release(self) -> None:
        if self.position():
            remove(self._path)

    def _is_ours(self, ticket: Ticket) -> bool:
        return bool(ticket.content["id"] == self._content["id"])


class Reaper:
    """Removes the tickets of holders that died without releasing them."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._last_seen: tuple[Ticket | None, float] = None, 0.0
        self._asked_at = -float("inf")
        self.state: str | None = None
        """What Slurm last said of an allocation that is alive."""

    def remove_if_dead(self, ticket: Ticket) -> None:
        if not self._is_dead(ticket) or read_json(ticket.path) != ticket.content:
            return
        if "nodes" in ticket.content:
            # A holder that is only cut off can then write to no ledger but the old file.
            with suppress(FileNotFoundError):
                copy_durably(ledger := self._cluster.agent(0).ledger, ledger)
        if read_json(ticket.path) == ticket.content:
            remove(ticket.path)

    def _is_dead(self, ticket: Ticket) -> bool:
        content = ticket.content
        if ticket.is_allocation:
            if time.monotonic() < self._asked_at + _ASK_SLURM_SECONDS:
                return False
            self._asked_at, slurm = time.monotonic(), self._cluster.slurm
            self.state = state_of(content, slurm.jobs())
            if self.state is None and (here := slurm.cluster_name()) != (
                own := self._cluster.request.get("slurm_name", here)
            ):
                raise AgentError("other-site", f"it is on the Slurm cluster {own}, not {here}", "check ~/.slurm/config")
            return self.state is None
        if content["host"] == socket.gethostname():
            return not is_running_here(self._cluster, content)
        if ticket != self._last_seen[0]:
            self._last_seen = ticket, time.monotonic()
        return time.monotonic() > self._last_seen[1] + _SILENCE_SECONDS
