"""A job's state."""

from __future__ import annotations

from skyiac.runtime.scheduler.resources import Demand
from skyiac.runtime.scheduler.snapshot import queue_position
from skyiac.runtime.status import JobStatus
from skyiac.runtime.wire import Message

CHANGING_FIELDS = (
    "priority", "status", "details", "attempts", "failures", "exit_code", "started_at", "ended_at", "ready_at",
)  # fmt: skip


class Job:
    """A job's mutable state. It is small, since every unfinished job is in memory; its spec stays in the store."""

    __slots__ = ("attempt", "demand", "follows", "id", "spec_id", *CHANGING_FIELDS)

    def __init__(self, job_id: int, spec_id: int, demand: Demand, priority: float, follows: bool) -> None:
        self.id = job_id
        self.spec_id = spec_id
        self.demand = demand
        self.follows = follows
        """Whether it is a later job of a chain, which waits for the previous id to succeed."""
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
        self.attempt: Message | None = None
        """The state that a restarted agent needs to adopt the running attempt."""

    @property
    def position(self) -> int:
        return queue_position(self.priority, self.id)
