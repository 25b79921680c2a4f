"""The lifecycle of jobs: submission, waiting, and what follows the end of each attempt."""

from __future__ import annotations

import time
from typing import Callable, Sequence

from skyiac.runtime.directory import Settings
from skyiac.runtime.head import attempt as outcomes
from skyiac.runtime.head.attempt import Attempt
from skyiac.runtime.head.clock import SteadyClock
from skyiac.runtime.head.dependencies import DEPENDENCY_FAILED, Dependencies
from skyiac.runtime.head.job import Job, NewJob
from skyiac.runtime.head.launch_commands import LaunchCommands
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.runner import Runner
from skyiac.runtime.head.spec import Spec
from skyiac.runtime.head.store import Store, Submission
from skyiac.runtime.head.sweeps import Sweeps
from skyiac.runtime.head.terminal_leases import TerminalLeases
from skyiac.runtime.head.version_registry import VersionRegistry
from skyiac.runtime.loop import Loop
from skyiac.runtime.ranges import Ranges, ids_in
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
_FINAL_FOR_TERMINALS = {
    outcomes.FAILURE: JobStatus.FAILED,
    outcomes.LOSS: JobStatus.FAILED,
    outcomes.EVICTION: JobStatus.CANCELLED,
}
"""A terminal never starts again, since nobody would be at the new one."""
_MAX_DOUBLINGS = 5
_MAX_CATCH_UPS = 3
_STABLE_RUN = 60
"""The seconds of running after which a job that always restarts gets the shortest backoff again."""


class Queue:
    def __init__(
        self,
        loop: Loop,
        store: Store,
        members: Sequence[Member],
        launch_commands: LaunchCommands,
        versions: VersionRegistry,
        settings: Settings,
    ) -> None:
        self.unfinished: dict[int, Job] = {}
        self.snapshot = Snapshot([member.available_capacity() for member in members])
        self.clock = SteadyClock(store)
        self.runner = Runner(
            loop, self.clock, store, self.snapshot, members, launch_commands, versions, self._on_attempt_end
        )
        self.runner.is_pool = settings.pool is not None
        store.may_get_workers = self.runner.is_pool or len(members) > 1
        self.watchers: dict[int, set[Callable[[], object]]] = {}
        """Callbacks by job id, for when that job has printed something or has ended."""
        self.on_change = self.runner.on_change
        """Callbacks for each change of a job's status, before it is written."""
        self.on_sweep_end: list[Callable[[int], object]] = []
        self.on_restart: Callable[[Job], object] = lambda job: None
        """A callback for each end of an attempt of a job that always restarts."""
        self.sweeps = Sweeps(self.unfinished)
        self.terminals = TerminalLeases(loop, settings.lease, self.cancel)
        self._dependencies = Dependencies()
        self._last_with_setup = 0
        self._versions = versions
        self._loop = loop
        self._store = store
        self._backoff = settings.backoff
        self._started_at = time.time()
        self._largest_cpus = max(member.capacity.cpus for member in members)

    def recover(self, member_named: Callable[[str], Member]) -> None:
        jobs, superseded = [], []
        for new, successor in self._store.unfinished(self.demand_of):
            job = new.job
            jobs.append(new)
            if job.ready_at is not None:  # The machine may have booted with its clock set back.
                job.ready_at = min(job.ready_at, self._end_of_backoff(job.attempts))
            if job.attempt:
                self.runner.adopt(job, job.attempt, member_named)
            if successor:
                superseded.append((job.id, successor))
        self._admit(jobs, lambda spec_id: self._store.stored(spec_id).spec)
        for job_id, successor in superseded:
            self.cancel([job_id], f"superseded by job {successor}")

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

    def submit(self, submission: Submission) -> range:
        first = self._store.last_id + 1
        self._store.add(submission, time.time())
        self._admit(submission.jobs, lambda spec_id: submission.entries[spec_id].spec)
        self.cancel(submission.superseded, f"superseded by job {first}")
        return range(first, first + len(submission.jobs))

    def assign_legacy_version(self) -> None:
        for job in self.unfinished.values():
            if job.demand.files is None and (spec := self._store.stored(job.spec_id).spec).version is None:
                self._change_files(job, self.demand_of(spec).files)
                if job.attempt and self.runner.attempts[job.id].is_launched:
                    self.runner.checkouts.adopt(self.runner.attempts[job.id])

    def release_held(self) -> None:
        for job in self.sweeps.release():
            self._enqueue(job)

    def schedule(self) -> None:
        now = self.clock.now()
        starts, evictions = decide(self.snapshot, now)
        for victim, beneficiary in evictions.items():
            self.runner.stop(victim, outcomes.EVICTION, f"preempted by job {beneficiary}")
        for running in starts:
            self.snapshot.dequeue(running.position, running.demand)
            self.runner.start(job := self.unfinished[job_id_of(running.position)], running.placement, now)
            if self.runner.attempts[job.id].setup:  # Its nodes take no other job meanwhile.
                break

    def cancel(self, job_ids: Sequence[int], details: str | None, user: str | None = None) -> None:
        """Cancel jobs in one step. Each is recorded with `details`, even if it depends on another of them."""
        waiting = []
        for job in filter(None, map(self.unfinished.get, job_ids)):
            job.ended_by = user or job.ended_by
            if job.attempt:
                continue
            self.snapshot.dequeue(job.position, job.demand)
            job.details = details
            self._end(job, JobStatus.CANCELLED)
            waiting.append(job)
        for job_id in job_ids:
            if job_id in self.runner.attempts:
                self.runner.stop(job_id, outcomes.CANCELLATION, details)
        for job in waiting:
            self._inform_dependents(job)

    def reprioritize(self, jobs: Sequence[Job], priority: float) -> None:
        for job in jobs:
            self.snapshot.dequeue(job.position, job.demand)
            job.priority = priority
            self._store.changed[job.id] = job
            if job.attempt:
                self.runner.advance(self.runner.attempts[job.id])
            elif not job.unmet_conditions:
                self._make_ready(job)
        for sweep in {job.sweep for job in jobs if job.sweep and job.ended_at is None}:
            self.sweeps.reconsider(sweep, lambda job: self.snapshot.dequeue(job.position, job.demand))

    def notify(self, job_id: int) -> None:
        for watcher in self.watchers.pop(job_id, ()):
            watcher()

    def _admit(self, jobs: Sequence[NewJob], spec_of: Callable[[int], Spec]) -> None:
        """Take in jobs that were submitted, or found in the store. They may depend on each other in any order."""
        by_spec: dict[int, list[Job]] = {}
        for new in jobs:
            self.unfinished[new.job.id] = new.job
            by_spec.setdefault(new.job.spec_id, []).append(new.job)
        doomed: list[tuple[Sequence[Job], int]] = []
        for spec_id, group in by_spec.items():
            spec = spec_of(spec_id)
            self._register(group, spec)
            if spec.after_success and (failed := self._await_success(group, spec.after_success)):
                doomed.append((group, failed))
        for new in jobs:
            if new.after_success and (failed := self._await_success([new.job], new.after_success)):
                doomed.append(([new.job], failed))
        for new in jobs:
            if not (new.job.unmet_conditions or new.job.attempt):
                self._make_ready(new.job)
        for dependents, failed in doomed:
            self.cancel([job.id for job in dependents], DEPENDENCY_FAILED.format(failed))

    def _register(self, group: Sequence[Job], spec: Spec) -> None:
        """Record what the jobs of one spec have in common."""
        self._versions.count(group[0].demand.files, len(group))
        for job in group if group[0].sweep else ():
            self.sweeps.add(job, spec.max_parallel)
        if spec.setup:
            self._last_with_setup = group[-1].id
        if spec.after or spec.after_end:
            awaited = self.unfinished.keys() & {*spec.after, *ids_in(spec.after_end)}
            self._dependencies.add([job for job in group if not job.attempt], awaited, needs_success=False)
        for job in group if spec.terminal else ():
            self.terminals.begin(job.id)

    def _await_success(self, dependents: Sequence[Job], ranges: Ranges) -> int | None:
        """Make jobs wait until others succeed. Returns one of those if it has already failed."""
        ids = set(ids_in(ranges))
        awaited = self.unfinished.keys() & ids
        self._dependencies.add(dependents, awaited, needs_success=True)
        return self._store.first_unsuccessful(ranges) if len(awaited) < len(ids) else None

    def _make_ready(self, job: Job) -> None:
        if self.sweeps.limit_holding(job):
            self.sweeps.hold(job)
        else:
            self._enqueue(job)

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

    def _end_of_backoff(self, attempts: int) -> float:
        return self.clock.now() + self._backoff * 2.0 ** min(attempts - 1, _MAX_DOUBLINGS)

    def _on_attempt_end(self, attempt: Attempt) -> None:
        job, spec, outcome = attempt.job, attempt.spec, attempt.outcome
        if job.demand.devices and attempt.has_run:
            self._store.new_device_usage.append(attempt.device_usage(ended_at=time.time()))
        if spec.terminal and outcome in _FINAL_FOR_TERMINALS:
            self._end(job, _FINAL_FOR_TERMINALS[outcome])
            self._inform_dependents(job)
            return
        is_recoverable = outcome == outcomes.LOSS
        if spec.restarts_always and outcome in (outcomes.FAILURE, outcomes.TIME_OUT, outcomes.LOSS):
            is_stable = self.clock.now() - attempt.since >= _STABLE_RUN
            job.failures, is_recoverable = 1 if is_stable else job.failures + 1, True
            self.on_restart(job)
        elif outcome == outcomes.FAILURE:
            job.failures += job.exit_code not in spec.recover_on_exit_codes
            is_recoverable = job.failures <= spec.max_restarts
        elif outcome == outcomes.SETUP_FAILURE:  # A new worker's failure is not the job's, unless it happens again.
            is_recoverable = self.runner.is_catch_up(attempt) and job.attempts < _MAX_CATCH_UPS
        if is_recoverable:
            job.ready_at = self._end_of_backoff(job.failures if spec.restarts_always else job.attempts)
        elif outcome == outcomes.DEFERRAL and job.demand.files:
            self._defer(attempt, job.demand.files)
        elif outcome != outcomes.EVICTION:
            self._end(job, _FINAL_STATUSES[str(outcome)])
            self._inform_dependents(job)
            return
        self._count_time(attempt)
        job.status, job.exit_code = JobStatus.RECOVERING if is_recoverable else JobStatus.PENDING, None
        self._store.changed[job.id] = job
        self._enqueue(job)
        for callback in self.on_change:
            callback(job)

    def _count_time(self, attempt: Attempt) -> None:
        job = attempt.job
        if attempt.has_run and job.started_at:
            before = job.earlier[1] if job.earlier else 0
            # An attempt that was lost before this agent started ended at an unknown time: its node may have been off.
            is_known = before is not None and not (
                attempt.outcome == outcomes.LOSS and job.started_at < self._started_at
            )
            job.earlier = job.attempts, before + max(time.time() - job.started_at, 0) if is_known else None

    def _end(self, job: Job, status: JobStatus) -> None:
        job.status, job.ended_at = status, time.time()
        if status != JobStatus.CANCELLED:  # It ended by itself first.
            job.ended_by = None
        del self.unfinished[job.id]
        self._store.changed[job.id] = job
        self._versions.on_job_end(job.demand.files, has_succeeded=status == JobStatus.SUCCEEDED)
        self.terminals.end(job.id)
        for callback in self.on_change:
            callback(job)
        if job.sweep and self.sweeps.remove(job):
            for on_sweep_end in self.on_sweep_end:
                on_sweep_end(job.sweep)
        self.notify(job.id)  # Last, since a watcher may write the store, and so delete the job's secrets.

    def _inform_dependents(self, cause: Job) -> None:
        """Free the jobs that waited for one that has ended, and cancel all that needed its success in vain."""
        ended = [cause]
        while ended:
            job = ended.pop()
            for dependent, may_run in self._dependencies.on_end(
                job.id, has_succeeded=job.status == JobStatus.SUCCEEDED
            ):
                if may_run:
                    self._make_ready(dependent)
                else:
                    dependent.details = DEPENDENCY_FAILED.format(cause.id)
                    self._end(dependent, JobStatus.CANCELLED)
                    ended.append(dependent)
