"""Watches the server of a new replica, by way of its agent."""

import time
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from skyiac.client.client import Client
from skyiac.client.jobs import Job, JobStatus
from skyiac.client.service.timeouts import MAX_EXITS
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.text import printable

_SILENCE_TIMEOUT = 120
_LOG_LINES = 40
_HINT = "correct the edit or undo it, and run `pulumi up` again"


class Replica(BaseModel):
    id: int
    version: int
    address: str
    """`host:port`, for the front."""
    head: dict[str, Any] = Field(repr=False)
    job: int
    """Its server's."""

    def is_same(self, other: "Replica") -> bool:
        """Return whether both are one process on one node."""
        one, two = ((each.id, each.address, each.job, each.head["incarnation"]) for each in (self, other))
        return one == two


class Server:
    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self._answered_at = time.monotonic()
        self._earlier_exits: int | None = None

    def has_started(self) -> bool:
        """Return whether its `setup` is over. Raises once it can no longer get ready."""
        if (job := self._job()) is None:
            return False
        if job.status.is_final:
            raise self.failure(job.details or f"its server is {job.status}")
        exits = job.attempts - (job.status in (JobStatus.STARTING, JobStatus.SETTING_UP, JobStatus.RUNNING))
        self._earlier_exits = exits if self._earlier_exits is None else self._earlier_exits
        if exits - self._earlier_exits >= MAX_EXITS:
            raise self.failure(f"its server exited {exits} times before it was ready")
        return job.status is not JobStatus.SETTING_UP and job.started_at is not None

    def failure(self, reason: str) -> SkyiacError:
        log = b""
        with suppress(SkyiacError), Client(Node.from_json(self.replica.head)) as client:
            log = b"".join(client.logs(self.replica.job, follow=False, tail=_LOG_LINES))
        lines = [f"  | {printable(line)}" for line in log.decode(errors="replace").splitlines()]
        summary = f"replica {self.replica.id} of version {self.replica.version} did not get ready: {reason}"
        return SkyiacError("version-failed", "\n".join([summary, *lines]), _HINT)

    def cancel(self) -> None:
        """Cancel every job of the replica, so that its autodown fires."""
        with Client(Node.from_json(self.replica.head)) as client:
            client.cancel_all(all_users=True)

    def _job(self) -> Job | None:
        try:
            with Client(Node.from_json(self.replica.head)) as client:
                job = client.job(self.replica.job)
        except SkyiacError as error:
            if time.monotonic() - self._answered_at > _SILENCE_TIMEOUT:
                raise self.failure(error.message) from None
            return None
        self._answered_at = time.monotonic()
        return job
