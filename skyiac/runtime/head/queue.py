"""The lifecycle of jobs: submission, waiting, and what follows the end of each attempt."""

from __future__ import annotations

import time
from typing import Callable, Sequence

from skyiac.runtime.head import attempt as outcomes
from skyiac.runtime.head.attempt import Attempt
from skyiac.runtime.head.clock import SteadyClock
from skyiac.runtime.head.job import Job
from skyiac.runtime.head.launch_commands import LaunchCommands
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.runner import Runner
from skyiac.runtime.head.spec import Spec
from skyiac.runtime.head.store import Entry, Store
from skyiac.runtime.head.version_registry import VersionRegistry
from skyiac.runtime.loop import Loop
from skyiac.runtime.scheduler.decide import decide
from skyiac.runtime.scheduler.resources import Demand, Files
from skyiac.runtime.scheduler.snapshot import Snapshot, job_id_of
from skyiac.runtime.status import JobStatus

_FINAL_STATUSES = {
    outcomes.SUCCESS: JobStatus.SUCCEEDED,
    outcomes.FAILURE: JobStatus.FAILED,
    outcomes.TIME_OUT: JobStatus.FAILED,
    outcomes.SETUP_FAILURE: JobStatus.FAILED_SETUP,
    outcomes.CANCELLATION: JobStatus.CANCELLED,
}
_MAX_DOUBLINGS = 5


class Queue:
    def __init__(
        self,
        loop: Loop,
        store: Store,
        members: Sequence[Member],
        launch_commands: LaunchCommands,
        versions: VersionRegistry,
        backoff: float,
    ) -> None:
        self.unfinished: dict[int, Job] = {}
        self.snapshot = Snapshot([member.available_capacity() for member in members])
        self.clock = SteadyClock(store)
        self.runner = Runner(
            loop, self.clock, store, self.snapshot, members, launch_commands, versions, self._on_attempt_end
        )
        self.watchers: dict[int, set[Callable[[], object]]] = {}
        """Callbacks by job id, for when that job has printed something or has ended."""
        self.predecessors: dict[int, set[int]] = {}
        """By job id, the jobs that it superseded and that still run. It is not scheduled until they have ended."""
        self._last_with_setup = 0
        self._versions = versions
        self._loop = loop
        self._store = store
        self._backoff = backoff
        self._largest_cpus = max(member.capacity.cpus for member in members)

    def recover(self, member_named: Callable[[str], Member]) -> None:
        superseded = []
        for job, successor in self._store.unfinished(self.demand_of):
            self.unfinished[job.id] = job
            self._versions.count(job.demand.files, 1)
            if job.ready_at is not None:  # The machine may have booted with its clock set back.
                job.ready_at = min(job.ready_at, self._end_of_backoff(job))
            if job.attempt:
                self.runner.adopt(job, job.attempt, member_named)
            elif not self.waits_for_chain(job):
                self._admit(job, self._store.stored(job.spec_id).spec)
            if successor:
                superseded.append((job.id, successor))
        for job_id, successor in superseded:
            self.cancel(job_id, f"superseded by job {successor}")

    def demand_of(self, spec: Spec) -> Demand:
        digest, last = spec.setup_digest(), self._store.facts.get("setup")
        version = self._versions.legacy if spec.version is None else spec.version
        files = self._versions.files_of(version) if version else None
        return spec.demand(self._largest_cpus, files, needs_setup=digest is not None and digest not in (last or ()))

    def job_awaiting_setup(self) -> int | None:
        """The id of the last job with a setup, if it has not started and the nodes have not run that setup yet."""
        job = self.unfinished.get(self._last_with_setup)
        if job is None or job.attempts:
            return None
        digest = self._store.stored(job.spec_id).spec.setup_digest()
        return None if digest in (self._store.facts.get("setup") or ()) else job.id

    def submit(self, key: str, entries: Sequence[Entry], copies: int, *, chain: bool, superseded: list[int]) -> range:
        first = self._store.last_id + 1
        spec_ids = list(range(first, first + len(entries)))
        jobs = [
            Job(spec_id + copy * len(entries), spec_id, entry.demand, entry.priority, chain and spec_id > first)
            for copy in range(copies)
            for spec_id, entry in zip(spec_ids, entries)
        ]
        self._store.add(key, entries, jobs, superseded, time.time())
        for entry in entries:
            self._versions.count(entry.demand.files, copies)
        for job_id in superseded:
            self.cancel(job_id, f"superseded by job {first}")
        for job in jobs:
            self.unfinished[job.id] = job
            if not job.follows:
                self._admit(job, entries[job.spec_id - first].spec)
        return range(first, first + len(jobs))

    def assign_legacy_version(self) -> None:
        for job in self.unfinished.values():
            if job.demand.files is None and (spec := self._store.stored(job.spec_id).spec).version is None:
                self._change_files(job, self.demand_of(spec).files)
                if job.attempt and self.runner.attempts[job.id].is_launched:
                    self.runner.checkouts.adopt(self.runner.attempts[job.id])

    def schedule(self) -> None:
        now = self.clock.now()
        starts, evictions = decide(self.snapshot, now)
        for victim, beneficiary in evictions.items():
            self.runner.stop(victim, outcomes.EVICTION, f"preempted by job {beneficiary}")
        for running in starts:
            if self.runner.setting_up:
                break
            self.snapshot.dequeue(running.position, running.demand)
            self.runner.start(self.unfinished[job_id_of(running.position)], running.placement, now)

    def cancel(self, job_id: int, details: str | None = None) -> None:
        job = self.unfinished.get(job_id)
        if job is not None and job.attempt:
            self.runner.stop(job_id, outcomes.CANCELLATION, details)
        elif job is not None:
            self.snapshot.dequeue(job.position, job.demand)
            self.predecessors.pop(job_id, None)
            job.details = details
            self._finish(job, JobStatus.CANCELLED)

    def reprioritize(self, job: Job, priority: float) -> None:
        was_queued = self.snapshot.dequeue(job.position, job.demand)
        job.priority = priority
        self._store.changed[job.id] = job
        if was_queued:
            self._enqueue(job)
        elif job.attempt:
            self.runner.advance(self.runner.attempts[job.id])

    def waits_for_chain(self, job: Job) -> bool:
        return job.follows and job.id - 1 in self.unfinished

    def notify(self, job_id: int) -> None:
        for watcher in self.watchers.pop(job_id, ()):
            watcher()

    def _admit(self, job: Job, spec: Spec) -> None:
        if spec.setup:
            self._last_with_setup = job.id
        if spec.after and (running := self.unfinished.keys() & spec.after):
            self.predecessors[job.id] = running
        else:
            self._enqueue(job)

    def _admit_successors(self, ended: int) -> None:
        for job_id, running in list(self.predecessors.items()):
            running.discard(ended)
            if not running:
                del self.predecessors[job_id]
                self._enqueue(self.unfinished[job_id])

    def _change_files(self, job: Job, files: Files | None) -> None:
        was_queued = self.snapshot.dequeue(job.position, job.demand)
        self._versions.count(files, 1)
        self._versions.count(job.demand.files, -1)
        job.demand = job.demand._replace(files=files)
        if was_queued:
            self._enqueue(job)
        elif job.attempt:
            self.runner.change_demand(job)

    def _defer(self, attempt: Attempt, files: Files) -> None:
        """Make the job, and the rest of its sweep, wait for the workdir as for any other resource."""
        job = attempt.job
        if not attempt.has_run:
            job.attempts -= 1
            job.started_at = job.started_at if job.attempts else None
        group = (self.unfinished[job_id_of(position)] for position in self.snapshot.waiting.get(job.demand, ()))
        for each in [job, *(other for other in group if other.spec_id == job.spec_id)]:
            each.details = job.details
            self._change_files(each, self._versions.files_of(files.version, needs_workdir=True))

    def _enqueue(self, job: Job) -> None:
        self.snapshot.enqueue(job.position, job.demand, job.ready_at)
        if job.ready_at is not None:
            self._wake_at(job.ready_at)

    def _wake_at(self, moment: float) -> None:
        """Wake the loop at `moment`. That is enough, since every turn ends in a pass of the scheduler."""
        if (delay := moment - self.clock.now()) > 0:
            self._loop.later(delay, lambda: self._wake_at(moment))

    def _end_of_backoff(self, job: Job) -> float:
        return self.clock.now() + self._backoff * 2.0 ** min(job.attempts - 1, _MAX_DOUBLINGS)

    def _on_attempt_end(self, attempt: Attempt) -> None:
        job, spec, outcome = attempt.job, attempt.spec, attempt.outcome
        if job.demand.devices and attempt.has_run:
            self._store.new_device_usage.append(attempt.device_usage(ended_at=time.time()))
        is_recoverable = outcome == outcomes.LOSS
        if outcome == outcomes.FAILURE:
            job.failures += job.exit_code not in spec.recover_on_exit_codes
            is_recoverable = job.failures <= spec.max_restarts
        if is_recoverable:
            job.ready_at = self._end_of_backoff(job)
        elif outcome == outcomes.DEFERRAL and job.demand.files:
            self._defer(attempt, job.demand.files)
        elif outcome != outcomes.EVICTION:
            self._finish(job, _FINAL_STATUSES[str(outcome)])
            return
        job.status, job.exit_code = JobStatus.RECOVERING if is_recoverable else JobStatus.PENDING, None
        self._store.changed[job.id] = job
        self._enqueue(job)

    def _finish(self, job: Job, status: JobStatus) -> None:
        """End a job. Unless it succeeded, the rest of its chain is cancelled."""
        cause = job.id
        while True:
            job.status, job.ended_at = status, time.time()
            del self.unfinished[job.id]
            self._store.changed[job.id] = job
            self._versions.count(job.demand.files, -1)
            self.notify(job.id)
            if self.predecessors:
                self._admit_successors(job.id)
            follower = self.unfinished.get(job.id + 1)
            if follower is None or not follower.follows:
                return
            if status == JobStatus.SUCCEEDED:
                self._enqueue(follower)
                return
            job, status = follower, JobStatus.CANCELLED
            job.details = f"job {cause}, which comes before it, did not succeed"
