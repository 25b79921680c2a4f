"""The head's persistent state.

Writing and syncing are separate steps. A write survives a crash of the agent and costs microseconds, so it precedes
every launch. A sync also survives a crash of the machine, and one covers all the writes of a turn.
"""

from __future__ import annotations

import json
from collections import Counter
from contextlib import closing, suppress
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.head import repair
from skyiac.runtime.head.database import WRITE_ERRORS, Database
from skyiac.runtime.head.dependencies import DEPENDENCY_FAILED
from skyiac.runtime.head.job import CHANGING_FIELDS, Job, NewJob
from skyiac.runtime.head.ledger import Position, Record
from skyiac.runtime.head.schema import STATE
from skyiac.runtime.head.spec import Spec
from skyiac.runtime.ranges import Ranges
from skyiac.runtime.scheduler.resources import Demand
from skyiac.runtime.status import JobStatus
from skyiac.runtime.wire import AgentError, Message, parse_json, to_json

HOLD = "hold"
"""The fact that says why no job may start yet."""

_state_row = attrgetter(*STATE, "id")
_job_row = attrgetter("id", "spec_id", "priority", "status", "sweep", "rank")
_MAX_CACHED_SPECS, _MAX_CACHED_SPEC_SIZE = 2000, 2000
_ROWS_AT_ONCE = 1000
_JSON_COLUMNS = {"attempt", "nodes", "usage", "earlier", "params", "after_success", "label", "source"}


class Entry(NamedTuple):
    """One spec of a submission, with its demand and all that is stored beside it."""

    spec: Spec
    demand: Demand
    user: str
    body: str
    """The spec as JSON. `label` and `source` are JSON too."""
    label: str
    """The fields that `queue` shows."""
    source: str
    num_jobs: int
    """The number of ranks in its sweep."""


class Submission(NamedTuple):
    """Jobs that are stored together or not at all."""

    key: str
    entries: Mapping[int, Entry]
    """By spec id."""
    jobs: Sequence[NewJob]
    """With consecutive ids."""
    encrypted_secrets: Mapping[int, bytes]
    """By job id."""
    superseded: Sequence[int] = ()
    """The jobs that it cancels."""
    replaced: Sequence[int] = ()
    """All the earlier jobs of its task, whether it cancels them, or they run on, or they have ended."""


class StoredSpec(NamedTuple):
    """A spec as it is stored. Its id is that of its first job."""

    spec: Spec
    user: str
    submitted_at: float
    num_jobs: int


class Store:
    def __init__(self, directory: AgentDirectory) -> None:
        self.changed: dict[int, Job] = {}
        """Jobs whose state is not written yet."""
        self.new_device_usage: list[Message] = []
        """Usage records that are written with the next change to their jobs."""
        self.problem: str | None = None
        """The reason why a write failed, until the disk has space again."""
        self.may_get_workers = False
        self._changed_facts: dict[str, Any] = {}
        self._database = Database(directory)
        self._query = self._database.query
        self.sync = self._database.sync
        self.facts = _facts(self._query)
        self.last_id: int = self._query("SELECT coalesce(max(id), 0) FROM jobs")[0][0]
        self._with_secrets = {job_id for (job_id,) in self._query("SELECT job_id FROM secrets")}
        """The ids of jobs with secrets. Some may exceed `last_id`, if a submission failed after storing its secrets."""
        self._new_specs: dict[int, StoredSpec] = {}
        """A cache of small specs that no job has needed yet. Most are needed soon, and this saves reading them back."""
        self.stored = lru_cache(maxsize=8)(self._read_stored)
        try:
            self._database.check_space()
        except OSError as error:
            self._record_problem(error)

    @property
    def is_committed(self) -> bool:
        return self._database.is_committed and self.problem is None

    @property
    def position(self) -> Position:
        """The end of the ledger, which moves with every change that is written."""
        return self._database.position

    def set_fact(self, name: str, value: object) -> None:
        if self.facts.get(name) != value:
            self.facts[name] = self._changed_facts[name] = value

    def write(self) -> bool:
        """Write what has changed, or else keep it for the next try. False while the disk is full."""
        if self.changed or self._changed_facts:
            try:
                self._append({})
            except OSError as error:
                self._record_problem(error)
        return self.problem is None

    def commit(self) -> bool:
        """Write, sync and bring SQLite up to date. False while the disk is full."""
        try:
            if self.changed or self._changed_facts:
                self._append({})
            self._database.commit()
            if self.problem:
                self._database.check_space()
                self.problem = None
        except WRITE_ERRORS as error:
            self._record_problem(error)
        return self.problem is None

    def find_submission(self, key: str) -> range | None:
        row = self._database.find_submission(key)
        return range(row[1], row[1] + row[2]) if row else None

    def add(self, submission: Submission, now: float) -> None:
        jobs, entries, secrets = submission.jobs, submission.entries, submission.encrypted_secrets
        ids = range(jobs[0].job.id, jobs[-1].job.id + 1)
        record: Record = {
            "submissions": [(submission.key, ids.start, len(ids))],
            "specs": [
                (spec_id, entry.user, entry.label, now, entry.num_jobs, 1, entry.body, entry.source)
                for spec_id, entry in entries.items()
            ],
            "jobs_v2": [(*_job_row(new.job), new.after_success, new.params, new.retry_of) for new in jobs],
        }
        if submission.superseded:
            record["superseded"] = [(ids.start, job_id) for job_id in submission.superseded]
        if submission.replaced:
            record["replaced"] = [(ids.start, job_id) for job_id in submission.replaced]
        if retried := [(new.job.id, new.retry_of) for new in jobs if new.retry_of]:
            record["retried"] = retried
        if unneeded := self._with_secrets.intersection([*ids, *(old for _, old in retried)]).difference(secrets):
            record["without_secrets"] = [(job_id,) for job_id in unneeded]
        self._accept(record, secrets)
        self._with_secrets.difference_update(unneeded)
        self.last_id = ids[-1]
        if len(self._new_specs) > _MAX_CACHED_SPECS:
            self._new_specs.clear()
        for spec_id, entry in islice(entries.items(), _MAX_CACHED_SPECS):
            if len(entry.body) <= _MAX_CACHED_SPEC_SIZE:
                self._new_specs[spec_id] = StoredSpec(entry.spec, entry.user, now, entry.num_jobs)

    @property
    def setup_job(self) -> int:
        """The job whose secrets are kept for a worker that has yet to run its setup, or 0."""
        setup = self.facts.get("setup") if self.may_get_workers else None
        return int(setup[0]) if setup else 0

    def encrypted_secrets(self, job_id: int) -> bytes | None:
        """A job's encrypted secrets. None if it has none, and empty if they were lost with a damaged database."""
        if job_id not in self._with_secrets:
            return None
        return bytes(self._query("SELECT sealed FROM secrets WHERE job_id = ?", job_id)[0][0])

    def replace_secrets(self, job_ids: Sequence[int], encrypted: bytes) -> None:
        self._accept({}, dict.fromkeys(job_ids, encrypted))

    def delete_secrets(self, ended_before: float) -> None:
        """Delete the secrets that were kept for a retry of jobs which ended before that time."""
        query = "SELECT id FROM secrets CROSS JOIN jobs ON id = job_id WHERE ended_at < ?"
        if self._with_secrets and (rows := self._query(f"{query} AND id != ?", ended_before, self.setup_job)):
            self._accept({"without_secrets": rows}, {})
            self._with_secrets.difference_update(job_id for (job_id,) in rows)
            self.commit()

    def unfinished(self, demand_of: Callable[[Spec], Demand]) -> Iterator[tuple[NewJob, int | None]]:
        """Yield each unfinished job, with the id of the job that superseded it, if any."""
        names = ("attempt", *CHANGING_FIELDS)
        query = (
            f"SELECT id, spec_id, sweep, rank, after_success, superseded_by, {', '.join(names)} "
            "FROM jobs WHERE id > ? AND ended_at IS NULL ORDER BY id LIMIT ?"
        )
        demand = lru_cache(maxsize=1024)(lambda spec_id: demand_of(self.stored(spec_id).spec))
        last = 0
        while rows := self._query(query, last, _ROWS_AT_ONCE):
            for last, spec_id, sweep, rank, after, superseded_by, *values in rows:
                job = Job(last, spec_id, demand(spec_id), 0, sweep, rank)
                for name, value in _decoded(names, values).items():
                    setattr(job, name, value)
                job.status = JobStatus(job.status)
                yield NewJob(job, after and json.loads(after)), superseded_by

    def read(self, job_id: int, *names: str) -> Message:
        return read_job(self._query, job_id, *names)

    def first_unsuccessful(self, ranges: Ranges) -> int | None:
        """The first of these jobs that has ended without success."""
        unwritten = (job.id for job in self.changed.values() if job.ended_at and job.status != JobStatus.SUCCEEDED)
        found = [job_id for job_id in unwritten if any(first <= job_id <= last for first, last in ranges)]
        query = "SELECT id FROM jobs WHERE id BETWEEN ? AND ? AND ended_at AND status != 'SUCCEEDED' LIMIT 1"
        return min(found + [row[0] for span in ranges for row in self._query(query, *span)], default=None)

    def retried_failures(self, ranges: Ranges) -> dict[int, int]:
        """Of these jobs, those that did not succeed and were retried, each with its retry."""
        query = "SELECT id, retried_by FROM jobs WHERE id BETWEEN ? AND ? AND retried_by AND status != 'SUCCEEDED'"
        return dict(row for span in ranges for row in self._query(query, *span))

    def unsuccessful(self) -> dict[int, int | None]:
        """Every job that has ended without success, with its retry if it has one."""
        self.write()
        return dict(self._query("SELECT id, retried_by FROM jobs WHERE ended_at AND status != 'SUCCEEDED'"))

    def cancelled_by_failures(self) -> Iterator[tuple[int, int, Ranges]]:
        """Yield each job that a failure cancelled and nothing has run again: its id, spec id and own dependencies."""
        self.write()
        query = (
            "SELECT id, spec_id, after_success FROM jobs "
            "WHERE status = 'CANCELLED' AND retried_by IS NULL AND replaced_by IS NULL AND details LIKE ?"
        )
        for job_id, spec_id, after in self._query(query, DEPENDENCY_FAILED.format("%")):
            yield job_id, spec_id, json.loads(after or "[]")

    def count_statuses(self, ranges: Ranges) -> Counter[str]:
        self.write()
        counts: Counter[str] = Counter()
        for span in ranges:
            counts.update(
                dict(self._query("SELECT status, count(*) FROM jobs WHERE id BETWEEN ? AND ? GROUP BY 1", *span))
            )
        return counts

    def sweep_ids(self, sweep: int) -> list[int]:
        return [job_id for (job_id,) in self._query("SELECT id FROM jobs WHERE sweep = ?", sweep)]

    def sweep_statuses(self, sweep: int) -> list[Any]:
        """For each status in a sweep: its count, first start and last end. A retry stands in for its job."""
        self.write()
        totals = "status, count(*), min(started_at), max(ended_at)"
        return self._query(f"SELECT {totals} FROM jobs WHERE sweep = ? AND retried_by IS NULL GROUP BY 1", sweep)

    def ended_ids(self, offset: int, limit: int) -> list[int]:
        """One page of the ids of ended jobs, highest first."""
        query = "SELECT id FROM jobs WHERE ended_at IS NOT NULL ORDER BY id DESC LIMIT ? OFFSET ?"
        return [job_id for (job_id,) in self._query(query, limit, offset)]

    def device_usage(self, since: float, limit: int) -> list[Message]:
        """The usage records of the attempts that ended last, latest first."""
        query = "SELECT holding FROM (SELECT * FROM holdings ORDER BY rowid DESC LIMIT ?) WHERE ended_at >= ?"
        return [json.loads(usage) for (usage,) in self._query(query, limit, since)]

    def summary(self) -> Message:
        return _summary(self._query)

    def _read_stored(self, spec_id: int) -> StoredSpec:
        if spec_id in self._new_specs:
            return self._new_specs.pop(spec_id)
        query = "SELECT body, user, submitted_at, num_jobs FROM specs WHERE id = ?"
        ((body, *rest),) = self._query(query, spec_id)
        return StoredSpec(Spec.from_json(json.loads(body)), *rest)

    def _accept(self, record: Record, secrets: Mapping[int, bytes]) -> None:
        """Write a client's request, or reject it. Secrets are written first, so that no job exists without its own."""
        if self.problem and not self.commit():
            raise self._disk_full_error()
        try:
            if secrets:
                self._database.store_secrets(secrets)
                self._with_secrets.update(secrets)
                record["with_secrets"] = [(job_id,) for job_id in secrets]
            self._append(record)
        except WRITE_ERRORS as error:
            self._record_problem(error)
            raise self._disk_full_error() from error

    def _append(self, asked: Record) -> None:
        """Append a record together with all pending changes, so that the disk never holds it without them."""
        jobs = self.changed.values()
        record: Record = {"states_v2": list(map(_state_row, jobs)), **asked}
        if self._changed_facts:
            record["facts"] = [(name, to_json(value)) for name, value in self._changed_facts.items()]
        if self.new_device_usage:
            record["holdings"] = [(usage["ended_at"], usage) for usage in self.new_device_usage]
        # A job that did not succeed keeps its secrets, for a retry.
        succeeded = [job.id for job in jobs if job.id in self._with_secrets and job.status == JobStatus.SUCCEEDED]
        if finished := [job_id for job_id in succeeded if job_id != self.setup_job]:
            record["without_secrets"] = [*asked.get("without_secrets", ()), *((job_id,) for job_id in finished)]
        self._database.append(record, may_use_reserve=not asked)
        self._with_secrets.difference_update(finished)
        self.changed.clear()
        self.new_device_usage.clear()
        self._changed_facts.clear()
        if finished:
            with suppress(*WRITE_ERRORS):  # They are gone before anyone hears that their job has ended.
                self._database.commit()

    def _record_problem(self, error: Exception) -> None:
        self.problem = f"the head cannot write its queue to disk ({getattr(error, 'strerror', error)})"

    def _disk_full_error(self) -> AgentError:
        return AgentError("disk-full", str(self.problem), "free some space on the head node")


def read_job(query: Callable[..., Any], job_id: int, *names: str) -> Message:
    """These columns of a job and of its spec, as they were last written."""
    return _decoded(names, query(_job_query(names), job_id)[0])


def read_summary(directory: AgentDirectory) -> Message:
    """The queue's summary, read from disk while no agent runs."""
    with closing(repair.open_to_read(directory)) as connection:
        return _summary(connection.execute)


@lru_cache(maxsize=None)
def _job_query(names: tuple[str, ...]) -> str:
    return f"SELECT {', '.join(names)} FROM jobs JOIN specs ON specs.id = spec_id WHERE jobs.id = ?"


def _decoded(names: Sequence[str], values: Sequence[Any]) -> Message:
    row = dict(zip(names, values))
    for name in _JSON_COLUMNS:
        if text := row.get(name):
            row[name] = parse_json(text)[0]
    return row


def _facts(query: Callable[[str], Iterable[Any]]) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in query("SELECT name, value FROM facts")}


def _summary(query: Callable[[str], Iterable[Any]]) -> Message:
    facts = _facts(query)
    return {
        "database_id": facts["database_id"],
        "ever_started": facts.get("ever_started", False),
        "jobs": dict(query("SELECT status, count(*) FROM jobs GROUP BY status")),
    }
