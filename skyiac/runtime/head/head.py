"""Connects the queue to the nodes, and ends each turn of the loop in the order that durability needs."""

from __future__ import annotations

import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Sequence

from skyiac.runtime.directory import AgentDirectory, MemberSettings, Settings
from skyiac.runtime.executor import Executor, add_notes
from skyiac.runtime.head import job_log
from skyiac.runtime.head.attempt import LOSS, job_id_in
from skyiac.runtime.head.autostop import Autostop
from skyiac.runtime.head.cipher import SecretsCipher
from skyiac.runtime.head.launch_commands import LaunchCommands
from skyiac.runtime.head.listing import Listing
from skyiac.runtime.head.members import Member, WorkerLink
from skyiac.runtime.head.notifier import Notifier
from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.scaling import Scaling
from skyiac.runtime.head.secret_digests import SecretDigests
from skyiac.runtime.head.store import HOLD, Store
from skyiac.runtime.head.usage import UsageMonitor
from skyiac.runtime.head.version_registry import VersionRegistry
from skyiac.runtime.logs import LogWriter
from skyiac.runtime.loop import Loop
from skyiac.runtime.wire import AgentError, Message

if TYPE_CHECKING:
    from skyiac.runtime.head.group import GroupMember

_SYNC_DELAY = 0.05
"""The longest time for which a change that nobody has been told of stays unsynced."""
_WRITE_RETRY_DELAY = 1


class Head:
    def __init__(self, loop: Loop, directory: AgentDirectory, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(directory)
        self.cipher = SecretsCipher(directory.secrets_key)
        self.secret_digests = SecretDigests(directory)
        self.members = [Member(rank, member) for rank, member in enumerate(settings.members)]
        self.versions = VersionRegistry(loop, directory, self.store)
        launch_commands = LaunchCommands(settings, self.members, self.store, self.cipher)
        self.queue = Queue(loop, self.store, self.members, launch_commands, self.versions, settings)
        self.queue.runner.on_notes = self._add_to_log
        self.queue.on_restart = lambda job: job_log.prune(f"{directory.logs}/{job.id}", job.attempts)
        self.checkouts = self.queue.runner.checkouts
        self.port: int | None = None
        self._loop = loop
        self._directory = directory
        self._is_sync_scheduled = False
        self._leaving: str | None = None
        """Why the head is about to go, once it is."""
        self._by_name = {member.name: member for member in self.members}
        self._links = {worker.name: self._link_to(worker) for worker in self.members[1:]}
        for member in self.members:
            member.incarnation = self.store.facts.get(f"incarnation of {member.name}")
        self.listing = Listing(self.queue, self.store, self.blocker)
        self.usage = UsageMonitor(loop, directory, settings, self.queue, self.store, self.members, self.check_ids)
        self.notifier = Notifier(loop, directory, settings, self.queue, self.store, self.listing, self.cipher)
        self.scaling = Scaling.of(loop, settings, self.queue, self.store, self.members)
        self.queue.recover(self._member_named)
        self.autostop = Autostop(loop, directory, settings, self.queue, self.store, self.members[1:])
        self.autostop.is_held = lambda: self.scaling is not None and self.scaling.is_resizing
        self.group: GroupMember | None = None
        if settings.group:
            from skyiac.runtime.head import group

            workers = self.members[1:]
            self.group = group.GroupMember(loop, directory, settings, self.queue, self.store, workers, self.autostop)

        self.executor: Executor | None = None
        if directory.is_offline:
            for member in self.members:
                self.queue.runner.lose(member, "its nodes were given up")
        else:
            self._go_online()
        loop.on_turn_end = self._end_turn

    def _go_online(self) -> None:
        own = self.members[0]
        if self._links:
            self._listen()
        elif own.has_hostname:
            with suppress(OSError):
                own.address = socket.gethostbyname(own.address)
        self.executor = Executor(self._loop, self._directory, self.settings, lambda event: self.on_event(own, event))
        own.send = self.executor.send

    def blocker(self) -> str | None:
        """The reason why no job at all may start now, or None."""
        if self.store.problem:
            return self.store.problem
        if offline := self._directory.why_offline():
            return str(offline["reason"])
        if self._leaving:
            return self._leaving
        if self.autostop.is_halting:
            return "its cluster is stopping"
        if hold := self.store.facts.get(HOLD):
            return str(hold)
        if self.queue.runner.setting_up:
            return f"waits for the setup of job {self.queue.runner.setting_up.job.id}"
        for member in self.members:
            if not (member.is_joined or member.is_down):  # Starting without it would let jobs jump the queue.
                return f"waits for {member.display_name} to answer"
        return None

    def refuse_if_stopped(self) -> None:
        """Refuse to take or to wait for a job that nothing would ever run."""
        if (offline := self._directory.why_offline()) and not offline["is_pending"]:
            raise AgentError("cluster-stopped", offline["reason"], "`skyiac up` brings the cluster back")

    def check_ids(self, ids: Sequence[Any]) -> Sequence[int]:
        last = self.store.last_id
        for job_id in ids:
            if type(job_id) is not int or not 0 < job_id <= last:
                there_are = {0: "it has no jobs", 1: "its one job is 1"}.get(last, f"its jobs are 1 to {last}")
                cluster = self.settings.cluster_info["cluster_name"]
                raise AgentError("unknown-job", f"cluster {cluster} has no job {job_id}", there_are)
        return ids

    def on_event(self, member: Member, event: Message) -> None:
        op = event["op"]
        if op == "report":
            self.queue.runner.on_report(member, event)
        elif op == "started":
            self.queue.runner.on_start(event["task"])
        elif op == "output":
            self.queue.notify(job_id_in(event["task"]))
        elif op == "usage":
            self.usage.on_event(member, event)
        elif op == "checked-out":
            self.checkouts.on_reply(member, event)
        elif op == "fetch":
            member.send(*self.versions.read_batch(event))
        elif op == "hello":
            self._on_hello(member, event)
        elif op == "goodbye":
            member.is_joined = False
        elif op == "leaving":
            self.on_leaving(member, event["why"])
        elif op == "session":
            self.autostop.on_session()
        elif op == "halting":
            self.autostop.on_worker_halting(member)

    def on_down(self, member: Member) -> None:
        self._set_down(member, True)
        self.queue.runner.refresh(member)
        self.checkouts.on_down(member)

    def on_leaving(self, member: Member, why: str) -> None:
        """Stop the jobs that a node is about to take with it, on all their nodes. The head takes every job."""
        details, runner = f"{member.display_name} {why}", self.queue.runner
        if is_head := member.rank == 0:
            self._leaving = details
        else:
            member.is_joined = False
            self.on_down(member)
        for job_id, attempt in list(runner.attempts.items()):
            if attempt.outcome is None and (is_head or member in map(attempt.tasks.get, attempt.open_tasks)):
                runner.stop(job_id, LOSS, details)

    def on_fenced(self, member: Member) -> None:
        self.queue.runner.lose(member, f"{member.display_name} stopped answering")

    def _on_hello(self, member: Member, hello: Message) -> None:
        if member.incarnation != hello["incarnation"]:
            # A new supervisor says hello only after it has killed all processes of the last one.
            self.queue.runner.lose(member, f"{member.display_name} was restarted, or its supervisor was")
            member.incarnation = hello["incarnation"]
            self.store.set_fact(f"incarnation of {member.name}", member.incarnation)
        member.setup, member.is_joined = hello["setup"], True
        self._set_down(member, False)
        if self.group and member.rank:
            self.group.inform(member)
        self.checkouts.on_join(member)
        self.queue.runner.reconcile(member, hello["tasks"])
        if why := hello.get("leaving"):
            self.on_leaving(member, why)

    def _set_down(self, member: Member, is_down: bool) -> None:
        member.is_down = is_down
        self.queue.snapshot.set_capacity([member.available_capacity() for member in self.members])

    def _end_turn(self) -> None:
        """Schedule, write, launch, and sync before any message leaves.

        Only the head's own supervisor, which would die with this machine, hears of a change before it is synced.
        """
        self.queue.release_held()
        if self.queue.snapshot.fronts and not self.blocker():
            self.queue.schedule()
        self.autostop.on_tick()
        if self.scaling:
            self.scaling.on_tick()
        if self.store.write():
            self.queue.runner.send_launches()
        self.checkouts.send_requests()
        if self.executor:
            self.executor.flush()
        if self._loop.flushes:
            self.store.sync()
        if not self._is_sync_scheduled and (not self.store.is_committed or self.queue.runner.has_finished_tasks):
            self._is_sync_scheduled = True
            self._loop.later(_WRITE_RETRY_DELAY if self.store.problem else _SYNC_DELAY, self._sync)

    def _sync(self) -> None:
        self._is_sync_scheduled = False
        if self.store.commit():
            self.queue.runner.forget_finished_tasks()

    def _add_to_log(self, key: str, notes: Sequence[str]) -> None:
        add_notes(f"{self._directory.logs}/{key}", self.settings.log_limit, notes)

    def _member_named(self, name: str) -> Member:
        if name not in self._by_name:
            self._by_name[name] = Member(None, MemberSettings(name, "", 0, 0, []))
            self._link_to(self._by_name[name])  # Nothing will attach to it, so it fences the node in time.
        return self._by_name[name]

    def _link_to(self, member: Member) -> WorkerLink:
        def open_log(key: str) -> LogWriter:
            return LogWriter(f"{self._directory.logs}/{key}", self.settings.log_limit)

        return WorkerLink(self._loop, member, self.settings.lease, open_log, self)

    def _listen(self) -> None:
        from skyiac.runtime import tls  # Imported late: OpenSSL is a fifth of a single node's memory.

        def admit(name: str, stream: socket.socket) -> None:
            try:
                link, ends = self._links[name], (stream.getsockname()[0], stream.getpeername()[0])
            except (KeyError, OSError):
                stream.close()
                return
            # Jobs are given addresses, and the connection shows what a host name resolves to now.
            for member, address in zip((self.members[0], self._by_name[name]), ends):
                if member.has_hostname:
                    member.address = address.replace("::ffff:", "")
            link.attach(stream, tls.TlsChannel)

        self.port = tls.Listener(self._loop, self._directory, self.settings, admit).port
