"""A client for someone who is looking on: it reads a page at a time, and soon says so when the link is down."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skyiac.client.client import Client
from skyiac.client.connection import Connections
from skyiac.client.jobs import Job
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.runtime.wire import Message

_PATIENCE_SECONDS = 3


@dataclass(frozen=True)
class Page:
    jobs: list[Job]
    total: int


class Observer(Client):
    def __init__(self, head: Node, cluster: str) -> None:
        super().__init__(head, cluster)
        self._link = self._connections = _Dismissible(head, _PATIENCE_SECONDS)

    def close(self) -> None:
        """For good, and for every thread."""
        self._link.is_dismissed = True
        super().close()

    def page(self, *, ended: bool, offset: int, limit: int) -> Page:
        """Jobs that have ended, latest first. Or those that have not: the running ones, then the line in its order."""
        reply = self._call("page", ended=ended, offset=offset, limit=limit)
        return Page(self.jobs(reply["ids"]), reply["total"])

    def holdings(self, seconds: float) -> Mapping[str, Any]:
        """Which attempts held which devices lately, as `skyiac.runtime.head.overview` gives it."""
        return self._call("holdings", seconds=seconds)


class _Dismissible(Connections):
    """Once it is dismissed, a thread that follows a silent log ends at its next request."""

    is_dismissed = False

    def call(self, request: Message) -> tuple[Message, bytes]:
        try:
            if self.is_dismissed:
                raise SkyiacError("interrupted", "the connection to the cluster was given up")
            return super().call(request)
        finally:
            if self.is_dismissed:
                self.close()
