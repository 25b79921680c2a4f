"""A job's state."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from skyiac.runtime.ranges import Ranges
from skyiac.runtime.scheduler.resources import Demand
from skyiac.runtime.scheduler.snapshot import queue_position
from skyiac.runtime.status import JobStatus
from skyiac.runtime.wire import Message

CHANGING_FIELDS = (
    "priority", "status", "details", "attempts", "failures", "exit_code", "started_at", "ended_at", "ready_at",
    "nodes", "ended_by", "usage", "earlier",
)  # fmt: skip


class Job:
    """A job's mutable state. It is small, since every unfinished job is in memory; its spec stays in the store."""

    __slots__ = ("attempt", "demand", "id", "rank", "spec_id", "sweep", "unmet_conditions", *CHANGING_FIELDS)

    def __init__(
        self, job_id: int, spec_id: int, demand: Demand, priority: float, sweep: int | None = None, rank: int = 0
    ) -> None:
        self.id = job_id
        self.spec_id = spec_id
        self.demand = demand
        self.sweep = sweep
        """The id of its sweep, which is that of the sweep's first job."""
        self.rank = rank
        """Its place in that sweep."""
        self.unmet_conditions = 0
        self.priority = priority
        self.status = JobStatus.PENDING
        self.details: str | None = None
        self.attempts = 0
        self.failures = 0
        self.exit_code: int | None = None
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self.ready_at: float | None = None
        """The end of its backoff, by the steady clock."""
        self.nodes: Sequence[int] | None = None
        """The nodes of its latest attempt, in the order of its own ranks."""
        self.ended_by: str | None = None
        self.usage: Message | None = None
        self.earlier: Sequence[Any] | None = None
        """How many attempts have ended without ending the job, and the seconds that they took together, if known."""
        self.attempt: Message | None = None
        """The state that a restarted agent needs to adopt the running attempt."""

    @property
    def position(self) -> int:
        return queue_position(self.priority, self.id)


class NewJob(NamedTuple):
    """A job that is being submitted, with what is stored of it but not kept in memory."""

    job: Job
    after_success: Ranges | None = None
    """The jobs that must succeed first, besides those that its spec names for all its jobs."""
    params: Sequence[str] | None = None
    """Its values for the variables of its spec's `grid`."""
    retry_of: int | None = None
