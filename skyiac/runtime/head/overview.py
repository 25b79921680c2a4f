"""The head's API for the dashboard: one page of a long queue, and which job held which device."""

from __future__ import annotations

import heapq
import time

from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.store import Store
from skyiac.runtime.server import Call, Handler
from skyiac.runtime.wire import Message

_MAX_USAGE_RECORDS = 1000


class Overview:
    def __init__(self, queue: Queue, store: Store) -> None:
        self._queue = queue
        self._store = store
        self.handlers: dict[str, Handler] = {"page": self._page, "holdings": self._device_usage}

    def _page(self, call: Call) -> Message:
        """One page of ids: of `ended` jobs, latest first, or else of the running jobs and then the waiting ones."""
        offset, limit = call.request["offset"], call.request["limit"]
        unfinished = self._queue.unfinished.values()
        if call.request["ended"]:
            self._store.write()
            return {"ids": self._store.ended_ids(offset, limit), "total": self._store.last_id - len(unfinished)}
        first = heapq.nsmallest(offset + limit, unfinished, key=lambda job: (not job.attempt, job.priority, job.id))
        return {"ids": [job.id for job in first[offset:]], "total": len(unfinished)}

    def _device_usage(self, call: Call) -> Message:
        """The device usage of the last `seconds`.

        If the list is truncated, `since` moves up to where it is complete.
        """
        self._store.write()
        now = time.time()
        since = now - call.request["seconds"]
        ended = self._store.device_usage(since, _MAX_USAGE_RECORDS)
        is_cut = len(ended) == _MAX_USAGE_RECORDS
        attempts = self._queue.runner.attempts.values()
        held = [attempt.device_usage(ended_at=None) for attempt in attempts if attempt.job.demand.devices]
        return {
            "holdings": ended + held,
            "since": min(each["ended_at"] for each in ended) if is_cut else since,
            "now": now,
            "is_cut": is_cut,
        }
