"""The jobs of one cluster that match a selection, from its agent or from its record."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from skyiac.client.agent import AgentInfo
from skyiac.client.client import Client
from skyiac.client.jobs import JobStatus
from skyiac.client.selection import Selection
from skyiac.deploy.job_records.cost import Prices
from skyiac.deploy.job_records.pages import SEPARATOR, Json, Key, Page
from skyiac.deploy.job_records.rows import listed
from skyiac.deploy.job_records.saved_queue import SavedQueue
from skyiac.state.state import StackState

_PAGE_SIZE = 1000
_ACTIVE = [status for status in JobStatus if not status.is_final and status is not JobStatus.PENDING]


class QueueJobs(ABC):
    cluster: str
    queue: str
    until: float
    """None of its jobs was submitted after this."""

    @abstractmethod
    def newest(self, count: int) -> list[Json]:
        """Returns the last `count`, oldest first."""

    @abstractmethod
    def jobs(self) -> Iterator[Json]: ...

    def text(self) -> Iterator[bytes]:
        """Yields the JSON of one job or more at a time, with commas between them."""
        return (json.dumps(job).encode() for job in self.jobs())

    def active(self) -> list[Json]:
        """Returns those that hold resources now."""
        return []


class LiveJobs(QueueJobs):
    def __init__(
        self, client: Client, state: StackState, agent: AgentInfo, filters: Selection, last: int | None, source: bool
    ) -> None:
        """Asks for them at once: for all, or for the `last` and those that are active."""
        self.cluster, self.queue, self.until = state.id.name, agent.database_id, float("inf")
        prices, now = Prices(state.record, [node.hardware for node in agent.nodes]), time.time()

        def fetch(ids: Sequence[int], statuses: Sequence[JobStatus] | None) -> Iterator[Json]:
            while ids:
                asked = list(ids[: _PAGE_SIZE if filters or statuses else min(last or _PAGE_SIZE, _PAGE_SIZE)])
                page = client.call("list", ids=asked, name=filters.name, statuses=statuses, source=source)
                ids = ids[page["looked_at"] :]
                jobs = (listed(row, self.cluster, self.queue, prices.cost_of(row, now)) for row in page["jobs"])
                yield from (job for job in jobs if filters.passes_filters(*Key.of(job)))

        all_ids, wanted = range(client.last_id(), 0, -1), None if filters.statuses is None else list(filters.statuses)
        self._jobs = list(islice(fetch(all_ids, wanted), last))[::-1]
        active = [status for status in _ACTIVE if wanted is None or status in wanted]
        is_cut = len(self._jobs) == last and any(agent.jobs.get(status) for status in active)
        older = list(fetch(range(1, self._jobs[0]["id"]), active)) if is_cut else []
        self._active = [job for job in older + self._jobs if job["status"] in active]

    def newest(self, count: int) -> list[Json]:
        return self._jobs[-count:]

    def jobs(self) -> Iterator[Json]:
        return iter(self._jobs)

    def active(self) -> list[Json]:
        return self._active


class SavedJobs(QueueJobs):
    def __init__(
        self,
        cluster: str,
        queue: str,
        until: float,
        read: Callable[[], SavedQueue | None],
        filters: Selection,
        source: bool,
    ) -> None:
        self.cluster, self.queue, self.until = cluster, queue, until
        self._read = read
        self._filters = filters
        self._source = source

    @cached_property
    def pages(self) -> Sequence[Page]:
        return saved.pages if (saved := self._read()) else ()

    def newest(self, count: int) -> list[Json]:
        found: list[Json] = []
        for page in reversed(self.pages):
            if len(found) < count:
                found[:0] = self._parsed(page, self._positions(page)[len(found) - count :])
        return found

    def jobs(self) -> Iterator[Json]:
        return (job for page in self.pages for job in self._parsed(page, self._positions(page)))

    def text(self) -> Iterator[bytes]:
        for page in self.pages:
            if not (positions := self._positions(page)):
                continue
            if self._source or page.has_long_lists:
                yield from (json.dumps(job).encode() for job in self._parsed(page, positions))
            elif len(positions) == page.last - page.first + 1:
                yield page.text()
            else:
                lines = page.text().split(SEPARATOR)
                yield SEPARATOR.join(lines[position] for position in positions)

    def _positions(self, page: Page) -> Sequence[int]:
        filters, ids = self._filters, range(page.first, page.last + 1)
        ranges = [each for each in filters.ranges if each.start <= page.last and each.stop > page.first]
        if filters.ranges and not ranges:
            return ()
        found = page.positions(lambda key: filters.passes_filters(*key)) if filters.has_filters else range(len(ids))
        return [at for at in found if any(ids[at] in each for each in ranges)] if ranges else found

    def _parsed(self, page: Page, positions: Sequence[int]) -> list[Json]:
        if not positions:
            return []
        lines = page.text().split(SEPARATOR)
        jobs: list[Json] = json.loads(b"[%b]" % b",".join(lines[position] for position in positions))
        if self._source or page.has_long_lists:
            sources = page.job_sources()
            for job, position in zip(jobs, positions, strict=True):
                extra = json.loads(sources[position])
                if ranges := extra.pop("after", None):
                    job["after"] = [each for first, last in ranges for each in range(first, last + 1)]
                job.update(extra if self._source else {})
        return jobs
