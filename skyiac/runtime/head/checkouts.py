"""Syncs each attempt's files to its nodes, without ever changing the files of a running job.

A node works on one request at a time. What it has synced is tracked here, so a job whose files are there already starts
without any request.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Callable, NamedTuple, Sequence

from skyiac.runtime.files.versions import WORKDIR
from skyiac.runtime.head.attempt import Attempt
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.version_registry import VersionRegistry
from skyiac.runtime.scheduler.resources import Files
from skyiac.runtime.wire import AgentError, Message

_MAX_NOTES = 100


class _Request(NamedTuple):
    serial: str
    files: Files | None
    attempt: Attempt | None
    merging: list[Attempt]
    is_for_client: bool


class _Node:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.placed: frozenset[tuple[str, str]] = frozenset()
        self.users: dict[int, Attempt] = {}
        """The attempts that have their files on this node or are getting them now, by job id."""
        self.waiting: list[Attempt] = []
        self.merging: list[Attempt] = []
        self.request: _Request | None = None
        self.wanted: str | None = None
        """A version that a client has uploaded, and is waiting to see synced."""
        self.is_new = True
        """Whether the node's state is unknown: it may have lost files, or have the directory of a forgotten job."""
        self.notes: list[str] = []


class Checkouts:
    def __init__(
        self, versions: VersionRegistry, members: Sequence[Member], on_done: Callable[[Attempt, Message], object]
    ) -> None:
        """`on_done` is called with an attempt and the reply, whenever one of its nodes has replied."""
        self.problem: Message | None = None
        """The error that kept the last uploaded version from being synced."""
        self.watchers: set[Callable[[], object]] = set()
        self._versions = versions
        self._on_done = on_done
        self._nodes = {member: _Node(member) for member in members}
        self._due: set[Member] = set()
        versions.on_change = lambda: self._due.update(self._nodes)

    @property
    def is_syncing_for_client(self) -> bool:
        nodes = (node for member, node in self._nodes.items() if member.is_joined)
        return any(node.wanted or (node.request and node.request.is_for_client) for node in nodes)

    def acquire(self, attempt: Attempt) -> None:
        """Add the nodes that lack the attempt's files to its `unready`, and queue their sync."""
        if (files := attempt.job.demand.files) is None:
            return
        for member in attempt.tasks.values():
            node = self._node(member)
            if files.has <= node.placed:
                node.users[attempt.job.id] = attempt
            else:
                attempt.unready.add(member)
                node.waiting.append(attempt)
                self._due.add(member)

    def adopt(self, attempt: Attempt) -> None:
        for member in attempt.tasks.values():
            self._node(member).users[attempt.job.id] = attempt

    def release(self, attempt: Attempt) -> bool:
        """Release the files of an attempt whose tasks have ended. False until its own directories are merged."""
        for member in attempt.tasks.values() if attempt.job.demand.files else ():
            node = self._node(member)
            node.users.pop(attempt.job.id, None)
            if attempt in node.waiting:
                node.waiting.remove(attempt)
            if member.is_down:  # It catches up when it is back.
                attempt.directories.pop(member, None)
            elif member in attempt.directories and attempt not in node.merging:
                node.merging.append(attempt)
            if node.waiting or node.merging:
                self._due.add(member)
        attempt.unready.clear()
        return not attempt.directories

    def sync_version(self, version_id: str) -> None:
        """Sync a version to each node, as far as running jobs allow.

        This also restores files that were deleted there.
        """
        self.problem = None
        for node in self._nodes.values():
            node.wanted = version_id
        self._due.update(self._nodes)

    def take_notes(self, member: Member) -> list[str]:
        """Return and clear the node's unreported notes on conflicts."""
        node = self._node(member)
        notes, node.notes = node.notes, []
        return notes

    def all_notes(self, *, take: bool) -> list[str]:
        notes = [
            f"on {member.display_name}, {note}" if len(self._nodes) > 1 else note
            for member, node in self._nodes.items()
            for note in (self.take_notes(member) if take else node.notes)
        ]
        return notes[:_MAX_NOTES]

    def on_join(self, member: Member) -> None:
        """Requeue the node's pending request, since its reply may have been lost."""
        node = self._node(member)
        if request := node.request:
            if request.attempt and member in request.attempt.unready:
                node.waiting.insert(0, node.users.pop(request.attempt.job.id, request.attempt))
            if request.is_for_client and request.files:
                node.wanted = node.wanted or request.files.version
        node.request, node.placed, node.is_new = None, frozenset(), True
        self._due.add(member)

    def on_down(self, member: Member) -> None:
        merging, self._node(member).merging = self._node(member).merging, []
        for attempt in merging:
            self._on_done(attempt, {})
        self._notify()

    def on_reply(self, member: Member, reply: Message) -> None:
        node = self._node(member)
        if (request := node.request) is None or request.serial != reply["serial"]:
            return
        node.request, node.notes = None, (node.notes + reply["notes"])[-_MAX_NOTES:]
        if request.files:
            node.placed |= {each for each in request.files.has if each[0] in reply["placed"]}
        if "problem" in reply:
            reply["problem"]["message"] = (
                f"cannot put the files on {member.display_name}: {reply['problem']['message']}"
            )
            self.problem = reply["problem"] if request.is_for_client else self.problem
        if node.waiting or node.merging or node.wanted or request.attempt or request.merging:
            self._due.add(member)
        for attempt in request.merging:
            if attempt in node.merging:
                node.merging.remove(attempt)
                attempt.directories.pop(member, None)
                self._on_done(attempt, {"member": member, "notes": reply["merged"].get(str(attempt.job.id), ())})
        if (job := request.attempt) and member in job.unready and node.users.get(job.job.id) is job:
            job.unready.remove(member)
            if "directory" in reply:
                job.directories[member] = reply["directory"]
            self._on_done(job, {key: reply[key] for key in ("problem", "reason") if key in reply})
        elif "directory" in reply:  # Its job has been stopped meanwhile.
            node.is_new = True
        self._notify()

    def send_requests(self) -> None:
        while self._due:
            member = self._due.pop()
            if member.is_joined and self._nodes[member].request is None:
                self._send_next(member, self._nodes[member])

    def _send_next(self, member: Member, node: _Node) -> None:
        attempt = next((each for each in node.waiting if not _must_wait(each, node)), None)
        wanted = None
        if attempt is not None:
            node.waiting.remove(attempt)
            files = attempt.job.demand.files
        else:
            wanted, node.wanted = node.wanted, None
            version_id = wanted or (self._versions.latest if self._versions.is_only_latest_in_use else None)
            files = self._versions.files_of(version_id) if version_id else None
        due = _due_roots(files, node, again=wanted is not None) if files else frozenset()
        if not (attempt or due or node.merging or (node.is_new and self._versions.latest)):
            self._notify()
            return
        roots = sorted(root for root, _ in due)
        command: Message = {
            "op": "check-out",
            "serial": os.urandom(8).hex(),
            "parts": None,
            "roots": roots,
            "job": attempt and _describe_job(attempt, node),
            "in_use": [job_id for job_id, user in node.users.items() if member in user.directories],
            "may_displace": _may_displace(roots, attempt, node) if attempt or wanted else [],
            "is_for_client": wanted is not None,
        }
        with suppress(AgentError):
            command["parts"] = self._versions.get(files.version).parts if files and (attempt or due) else []
        # A root that is synced again to the same version stays usable by other jobs meanwhile.
        node.placed = frozenset(each for each in node.placed if each in due or each[0] not in roots)
        node.request = _Request(command["serial"], files, attempt, list(node.merging), wanted is not None)
        node.is_new = False
        if attempt is not None:
            node.users[attempt.job.id] = attempt
        member.send(command)

    def _node(self, member: Member) -> _Node:
        """The sync state of a member. That of a former node is created on demand."""
        return self._nodes.get(member) or self._nodes.setdefault(member, _Node(member))

    def _notify(self) -> None:
        for watcher in list(self.watchers):
            watcher()


def _due_roots(files: Files, node: _Node, *, again: bool) -> frozenset[tuple[str, str]]:
    """The roots to sync: the missing ones, or with `again` all, except where a running job uses another version."""
    taken = {root for root, _ in _in_use(node) - files.has}
    return frozenset(each for each in (files.has if again else files.has - node.placed) if each[0] not in taken)


def _in_use(node: _Node) -> set[tuple[str, str]]:
    """The roots that running jobs use at their usual paths. A job with its own directory does not use the workdir."""
    kinds = {(user.job.demand.files, node.member in user.directories) for user in node.users.values()}
    return {each for files, has_own in kinds if files for each in files.has if not (has_own and each[0] == WORKDIR)}


def _must_wait(attempt: Attempt, node: _Node) -> bool:
    """Whether the attempt's files conflict with a running job's.

    The scheduler prevents that on the job's own nodes, but a setup runs on all.
    """
    files = attempt.job.demand.files
    return files is not None and files.conflicts_with(frozenset(_in_use(node)))


def _may_displace(roots: list[str], attempt: Attempt | None, node: _Node) -> list[str]:
    """The roots in which outputs may be renamed. A job's own directory has links to those in the workdir."""
    needs_workdir = attempt and attempt.job.demand.files and WORKDIR in dict(attempt.job.demand.files.needs)
    is_linked = any(node.member in user.directories for user in node.users.values())
    return [root for root in roots if root != WORKDIR or needs_workdir or not is_linked]


def _describe_job(attempt: Attempt, node: _Node) -> Message:
    spec, files = attempt.spec, attempt.job.demand.files
    run = spec.run if isinstance(spec.run, str) else " ".join(spec.run)
    return {
        "id": attempt.job.id,
        "has": [root for root, _ in node.placed & files.has] if files else [],
        "is_setup": attempt.setup is not None,
        "scripts": [run, spec.setup or "", *spec.envs.values()],
    }
