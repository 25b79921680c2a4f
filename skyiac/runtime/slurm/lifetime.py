"""Decides when an allocation ends, and whether Slurm is to queue it again."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import Callable, NamedTuple

from skyiac.runtime import daemons
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.slurm.cluster import Cluster
from skyiac.runtime.slurm.commands import Job
from skyiac.runtime.wire import AgentError, Message

_MARGIN = 10
"""Seconds before the time limit at which jobs have ended, so that the allocation can still queue itself again."""
_POLL_SECONDS = 600
"""The time limit can be changed while the allocation runs."""
_RETRY_SECONDS = 30
_NO_AGENT_MINUTES = 15
_QUICK_TIMEOUT, _TIMEOUT = 1, 10
_REQUEUE_ATTEMPTS = 3


class Cause(NamedTuple):
    notice: str
    """Completes "the head", in a job's log."""
    outcome: str
    """Completes "Slurm job 7"."""


TIME_LIMIT = Cause("is at its allocation's time limit", "reached its time limit")
PREEMPTION = Cause("is being preempted", "was preempted")
CANCELLATION = Cause("is losing its allocation", "was cancelled, or lost a node")
AGENT_FAILURE = Cause("has lost its agent", f"had no working agent for {_NO_AGENT_MINUTES} minutes")


def time_to_leave(starts_at: float, ends_at: float, grace: float) -> float:
    """When to stop jobs that need `grace`. They still get half of a short allocation to work in."""
    return max(ends_at - _MARGIN - grace, (starts_at + ends_at) / 2)


def cause_of_notice(job: Job | None) -> Cause:
    if job and job.is_preempted:
        return PREEMPTION
    return TIME_LIMIT if job and job.reason == "TimeLimit" else CANCELLATION


def renewals_after(last_end: Message, cause: Cause, ended_jobs: int) -> int:
    """How many allocations in a row have been used up with no job ending."""
    before: int = last_end.get("renewals", 0) if last_end.get("ended_jobs") == ended_jobs else 0
    return before + (cause in (TIME_LIMIT, AGENT_FAILURE))


class Lifetime:
    def __init__(self, cluster: Cluster, head: AgentDirectory, start: Message, leave: Callable[[str], object]) -> None:
        self._cluster = cluster
        self._head = head
        self._job_id, self._restarts = start["job"], start["restarts"]
        self._leave = leave
        self._job: Job | None = None
        self._next_poll = self._next_probe = 0.0
        self._silent_since = math.inf
        self._has_notice = False
        self._cause: Cause | None = None
        self._attempts_left = _REQUEUE_ATTEMPTS
        self._load: Message = {"grace": 0, "ended": cluster.last_end.get("ended_jobs", 0)}
        """The agent's last answer."""

    def on_notice(self) -> None:
        """Slurm has sent SIGTERM. It kills the allocation soon, unless a preemption has a grace time."""
        self._has_notice = True
        self._ask_slurm(_QUICK_TIMEOUT)  # The jobs' grace period must not wait for a busy controller.
        self._leave((self._cause or CANCELLATION).notice)

    def step(self) -> bool:
        """Do what is due, and return whether the allocation is over."""
        if time.time() > self._next_probe:
            self._ask_agent()
        is_silent = time.time() > self._silent_since + 60 * _NO_AGENT_MINUTES
        if AutostopState(self._head).is_halted or (is_silent and not self._head.is_installed()):
            self._cluster.record_end(self._job_id, "was idle, and was given back")
            return True
        if time.time() > self._next_poll or (self._has_notice and not self._cause):
            self._ask_slurm()
        self._cause = self._cause or (AGENT_FAILURE if is_silent else TIME_LIMIT if self._is_time_to_leave() else None)
        if self._cause is None:
            return False
        self._leave(self._cause.notice)  # Again and again, since the agent may have been restarted.
        self._ask_agent()
        is_done = is_silent or not self._may_have("running") or time.time() > self._ends_at - _MARGIN / 2
        if self._attempts_left and (is_done or not (self._job and self._job.state == "RUNNING")):
            self._settle(self._cause)
        return is_done and not self._attempts_left

    @property
    def _ends_at(self) -> float:
        return (self._job and self._job.state == "RUNNING" and self._job.ends_at) or math.inf

    def _may_have(self, jobs: str) -> bool:
        return bool(self._load[jobs]) if self._silent_since == math.inf else self._head.is_installed()

    def _is_time_to_leave(self) -> bool:
        def is_due(grace: float) -> bool:
            starts_at = (self._job and self._job.starts_at) or 0
            return time.time() > time_to_leave(starts_at, self._ends_at, grace)

        if self._ends_at == math.inf or not is_due(math.inf):
            return False
        self._ask_agent()
        if is_due(grace := self._load["grace"]):
            self._ask_slurm()  # An administrator may have given more time.
        return is_due(grace)

    def _settle(self, cause: Cause) -> None:
        """Queue the allocation again if work is left, and record why it ends."""
        request, reason, last_end = self._cluster.request, cause.outcome, self._cluster.last_end
        ended_jobs = self._load["ended"]
        renewals = renewals_after(last_end, cause, ended_jobs)
        is_wanted = self._may_have("unfinished") and cause != CANCELLATION and request.get("job") == self._job_id
        is_renewed = is_wanted and request["recovers"] and renewals <= request["max_renewals"]
        if is_wanted and not request["recovers"]:
            reason += ", and its `job_recovery` is none"
        elif is_wanted and not is_renewed:
            reason += f" {renewals} times in a row with no job ending, which is more than `slurm.max_renewals` allows"
        counts = {"renewals": renewals if is_renewed else 0, "ended_jobs": ended_jobs}
        self._cluster.record_end(self._job_id, None if is_renewed else reason, **counts)
        try:
            if is_renewed and not (self._job and self._job.restarts > self._restarts):  # Slurm may have done it.
                self._cluster.slurm.run("scontrol", "requeue", self._job_id, timeout=_TIMEOUT)
            self._attempts_left = 0
        except AgentError as error:
            self._attempts_left, self._next_poll = self._attempts_left - 1, 0
            counts["renewals"] = renewals_after(last_end, CANCELLATION, ended_jobs)  # So that it is counted once.
            self._cluster.record_end(self._job_id, f"{reason}, and could not be queued again: {error}", **counts)

    def _ask_slurm(self, timeout: float = _TIMEOUT) -> None:
        self._next_poll = time.time() + _RETRY_SECONDS
        with suppress(AgentError):
            self._job = next((job for job in self._cluster.slurm.jobs(timeout) if job.id == self._job_id), None)
            self._next_poll = time.time() + _POLL_SECONDS
            if self._has_notice:
                self._cause = self._cause or cause_of_notice(self._job)

    def _ask_agent(self) -> None:
        self._next_probe = time.time() + _RETRY_SECONDS
        try:
            self._load, self._silent_since = daemons.ask(self._head, "load", timeout=5), math.inf
        except (OSError, AgentError):
            self._silent_since = min(self._silent_since, time.time())
