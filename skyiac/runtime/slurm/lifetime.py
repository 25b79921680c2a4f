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
_INSTALL_SECONDS = 900
_NO_LOAD = {"running": 0, "grace": 0, "unfinished": 0, "ended": 0}


class Cause(NamedTuple):
    notice: str
    """Completes "the head", in a job's log."""
    outcome: str
    """Completes "Slurm job 7"."""


TIME_LIMIT = Cause("is at its allocation's time limit", "reached its time limit")
PREEMPTION = Cause("is being preempted", "was preempted")
CANCELLATION = Cause("is losing its allocation", "was cancelled, or lost a node")


def time_to_leave(starts_at: float, ends_at: float, grace: float) -> float:
    """When to stop jobs that need `grace`. They still get half of a short allocation to work in."""
    return max(ends_at - _MARGIN - grace, (starts_at + ends_at) / 2)


def cause_of_notice(job: Job | None) -> Cause:
    if job and job.is_preempted:
        return PREEMPTION
    return TIME_LIMIT if job and job.reason == "TimeLimit" else CANCELLATION


def renewals_after(last_end: Message, cause: Cause, ended_jobs: int) -> int:
    """How many time limits in a row have passed with no job ending."""
    before: int = last_end.get("renewals", 0) if last_end.get("ended_jobs") == ended_jobs else 0
    return before + (cause == TIME_LIMIT)


class Lifetime:
    def __init__(self, cluster: Cluster, head: AgentDirectory, job_id: str, leave: Callable[[str], object]) -> None:
        self._cluster = cluster
        self._head = head
        self._job_id = job_id
        self._leave = leave
        self._job: Job | None = None
        self._next_poll = 0.0
        self._installed_at = time.time()
        self._cause: Cause | None = None
        self._is_settled = False
        self._load: Message = _NO_LOAD

    def on_notice(self) -> None:
        """Slurm has sent SIGTERM. It kills the allocation soon, unless a preemption has a grace time."""
        self._ask_slurm()
        self._ask_agent()
        self._cause = self._cause or cause_of_notice(self._job)
        if not (self._job and self._job.state == "RUNNING"):
            self._settle()
        self._leave(self._cause.notice)

    def is_over(self) -> bool:
        if self._head.is_installed():
            self._installed_at = time.time()
        if AutostopState(self._head).is_halted or time.time() > self._installed_at + _INSTALL_SECONDS:
            self._cluster.record_end(self._job_id, "was idle, and was given back")
            return True
        if time.time() > self._next_poll:
            self._ask_slurm()
        if self._cause is None and not self._is_time_to_leave():
            return False
        self._cause = self._cause or TIME_LIMIT
        self._leave(self._cause.notice)  # Again and again, since the agent may have been restarted.
        self._ask_agent()
        if self._load["running"] and time.time() < self._ends_at - _MARGIN / 2:
            return False
        self._settle()
        return True

    @property
    def _ends_at(self) -> float:
        return (self._job and self._job.state == "RUNNING" and self._job.ends_at) or math.inf

    def _is_time_to_leave(self) -> bool:
        def is_due(grace: float) -> bool:
            starts_at = (self._job and self._job.starts_at) or 0
            return time.time() > time_to_leave(starts_at, self._ends_at, grace)

        if self._ends_at == math.inf or not is_due(math.inf):
            return False
        self._ask_agent()
        if is_due(self._load["grace"]):
            self._ask_slurm()  # An administrator may have given more time.
        return is_due(self._load["grace"])

    def _settle(self) -> None:
        """Queue the allocation again if work is left, and record why it ends."""
        if self._is_settled or self._cause is None:
            return
        self._is_settled, request, reason = True, self._cluster.request, self._cause.outcome
        renewals = renewals_after(self._cluster.last_end, self._cause, self._load["ended"])
        is_wanted = self._load["unfinished"] and self._cause != CANCELLATION and request.get("job") == self._job_id
        is_renewed = is_wanted and request["recovers"] and renewals <= request["max_renewals"]
        if is_wanted and not request["recovers"]:
            reason += ", and its `job_recovery` is none"
        elif is_wanted and not is_renewed:
            reason += f" {renewals} times in a row with no job ending, which is more than `slurm.max_renewals` allows"
        counts = {"renewals": renewals if is_renewed else 0, "ended_jobs": self._load["ended"]}
        self._cluster.record_end(self._job_id, None if is_renewed else reason, **counts)
        if is_renewed:
            try:
                self._cluster.slurm.run("scontrol", "requeue", self._job_id)
            except AgentError as error:
                self._cluster.record_end(self._job_id, f"{reason}, and could not be queued again: {error}")

    def _ask_slurm(self) -> None:
        self._next_poll = time.time() + _RETRY_SECONDS
        with suppress(AgentError):
            self._job = next((job for job in self._cluster.slurm.jobs() if job.id == self._job_id), None)
            self._next_poll = time.time() + _POLL_SECONDS

    def _ask_agent(self) -> None:
        """The last answer stands while the agent is restarted."""
        if not self._head.is_installed():
            self._load = _NO_LOAD
        with suppress(OSError, AgentError):
            self._load = daemons.ask(self._head, "load", timeout=5)
