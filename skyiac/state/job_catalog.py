"""Which queues have a record. An object's name says all that a listing needs, and no object is ever changed.

A queue's record is `CLUSTER@QUEUE@LOGS@SAVED@DAYS@BYTES.jobs`, and its logs are `CLUSTER@QUEUE@LOGS.logs`. `LOGS` and
`SAVED` are times in milliseconds, and the last two parts are its `Limits`. The logs are written first. A later record
of the same queue replaces the earlier.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from skyiac.errors import SkyiacError
from skyiac.state.backend import Backend
from skyiac.state.object_location import own_store, shared_store
from skyiac.state.objects import ObjectStore
from skyiac.state.state import StackState
from skyiac.tokens import AGENT

FOLDER = "records"
SHORT_ID = 6
_JOBS_NAME = re.compile(r"([^@]+)@(\w+)@(\d+)@(\d+)@(\d+)@(\d+)\.jobs")


class Limits(NamedTuple):
    """How long a record is kept, and how large all records may be."""

    days: int
    max_bytes: int


@dataclass(frozen=True)
class Entry:
    cluster: str
    queue: str
    """The id of the queue's database. It tells apart the clusters that have had one name."""
    logs_stamp: int
    stamp: int
    limits: Limits
    """Those under which it was saved. Whoever enforces them later may have another config."""
    objects: ObjectStore = field(compare=False, repr=False)

    @property
    def jobs_name(self) -> str:
        return "@".join(map(str, (self.cluster, self.queue, self.logs_stamp, self.stamp, *self.limits))) + ".jobs"

    @property
    def logs_name(self) -> str:
        return f"{self.cluster}@{self.queue}@{self.logs_stamp}.logs"

    @property
    def saved_at(self) -> float:
        return self.stamp / 1000


def entries_in(objects: ObjectStore, names: Iterable[str]) -> list[Entry]:
    """Returns the newest record of each queue, oldest first."""
    found = (match.groups() for match in map(_JOBS_NAME.fullmatch, names) if match)
    return _newest(
        Entry(cluster, queue, int(logs), int(stamp), Limits(int(days), int(size)), objects)
        for cluster, queue, logs, stamp, days, size in found
    )


def _newest(entries: Iterable[Entry]) -> list[Entry]:
    by_queue = {entry.queue: entry for entry in sorted(entries, key=lambda entry: entry.stamp)}
    return sorted(by_queue.values(), key=lambda entry: entry.stamp)


def queue_of(state: StackState) -> str | None:
    return state.outputs_of(AGENT).get("database")


def reference(cluster: str, queue: str) -> str:
    """Returns what names a cluster even after another has taken its name."""
    return f"{cluster}@{queue[:SHORT_ID]}"


@dataclass(frozen=True)
class Catalog:
    entries: list[Entry]
    """Oldest first."""
    failure: SkyiacError | None = None
    """Why the shared store could not be listed. Then `entries` has only this machine's."""

    @classmethod
    def read(cls, backend: Backend) -> "Catalog":
        entries, failure = [], None
        for locate in (own_store, shared_store):
            try:
                if objects := locate(backend):
                    entries += entries_in(objects, objects.names(FOLDER))
            except SkyiacError as error:
                failure = error
        return cls(_newest(entries), failure)

    @cached_property
    def by_queue(self) -> dict[str | None, Entry]:
        return {entry.queue: entry for entry in self.entries}

    def named(self, cluster: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.cluster == cluster]

    def with_id(self, cluster: str, prefix: str) -> Entry | None:
        found = [entry for entry in self.named(cluster) if entry.queue.startswith(prefix)]
        if found[1:]:
            hint = f"write one of {', '.join(f'{cluster}@{entry.queue}' for entry in found[-3:])}"
            raise SkyiacError("unknown-cluster", f"{len(found)} clusters fit {cluster}@{prefix}", hint)
        return found[0] if found else None
