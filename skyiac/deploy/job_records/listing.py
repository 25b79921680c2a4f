"""Gathers the jobs of all clusters: from the agents of those that run, and from the records of the others."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial

from skyiac.client.agent import AgentInfo
from skyiac.client.client import Client
from skyiac.client.selection import Selection
from skyiac.deploy.clusters.agents import ask_agents, should_answer
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.job_records.current import read_current, read_halted, read_stopped
from skyiac.deploy.job_records.pages import Json
from skyiac.deploy.job_records.queues import LiveJobs, QueueJobs, SavedJobs
from skyiac.deploy.job_records.saved_queue import SavedQueue
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import Answer
from skyiac.state.backend import Kind
from skyiac.state.job_catalog import Catalog, Entry, queue_of, reference
from skyiac.state.objects import DirectoryStore
from skyiac.state.state import StackState
from skyiac.state.store import Store

_CLOCK_SKEW_SECONDS = 3600


@dataclass
class Listing:
    queues: list[QueueJobs] = field(default_factory=list)
    """Those that are on record in the order in which they were saved, and then the live ones."""
    latest: dict[str, str | None] = field(default_factory=dict)
    """The queue that each bare name stands for."""
    warnings: list[str] = field(default_factory=list)
    """Why some jobs are missing or out of date. Reading the queues may add to them."""

    def name_of(self, cluster: str, queue: str) -> str:
        return cluster if self.latest.get(cluster) == queue else reference(cluster, queue)

    def newest(self, count: int) -> tuple[list[Json], bool]:
        """Returns the last `count` jobs and all that are active, oldest first, and whether that leaves any out."""
        found: list[Json] = []
        for queue in reversed(self.queues):
            if len(found) > count and queue.until + _CLOCK_SKEW_SECONDS < _submitted(found[0]):
                break
            found = sorted([*queue.newest(count + 1), *found], key=_order)[-count - 1 :]
        shown = [*(job for queue in self.queues for job in queue.active()), *found[-count:]]
        unique = {(job["cluster_id"], job["id"]): job for job in shown}
        return sorted(unique.values(), key=_order), len(found) > count

    def oldest_first(self) -> list[Json]:
        return sorted((job for queue in self.queues for job in queue.jobs()), key=_order)


def list_jobs(
    store: Store, patterns: Sequence[str], filters: Selection, *, last: int | None = None, source: bool = False
) -> Listing:
    """`patterns` are globs, each perhaps with `@ID`. With `last`, only `Listing.newest` of one less may be used."""
    return _Gatherer(store, patterns, filters, last, source).run()


class _Gatherer:
    def __init__(
        self, store: Store, patterns: Sequence[str], filters: Selection, last: int | None, source: bool
    ) -> None:
        self._store = store
        self._patterns = patterns
        self._filters = filters
        self._last = last
        self._source = source
        self._listing = Listing()
        self._warn = self._listing.warnings.append
        self._catalog = Catalog.read(store.backend)
        self._parents: dict[str, str | None] = {}

    def run(self) -> Listing:
        store, listing, catalog = self._store, self._listing, self._catalog
        if catalog.failure:
            self._warn(f"ended clusters are missing: {catalog.failure.message}")
        states = store.read_recent(Kind.CLUSTER, lambda damage: self._warn(f"{damage.message}; {damage.hint}"))
        owners = {queue: state for state in states if (queue := queue_of(state))}
        listing.latest = {entry.cluster: entry.queue for entry in catalog.entries}
        listing.latest |= {state.id.name: queue for queue, state in owners.items()}
        self._parents = self._find_parents(states)
        chosen = [state for queue, state in owners.items() if self._is_chosen(state.id.name, queue)]
        ended = [
            each for each in catalog.entries if each.queue not in owners and self._is_chosen(each.cluster, each.queue)
        ]
        saved = [self._saved(entry, None) for entry in ended]
        if self._last is None and not all(isinstance(entry.objects, DirectoryStore) for entry in ended):
            store.context.in_parallel(lambda each: each.pages, saved)
        answers = self._ask(chosen)
        existing = store.context.in_parallel(lambda state: self._of_existing(state, answers), chosen)
        listing.queues = sorted([*saved, *filter(None, existing)], key=lambda queue: queue.until)
        known = [(each.cluster, each.queue) for each in ended] + [(each.id.name, queue_of(each)) for each in states]
        for pattern in self._patterns:
            if not any(self._fits(pattern, name, queue or "") for name, queue in known):
                self._warn(f"no cluster matches `{pattern}`")
        return listing

    def _is_chosen(self, cluster: str, queue: str) -> bool:
        return not self._patterns or any(self._fits(pattern, cluster, queue) for pattern in self._patterns)

    def _fits(self, pattern: str, cluster: str, queue: str) -> bool:
        glob, _, prefix = pattern.partition("@")
        names = (cluster, self._parents.get(cluster))
        return any(fnmatchcase(name, glob) for name in names if name) and queue.startswith(prefix)

    def _find_parents(self, states: Sequence[StackState]) -> dict[str, str | None]:
        """Returns the service or job group of each cluster that only its parent's name can match."""

        def may_be_child(name: str) -> bool:
            return any(fnmatchcase(name, f"{glob}.*") and not fnmatchcase(name, glob) for glob in self._patterns)

        live = {state.id.name: state.parent for state in states if may_be_child(state.id.name)}
        if not any(may_be_child(each.cluster) and each.cluster not in live for each in self._catalog.entries):
            return live
        from skyiac.deploy.costs.spend import ended_stacks  # Loads pydantic.

        return {spend.name: spend.parent for spend, _ in ended_stacks(self._store, set()) if spend.parent} | live

    def _ask(self, states: Sequence[StackState]) -> dict[str, Answer]:
        def look_up(state: StackState) -> None:
            with suppress(SkyiacError):  # It becomes that cluster's answer.
                connection_of(self._store, state)

        self._store.context.in_parallel(look_up, list(filter(should_answer, states)))
        return ask_agents(self._store, states, quick=True, lenient=True)

    def _of_existing(self, state: StackState, answers: Mapping[str, Answer]) -> QueueJobs | None:
        entry = self._catalog.by_queue.get(queue_of(state))
        try:
            if state.id.name in answers:
                return self._from_head(state, answers[state.id.name], entry)
            if entry and SavedQueue.read(entry, self._store.backend).is_complete(state, None):
                return self._saved(entry, state)
            if saved := read_stopped(self._store, state, entry, quick=True):
                return self._as_read(saved)
            problem = f"{state.id} is stopped"
        except SkyiacError as error:
            problem = f"{state.id} cannot be asked ({error.message.removesuffix('; --refresh waits longer')})"
        if entry is None:
            self._warn(f"{problem}, and none of its jobs is on record yet")
            return None
        self._warn(f"{problem}, so its jobs are as they were at {datetime.fromtimestamp(entry.saved_at):%F %H:%M}")
        return self._saved(entry, state)

    def _from_head(self, state: StackState, answer: Answer, entry: Entry | None) -> QueueJobs:
        if answer is None:
            raise SkyiacError("agent-missing", "its queue is no longer on the head")
        if isinstance(answer, SkyiacError) and answer.code != "agent-stopped":
            raise answer
        if isinstance(answer, AgentInfo) and answer.autostop:
            return self._as_read(read_halted(self._store, state, answer, entry))
        with Client(connection_of(self._store, state).nodes[0], state.id.name) as client:
            agent = answer if isinstance(answer, AgentInfo) else client.info()
            return LiveJobs(client, state, agent, self._filters, self._last, self._source)

    def _as_read(self, saved: SavedQueue) -> QueueJobs:
        return SavedJobs(saved.entry.cluster, saved.entry.queue, saved.at, lambda: saved, self._filters, self._source)

    def _saved(self, entry: Entry, state: StackState | None) -> SavedJobs:
        read = partial(self._read, entry, state)
        return SavedJobs(entry.cluster, entry.queue, entry.saved_at, read, self._filters, self._source)

    def _read(self, entry: Entry, state: StackState | None) -> SavedQueue | None:
        try:
            return read_current(self._store, entry, state)
        except SkyiacError as error:
            self._warn(f"{error.message}, so its jobs are missing; {error.hint}")
            return None


def _order(job: Json) -> tuple[str, str, int]:
    return job["submitted_at"], job["cluster_id"], job["id"]


def _submitted(job: Json) -> float:
    return datetime.fromisoformat(job["submitted_at"]).timestamp()
