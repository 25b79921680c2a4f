"""Times how long the queue has been stalled: no job runs, and some wait while a worker is missing."""

from __future__ import annotations

import time
from typing import Sequence

from skyiac.runtime import heartbeats
from skyiac.runtime.autostop_state import STALL_LEASES, AutostopState, make_status_report
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.store import Store
from skyiac.runtime.loop import clock
from skyiac.runtime.wire import Message


class StallTimer:
    def __init__(
        self, directory: AgentDirectory, settings: Settings, store: Store, queue: Queue, workers: Sequence[Member]
    ) -> None:
        idle = settings.idle or {}
        self._wipes_disks = bool(idle.get("wipes_disks"))
        self.event = "down" if self._wipes_disks else "stop"
        """The event whose hooks run first."""
        self._directory = directory
        self._store = store
        self._queue = queue
        self._workers = workers if idle.get("halts_when_stalled") else ()
        self._timeout = STALL_LEASES * settings.lease
        self._since: float | None = None

    @property
    def is_running(self) -> bool:
        return self._since is not None

    def update(self) -> bool:
        """Start or stop the timer, and return whether it has just started. This runs in every turn of the loop."""
        queue, was_running = self._queue, self.is_running
        is_stalled = queue.unfinished and not queue.runner.attempts and any(worker.is_down for worker in self._workers)
        if not is_stalled or (self._wipes_disks and not self._has_only_tasks_jobs()):
            self._since = None
        elif not was_running:
            self._since = clock()
        return self.is_running and not was_running

    def _has_only_tasks_jobs(self) -> bool:
        """Only a job of `up`, which alone has a `setup_key`, is sure to be submitted to a new head again."""
        return all(self._store.stored(job.spec_id).spec.setup_key for job in self._queue.unfinished.values())

    def restart(self) -> None:
        if self.is_running:
            self._since = clock()

    def seconds_left(self) -> float | None:
        """The time until the cluster is to stop. A client's work, or a try to launch the workers, starts it again."""
        if self._since is None:
            return None
        helped_at = max(
            AutostopState(self._directory).idle_since, heartbeats.last(self._directory, heartbeats.LAUNCHING)
        )
        return self._timeout - min(clock() - self._since, time.time() - helped_at)

    def report(self) -> Message:
        """Its state is `busy`, so that no release of skyiac takes the cluster for finished, and deletes it."""
        missing = [worker.number for worker in self._workers if worker.is_down]
        return {**make_status_report("busy", time.time(), {}), "missing_workers": missing}
