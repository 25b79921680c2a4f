"""Drives attempts: it turns their state into commands for the nodes, and the nodes' reports into their state.

The store is always ahead of the nodes. A launch is sent only once it is written, and a node forgets a result only once
that is synced. So after any crash, comparing the store with each node's table of tasks shows what is left to do.
"""

from __future__ import annotations

import math
import time
from typing import Callable, Sequence

from skyiac.runtime.head.attempt import DEFERRAL, FAILURE, TIME_OUT, Attempt, Rank, Setup, job_id_in
from skyiac.runtime.head.checkouts import Checkouts
from skyiac.runtime.head.clock import SteadyClock
from skyiac.runtime.head.job import Job
from skyiac.runtime.head.launch_commands import LaunchCommands
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.store import Store
from skyiac.runtime.head.version_registry import VersionRegistry
from skyiac.runtime.loop import Loop, cancel
from skyiac.runtime.scheduler.resources import Allocation, Placement
from skyiac.runtime.scheduler.snapshot import RunningJob, Snapshot
from skyiac.runtime.wire import Message


class Runner:
    def __init__(
        self,
        loop: Loop,
        clock: SteadyClock,
        store: Store,
        snapshot: Snapshot,
        members: Sequence[Member],
        launch_commands: LaunchCommands,
        versions: VersionRegistry,
        on_end: Callable[[Attempt], object],
    ) -> None:
        self.attempts: dict[int, Attempt] = {}
        self.setting_up: Attempt | None = None
        """The attempt whose setup is running. No job starts meanwhile, since the setup changes their environment."""
        self.is_pool = False
        self.on_catch_up: Callable[[Attempt, bool], object] = lambda attempt, has_ended: None
        """A callback for the start and the end of a setup for which `is_catch_up` holds."""
        self.checkouts = Checkouts(versions, members, self._on_files)
        self.on_notes: Callable[[str, Sequence[str]], object] = lambda key, notes: None
        """A callback that adds lines to the log of a task that has ended."""
        self.on_change: list[Callable[[Job], object]] = []
        self._loop = loop
        self._clock = clock
        self._store = store
        self._snapshot = snapshot
        self._members = members
        self._launch_commands = launch_commands
        self._on_end = on_end
        self._unsent: dict[str, Attempt] = {}
        self._finished_tasks: dict[Member, list[str]] = {}

    def start(self, job: Job, placement: Placement, now: float) -> None:
        job.attempts += 1
        job.started_at = time.time()
        job.exit_code = job.details = job.ready_at = None
        job.nodes = [self._members[node].number for node, _ in placement]
        ranks = []
        for node, devices in placement:
            member = self._members[node]
            ranks.append(Rank(member, [member.device_ids[index] for index in devices]))
        attempt = self.attempts[job.id] = Attempt(job, self._store.stored(job.spec_id).spec, ranks)
        self._snapshot.set_running(RunningJob(job.position, job.demand, placement, math.inf))
        self._store.set_fact("ever_started", True)

        setup = self._setup_for(attempt)
        due = self._due_for(attempt, setup) if setup else []
        if setup and due:
            attempt.begin_setup(setup, due, now)
        else:
            if setup and setup.job_id == job.id and setup.digest in (self._store.facts.get("setup") or ()):
                self._store.set_fact("setup", setup)  # A new worker then gets this job's secrets, which are the latest.
            attempt.begin_run(now)
        attempt.unstarted = set(attempt.tasks)
        self._begin_phase(attempt)

    def adopt(self, job: Job, state: Message, member_named: Callable[[str], Member]) -> None:
        """Take over an attempt of an earlier agent. The cluster may have lost nodes or devices since."""
        ranks = [Rank(member_named(name), device_ids) for name, device_ids in state["ranks"]]
        attempt = self.attempts[job.id] = Attempt(job, self._store.stored(job.spec_id).spec, ranks)
        attempt.restore(state, {key: member_named(name) for key, name in state["tasks"].items()}, self._clock.now())
        placement = tuple(
            Allocation(member.rank, tuple(index for index, name in enumerate(member.device_ids) if name in device_ids))
            for member, device_ids in ranks
            if member.rank is not None
        )
        self._snapshot.set_running(
            RunningJob(job.position, job.demand, placement, math.inf, attempt.outcome is not None)
        )
        if attempt.is_launched:
            self.checkouts.adopt(attempt)
            self._watch_phase(attempt)
        elif attempt.outcome is None:
            self._begin_phase(attempt)

    def is_catch_up(self, attempt: Attempt) -> bool:
        """Whether the attempt runs a setup that its own nodes have missed, while the rest of a pool goes on."""
        return self.is_pool and attempt.setup is not None and attempt.setup.job_id != attempt.job.id

    def stop(self, job_id: int, outcome: str, details: str | None) -> None:
        attempt = self.attempts[job_id]
        attempt.set_outcome(outcome, details)
        self.advance(attempt)

    def change_demand(self, job: Job) -> None:
        """Update the snapshot for a running job whose `demand.files` has changed."""
        running = self._snapshot.running[job.id]
        self._snapshot.remove_running(job.id)
        self._snapshot.set_running(running._replace(demand=job.demand))

    def on_start(self, key: str) -> None:
        if attempt := self.attempts.get(job_id_in(key)):
            attempt.unstarted.discard(key)

    def on_report(self, member: Member, report: Message) -> None:
        key = report["task"]
        attempt = self.attempts.get(job_id_in(key))
        if attempt is None or attempt.tasks.get(key) is not member:
            if report["ended"]:
                self._finished_tasks.setdefault(member, []).append(key)
            else:
                member.send({"op": "stop", "task": key, "delay": 0, "grace": 0})
        elif key in attempt.open_tasks:
            if report["setup"] and report["code"] == 0 and not report["interrupted"]:
                member.setup = report["setup"]
            attempt.on_report(key, report)
            self.advance(attempt)

    def reconcile(self, member: Member, reports: Sequence[Message]) -> None:
        """Repeat lost commands and collect missed results. `reports` is the member's whole table of tasks."""
        known = {report["task"] for report in reports}
        for attempt, key in self._open_tasks(member):
            if attempt.outcome is None and attempt.is_launched and key not in known:
                self._unsent[key] = attempt
            elif attempt.outcome is not None:
                member.send(attempt.stop_command(key))
        for report in reports:
            self.on_report(member, report)
        self.refresh(member)

    def refresh(self, member: Member) -> None:
        for attempt, _ in self._open_tasks(member):
            self.record(attempt)

    def lose(self, member: Member, details: str) -> None:
        for attempt, key in self._open_tasks(member):
            self._unsent.pop(key, None)
            attempt.lose(key, details)
            self.advance(attempt)

    def advance(self, attempt: Attempt) -> None:
        job = attempt.job
        if attempt.open_tasks:
            running = self._snapshot.running[job.id]
            self._snapshot.set_running(running._replace(position=job.position, stopping=attempt.outcome is not None))
            if attempt.outcome is not None and not running.stopping:
                for key in attempt.open_tasks:
                    self._unsent.pop(key, None)
                    attempt.tasks[key].send(attempt.stop_command(key))
            self.record(attempt)
            return
        cancel(attempt.timer)
        if not self.checkouts.release(attempt):
            self.record(attempt)
            return
        for key, member in attempt.tasks.items() if attempt.is_launched else ():
            self._finished_tasks.setdefault(member, []).append(key)
        if attempt is self.setting_up:
            self.setting_up = None
        if is_catch_up := self.is_catch_up(attempt):
            self.on_catch_up(attempt, True)
        if attempt.outcome is None:
            if not is_catch_up:
                self._store.set_fact("setup", attempt.setup)
            attempt.begin_run(self._clock.now())
            self._begin_phase(attempt)
        else:
            del self.attempts[job.id]
            self._snapshot.remove_running(job.id)
            job.attempt = None
            self._on_end(attempt)

    def send_launches(self) -> None:
        """Send the pending launches. All changes must have been written."""
        for key, attempt in self._unsent.items():
            member, command = attempt.tasks[key], self._launch_commands.launch(attempt, key)
            if notes := self.checkouts.take_notes(member):
                command["notes"] = [*notes, *command.get("notes", ())]
            member.send(command)
        self._unsent.clear()

    @property
    def has_finished_tasks(self) -> bool:
        return bool(self._finished_tasks)

    def forget_finished_tasks(self) -> None:
        """Let the nodes forget finished tasks. All changes must have been synced."""
        for member, keys in self._finished_tasks.items():
            member.send({"op": "forget", "tasks": keys})
        self._finished_tasks.clear()

    def _setup_for(self, attempt: Attempt) -> Setup | None:
        """The job's own setup, or else the cluster's last one, which a new or wiped node has not run."""
        if attempt.spec.builtin:
            return None
        digest, last = attempt.spec.setup_digest(), self._store.facts.get("setup")
        return Setup(attempt.job.id, attempt.job.spec_id, digest) if digest else Setup(*last) if last else None

    def _due_for(self, attempt: Attempt, setup: Setup) -> list[Member]:
        is_catch_up = self.is_pool and setup.job_id != attempt.job.id
        members = [rank.member for rank in attempt.ranks] if is_catch_up else self._members
        return [each for each in members if each.is_joined and not each.is_cordoned and each.setup != setup.digest]

    def _hold_for_setup(self, attempt: Attempt) -> None:
        if self.is_catch_up(attempt):
            self.on_catch_up(attempt, False)
        else:
            self.setting_up = attempt

    def _begin_phase(self, attempt: Attempt) -> None:
        if attempt.setup:
            self._hold_for_setup(attempt)
        self.checkouts.acquire(attempt)
        if not attempt.unready:
            self._launch(attempt)
        self.record(attempt)

    def _on_files(self, attempt: Attempt, answer: Message) -> None:
        if self.attempts.get(attempt.job.id) is not attempt:
            return
        if answer.get("notes"):
            key = next(key for key, member in attempt.tasks.items() if member is answer["member"])
            self.on_notes(key, answer["notes"])
        if problem := answer.get("problem"):
            attempt.set_outcome(FAILURE, "; ".join(filter(None, (problem["message"], problem["hint"]))))
        elif "reason" in answer:
            attempt.set_outcome(DEFERRAL, f"it must run in ~/sky_workdir, since {answer['reason']}")
        if attempt.open_tasks and not attempt.is_launched:
            if attempt.outcome is not None:
                attempt.open_tasks.clear()
            elif not attempt.unready:
                attempt.since = self._clock.now()
                self._launch(attempt)
        self.advance(attempt)

    def _launch(self, attempt: Attempt) -> None:
        attempt.is_launched = attempt.has_run = True
        if attempt.setup:
            if not self.is_catch_up(attempt):
                self._store.set_fact("setup", None)
            for member in attempt.tasks.values():
                member.setup = None
        self._unsent.update(dict.fromkeys(attempt.tasks, attempt))
        self._watch_phase(attempt)

    def _watch_phase(self, attempt: Attempt) -> None:
        job_id, limit = attempt.job.id, attempt.spec.max_runtime
        if attempt.setup:
            self._hold_for_setup(attempt)
        elif limit is not None:
            deadline, details = attempt.since + limit, f"ran past its max_runtime of {limit:g} s"
            attempt.timer = self._loop.later(deadline - self._clock.now(), lambda: self.stop(job_id, TIME_OUT, details))
            self._snapshot.set_running(self._snapshot.running[job_id]._replace(ends_by=deadline + attempt.spec.grace))

    def record(self, attempt: Attempt) -> None:
        job, before = attempt.job, attempt.job.status
        job.status, job.attempt = attempt.status(), attempt.to_json()
        self._store.changed[job.id] = job
        for callback in self.on_change if job.status != before else ():
            callback(job)

    def _open_tasks(self, member: Member) -> list[tuple[Attempt, str]]:
        attempts = self.attempts.values()
        return [(attempt, key) for attempt in attempts for key in attempt.open_tasks if attempt.tasks[key] is member]
