"""A client for the dashboard: it reads a page at a time, and fails fast when the link is down."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from skyiac.client.client import Client
from skyiac.client.connection import Connections
from skyiac.client.jobs import Job
from skyiac.client.log_merge import Prefixes
from skyiac.client.logs import Batch
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.runtime.wire import Message

_RECONNECT_TIMEOUT = 3


@dataclass(frozen=True)
class Page:
    jobs: list[Job]
    total: int


class Observer(Client):
    def __init__(self, head: Node, cluster: str) -> None:
        super().__init__(head, cluster)
        self._link = self._connections = _ClosableConnections(head, _RECONNECT_TIMEOUT)

    def __enter__(self) -> "Observer":
        return self

    def close(self) -> None:
        """Close the client permanently, for every thread."""
        self._link.is_closed = True
        super().close()

    def page(self, *, ended: bool, offset: int, limit: int) -> Page:
        """One page of ended jobs, latest first, or else of the running and then the waiting jobs, in queue order."""
        reply = self.call("page", ended=ended, offset=offset, limit=limit)
        return Page(self.jobs(reply["ids"]), reply["total"])

    def log_batches(self, job_id: int, *, tail: int, rank: int | None) -> tuple[Iterator[Batch], Prefixes]:
        """Follow a log as `logs` does, without merging its streams."""
        return self._log_batches(job_id, follow=True, tail=tail, rank=rank)

    def holdings(self, seconds: float) -> Mapping[str, Any]:
        """The devices that each attempt held in the last `seconds`, as `skyiac.runtime.head.overview` reports them."""
        return self.call("holdings", seconds=seconds)


class _ClosableConnections(Connections):
    """Connections that can be closed permanently. A thread that follows a silent log then ends at its next request."""

    is_closed = False

    def call(self, request: Message) -> tuple[Message, bytes]:
        try:
            if self.is_closed:
                raise SkyiacError("interrupted", "the connection to the cluster was closed")
            return super().call(request)
        finally:
            if self.is_closed:
                self.close()
