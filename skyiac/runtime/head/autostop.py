"""Decides when the cluster has been idle or stalled long enough, reports that, and stops the nodes, head last."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import Callable, Sequence

from skyiac.runtime import daemons, halt, heartbeats, sessions
from skyiac.runtime.autostop_state import AutostopState, make_status_report
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.stall import StallTimer
from skyiac.runtime.head.status_reporter import StatusReporter
from skyiac.runtime.head.store import HOLD, Store
from skyiac.runtime.loop import Loop, Timer, cancel, clock
from skyiac.runtime.wire import AgentError, Message

_JOBS_PER_REPORT = 64
_MIN_IDLE_SECONDS = 3
"""Time for a client to fetch the end of a log, and for the workers to report their sessions."""
_MIN_DELAY, _MAX_DELAY = 0.25, 10
_MIN_CLOCK_JUMP = 5
_SESSION_REPORT_SECONDS = 1
_DELETION_SECONDS = 300
"""The longest wait for a controller that has come, and is saving the logs."""


class Autostop:
    def __init__(
        self,
        loop: Loop,
        directory: AgentDirectory,
        settings: Settings,
        queue: Queue,
        store: Store,
        workers: Sequence[Member],
    ) -> None:
        idle = settings.idle or {}
        self.state = AutostopState(directory)
        self.is_held: Callable[[], bool] = lambda: False
        """Whether autostop must not fire yet, though idle time counts."""
        self.is_abandoned: Callable[[], bool] = lambda: False
        """Whether the unfinished jobs are of use to nobody, and so do not count as work."""
        self._loop = loop
        self._directory = directory
        self._settings = settings
        self._queue = queue
        self._store = store
        self._workers = workers
        self._policy: Message | None = idle.get("autostop")
        self._reporter = StatusReporter(loop, directory, settings, idle.get("mark"))
        self._stall = StallTimer(directory, settings, store, queue, workers)
        self._is_busy = bool(queue.unfinished)
        self._changed_at = time.time()
        self._started_at = clock()
        self._clock_offset = time.time() - clock()
        self._timer: Timer | None = None
        self._halting: set[Member] = set()
        self._halt_deadline: float | None = None
        self._teardown: int | None = None
        """The process that prepares the head for autostop, while it runs."""
        self._prepared_for: tuple[str, float] | None = None
        """The event, and the start of the idle period, that the last such process was for."""
        self._prepared_at = 0.0
        self._check_after(0)

    def on_tick(self) -> None:
        """Track whether the queue is busy. This runs in every turn of the loop, so it must stay cheap."""
        if self._is_busy != bool(self._queue.unfinished):
            self._is_busy, self._changed_at = not self._is_busy, time.time()
            if self._policy and self._policy["wait_for"] != "none":
                self.state.record_activity()
            self._check_after(_MIN_DELAY)
        if self._stall.update():
            self._prepared_for = None
            self._check_after(_MIN_DELAY)

    def on_session(self) -> None:
        self._stall.restart()
        if self._policy and self._policy["wait_for"] == "jobs_and_ssh":
            self.state.record_activity()

    @property
    def is_halting(self) -> bool:
        return self._halt_deadline is not None and self.state.report is not None

    def keep_alive(self, seconds: float) -> None:
        self.refuse_if_halting()
        self.state.keep_alive(seconds)
        self._check_after(_MIN_DELAY)

    def check_soon(self) -> None:
        self._check_after(_MIN_DELAY)

    def refuse_if_halting(self) -> None:
        if self.is_halting:
            why = "lacks a worker" if self.state.is_stalled else "was idle"
            raise AgentError("cluster-stopped", f"the cluster {why}, and is stopping", "`skyiac up` brings it back")

    def on_worker_halting(self, worker: Member) -> None:
        self._halting.add(worker)

    def _check_after(self, delay: float) -> None:
        if self._settings.idle and (self._timer is None or self._timer.due > clock() + delay):
            cancel(self._timer)
            self._timer = self._loop.later(delay, self._check)

    def _check(self) -> None:
        self._timer = None
        if abs(jump := time.time() - clock() - self._clock_offset) > _MIN_CLOCK_JUMP:
            self.state.on_clock_jump(jump)
        self._clock_offset += jump
        self._reap_teardown()
        self._look_for_sessions()
        left, stall_left = self._seconds_left(), self._stall.seconds_left()
        if self.state.report is None and not self.is_held():
            if self._policy and left is not None and left <= 0:
                if self._is_prepared(event := "down" if self._policy["down"] else "stop"):
                    self.state.trigger(self._status_report(event, time.time()))
            elif stall_left is not None and stall_left <= 0 and self._is_prepared(self._stall.event):
                self.state.trigger(self._stall.report())
        if report := self.state.report:
            self._halt(report)
            return
        self._halting.clear()
        self._halt_deadline = None
        self._reporter.publish(self._status_report("busy" if self._queue.unfinished else "idle", self._changed_at))
        if times := [each for each in (left, stall_left) if each is not None]:
            self._check_after(min(max(min(times) / 2, _MIN_DELAY), _MAX_DELAY))

    def _is_prepared(self, event: str) -> bool:
        """Whether the hooks and the last notifications are done with. If not, they are started.

        They come before the report, since whoever reads that may stop or delete the nodes at once.
        """
        from skyiac.runtime import teardown

        if self._teardown is not None:
            return False
        if self._prepared_for == (event, self.state.idle_since):
            return clock() >= self._prepared_at
        with suppress(OSError):
            if teardown.is_needed(self._directory, self._settings):
                self._teardown = daemons.spawn(self._directory, "teardown", event)
                self._prepared_for = event, self.state.idle_since
        return self._teardown is None

    def _reap_teardown(self) -> None:
        if self._teardown is not None:
            with suppress(ChildProcessError):  # The agent has reaped it.
                if not os.waitpid(self._teardown, os.WNOHANG)[0]:
                    return
            self._teardown = None
            self._prepared_at = clock() + (_SESSION_REPORT_SECONDS if self._workers else 0)

    def _look_for_sessions(self) -> None:
        counts_for_idle = self._policy and self._policy["wait_for"] == "jobs_and_ssh" and not self._has_work()
        # A hook may log in to the nodes itself. If that counted, the hooks would run again and again.
        if (counts_for_idle or self._stall.is_running) and self._teardown is None:
            if sessions.is_open(self._directory, self._settings.home):
                self.on_session()
            for worker in self._workers:
                worker.send({"op": "sessions"})

    def _seconds_left(self) -> float | None:
        """The time until autostop fires, or None while idle time does not count."""
        if self._policy is None or (self._has_work() and self._policy["wait_for"] != "none"):
            return None
        if self._policy.get("needs_job") and not self._store.last_id:
            return None
        idle_seconds: float = max(self._policy["idle_minutes"] * 60, _MIN_IDLE_SECONDS)
        due = self.state.idle_since + idle_seconds
        if self._store.facts.get(HOLD):
            due = max(due, heartbeats.last(self._directory, heartbeats.LAUNCHING) + heartbeats.ROUND_SECONDS)
        return max(due - time.time(), self._started_at + _MIN_IDLE_SECONDS - clock())

    def _has_work(self) -> bool:
        """A restored queue is none until it is resumed: if the launch has failed, nothing else would end the bill."""
        return bool(self._queue.unfinished) and not self._store.facts.get(HOLD) and not self.is_abandoned()

    def _status_report(self, state: str, at: float) -> Message:
        self._store.write()
        last = self._store.last_id
        ids = range(max(last - _JOBS_PER_REPORT, 0) + 1, last + 1) if state != "busy" else ()
        jobs = {str(job_id): self._store.read(job_id, "status")["status"] for job_id in ids}
        return make_status_report(state, at, jobs)

    def _halt(self, report: Message) -> None:
        """Publish the report, and then stop the nodes: a node that stopped without one would be taken for preempted."""
        self._reporter.publish(report)
        if self._halt_deadline is None:
            self._halt_deadline = clock() + 2 * self._settings.lease
        missing = report.get("missing_workers", ())
        waiting = [worker for worker in self._workers if worker not in self._halting and worker.number not in missing]
        is_late = clock() > self._halt_deadline
        if self._reporter.is_finished or is_late:
            for worker in set(self._workers) - self._halting:
                worker.send({"op": "halt", "mark": report})
            if (not waiting or is_late) and not self._awaits_controller(report):
                halt.start(self._directory)
                self._check_after(halt.RETRY_DELAY)
                return
        self._check_after(_MIN_DELAY)

    def _awaits_controller(self, report: Message) -> bool:
        """Whether an autodown leaves the head on: a controller would have to start it again to save the logs.

        A time limit does not wait, since the jobs that it ends get their grace period from the halt.
        """
        if report["state"] != "down" or self._queue.unfinished:
            return False
        silence = report["at"] - heartbeats.last(self._directory, heartbeats.WATCHING)
        limit = _DELETION_SECONDS if silence <= 0 else heartbeats.ROUND_SECONDS - silence
        return bool(0 <= time.time() - report["at"] < limit)
