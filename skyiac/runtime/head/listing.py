"""Jobs and sweeps as clients see them: what is stored, brought up to date from memory."""

from __future__ import annotations

from functools import lru_cache
from typing import Callable, Iterable, Iterator

from skyiac.runtime.head.job import CHANGING_FIELDS, Job
from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.store import Store
from skyiac.runtime.ranges import Ranges, ids_in, to_ranges
from skyiac.runtime.scheduler.reasons import Reasons
from skyiac.runtime.status import JobStatus
from skyiac.runtime.wire import AgentError, Message

_COLUMNS = (
    "label", "user", "submitted_at", "sweep", "rank", "params", "after_success", "retry_of", "retried_by",
    *CHANGING_FIELDS,
)  # fmt: skip


def stored_row(read: Callable[..., Message], job_id: int, *, with_source: bool = False) -> Message:
    """A job as it was last written. `read` gives its columns, as `Store.read` does."""
    row = read(job_id, *_COLUMNS, *["source"] * with_source)
    row.update(row.pop("label"), id=job_id, **row.pop("source", {}))
    params, rank = dict(zip(row.pop("grid", ()), row.pop("params") or ())), row.pop("rank")
    row["sweep"] = row["sweep"] and {"id": row["sweep"], "rank": rank, "params": params}
    if own := row.pop("after_success"):
        row["after"] = sorted([*row.get("after", ()), *own])
    return row


class Listing:
    def __init__(self, queue: Queue, store: Store, blocker: Callable[[], str | None]) -> None:
        self._queue = queue
        self._store = store
        self._blocker = blocker

    def rows(self, job_ids: Iterable[int], *, with_source: bool = False) -> Iterator[Message]:
        reasons = Reasons(self._queue.snapshot, self._queue.clock.now())
        spec_waits_for = lru_cache(maxsize=None)(self._spec_waits_for)
        for job_id in job_ids:
            row = stored_row(self._store.read, job_id, with_source=with_source)
            if job := self._queue.unfinished.get(job_id) or self._store.changed.get(job_id):
                row.update({name: getattr(job, name) for name in CHANGING_FIELDS}, status=self.status(job))
                if job.ended_at is None:
                    waits = None
                    if job.unmet_conditions:
                        own = self._store.read(job_id, "after_success")["after_success"]
                        waits = self._waits_for(own, "succeed") or spec_waits_for(job.spec_id)
                    row["details"] = "; ".join(filter(None, (job.details, waits or self._now(job, reasons)))) or None
            yield row

    def sweep(self, sweep_id: int, *, with_ids: bool = False) -> Message:
        """A sweep's first job, and how many of its jobs have each status. A retry stands in for its job."""
        statuses = self._store.sweep_statuses(sweep_id)
        if not statuses:
            raise AgentError("unknown-job", f"there is no sweep {sweep_id}", "a sweep has the id of its first job")
        first, spec = next(self.rows([sweep_id])), self._store.stored(sweep_id).spec
        ends = [ended_at for _, _, _, ended_at in statuses]
        return {
            **{name: first[name] for name in ("id", "name", "user", "resources", "submitted_at")},
            "counts": {status: count for status, count, _, _ in statuses},
            "started_at": min(filter(None, (started_at for _, _, started_at, _ in statuses)), default=None),
            "ended_at": max(ends) if all(ends) else None,
            "grid": spec.grid,
            "max_parallel": spec.max_parallel,
            **({"ids": to_ranges(self._store.sweep_ids(sweep_id))} if with_ids else {}),
        }

    def status(self, job: Job) -> JobStatus:
        return JobStatus.STARTING if job.attempt and self._queue.runner.attempts[job.id].is_starting else job.status

    def _now(self, job: Job, reasons: Reasons) -> str | None:
        if job.attempt:
            attempt = self._queue.runner.attempts[job.id]
            if silent := attempt.unresponsive_member():
                return f"{silent.display_name} is not answering"
            return next((f"runs in {each}" for each in attempt.directories.values()), None)
        if limit := self._queue.sweeps.limit_holding(job):
            return f"its sweep runs at most {limit} at once"
        return self._blocker() or reasons.of(job.position, job.demand)

    def _spec_waits_for(self, spec_id: int) -> str | None:
        spec = self._store.stored(spec_id).spec
        if earlier := self._queue.unfinished.keys() & spec.after:
            return f"waits for job {min(earlier)}, of an earlier version of the task, to end"
        return self._waits_for(spec.after_success, "succeed") or self._waits_for(spec.after_end, "end")

    def _waits_for(self, ranges: Ranges | None, verb: str) -> str | None:
        ids = [job_id for job_id in ids_in(ranges or ()) if job_id in self._queue.unfinished]
        others = f" and {len(ids) - 1} more" if ids[1:] else ""
        return f"waits for job {ids[0]}{others} to {verb}" if ids else None
