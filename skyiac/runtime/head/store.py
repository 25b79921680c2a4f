"""The queue on disk, in SQLite.

Writing and syncing are separate steps. A write survives the agent's death and costs microseconds, so it precedes every
launch. A sync also survives the machine's, and one covers all the writes of a turn.
"""

from __future__ import annotations

import json
import os
import sqlite3
from contextlib import contextmanager, suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

from skyiac.runtime.head.job import CHANGING_FIELDS, Job
from skyiac.runtime.head.spec import Spec
from skyiac.runtime.scheduler.resources import Demand
from skyiac.runtime.wire import Message, RefusalError, to_json

# Each runs once, in order. Never edit one that was released.
_MIGRATIONS = [
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    INSERT INTO facts VALUES ('database_id', '"' || lower(hex(randomblob(16))) || '"');
    CREATE TABLE submissions (key TEXT PRIMARY KEY, first_job INTEGER NOT NULL, jobs INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE specs (
        id INTEGER PRIMARY KEY, user TEXT NOT NULL, label TEXT NOT NULL, submitted_at REAL NOT NULL,
        num_jobs INTEGER NOT NULL, stride INTEGER NOT NULL, body TEXT NOT NULL, source TEXT NOT NULL
    );
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY, spec_id INTEGER NOT NULL, follows INTEGER NOT NULL, priority NUMERIC NOT NULL,
        status TEXT NOT NULL, details TEXT, attempts INTEGER NOT NULL DEFAULT 0, failures INTEGER NOT NULL DEFAULT 0,
        exit_code INTEGER, started_at REAL, ended_at REAL, ready_at REAL, attempt TEXT, superseded_by INTEGER
    );
    CREATE TABLE secrets (job_id INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
    """,
    "CREATE TABLE holdings (ended_at REAL NOT NULL, holding TEXT NOT NULL)",
]

_changing_values = attrgetter(*CHANGING_FIELDS)
_UPDATE = f"UPDATE jobs SET {', '.join(f'{name} = ?' for name in CHANGING_FIELDS)}, attempt = ? WHERE id = ?"
_MOST_FRESH, _LARGEST_FRESH = 2000, 2000
_sync = getattr(os, "fdatasync", os.fsync)


class Entry(NamedTuple):
    """One spec of a submission, with all that is stored beside it."""

    spec: Spec
    user: str
    body: str
    """The spec as JSON, which the next two are as well."""
    label: str
    """What `queue` shows of it."""
    source: str
    sealed_secrets: bytes | None
    demand: Demand
    priority: float


class Stored(NamedTuple):
    """A spec's id is that of its first job, and its other jobs follow at intervals of `stride`."""

    spec: Spec
    user: str
    submitted_at: float
    num_jobs: int
    stride: int


class Store:
    def __init__(self, path: str) -> None:
        self.changed: dict[int, Job] = {}
        """Jobs whose state is not written yet."""
        self.new_holdings: list[Message] = []
        """Written with the change to their jobs."""
        self.problem: str | None = None
        """Why the last write failed, until one succeeds."""
        self.is_synced = True
        self._changed_facts: dict[str, Any] = {}
        self._database = _open(path)
        self._journal = os.open(f"{path}-wal", os.O_RDWR)
        _sync(self._journal)  # The last agent may have died between a write and its sync.
        self.facts = _facts(self._database)
        self.last_id: int = self._database.execute("SELECT coalesce(max(id), 0) FROM jobs").fetchone()[0]
        self._with_secrets = {job_id for (job_id,) in self._database.execute("SELECT job_id FROM secrets")}
        self._fresh: dict[int, Stored] = {}
        """Small specs that no job has needed yet. Most are needed soon, and this saves reading them back."""
        self.stored = lru_cache(maxsize=8)(self._read_stored)

    def set_fact(self, name: str, value: object) -> None:
        if self.facts.get(name) != value:
            self.facts[name] = self._changed_facts[name] = value

    def write(self) -> bool:
        """Write what has changed. If that fails, it stays noted for the next try."""
        if self.changed or self._changed_facts or self.problem:
            with suppress(RefusalError), self._transaction():
                pass
        return self.problem is None

    def sync(self) -> None:
        if not self.is_synced:
            _sync(self._journal)
            self.is_synced = True

    def find_submission(self, key: str) -> range | None:
        row = self._database.execute("SELECT first_job, jobs FROM submissions WHERE key = ?", (key,)).fetchone()
        return range(row[0], row[0] + row[1]) if row else None

    def add(self, key: str, entries: Sequence[Entry], jobs: Sequence[Job], superseded: list[int], now: float) -> None:
        """All or nothing. `jobs` holds one job for each entry, and then the same again for each copy."""
        first, stride, copies = jobs[0].id, len(entries), len(jobs) // len(entries)
        specs = (
            (job.id, entry.user, entry.label, now, copies, stride, entry.body, entry.source)
            for job, entry in zip(jobs, entries)
        )
        secrets = [(job.id, sealed) for job in jobs if (sealed := entries[job.spec_id - first].sealed_secrets)]
        with self._transaction() as database:
            database.execute("INSERT INTO submissions VALUES (?, ?, ?)", (key, first, len(jobs)))
            database.executemany("INSERT INTO specs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", specs)
            database.executemany(
                "INSERT INTO jobs (id, spec_id, follows, priority, status) VALUES (?, ?, ?, ?, ?)",
                map(attrgetter("id", "spec_id", "follows", "priority", "status"), jobs),
            )
            if secrets:
                database.executemany("INSERT INTO secrets VALUES (?, ?)", secrets)
            if superseded:
                database.executemany("UPDATE jobs SET superseded_by = ? WHERE id = ?", [(first, i) for i in superseded])
        self.last_id = jobs[-1].id
        if len(self._fresh) > _MOST_FRESH:
            self._fresh.clear()
        for job, entry in zip(jobs[:_MOST_FRESH], entries):
            if len(entry.body) <= _LARGEST_FRESH:
                self._fresh[job.id] = Stored(entry.spec, entry.user, now, copies, stride)
        self._with_secrets.update(job_id for job_id, _ in secrets)

    def sealed_secrets(self, job_id: int) -> bytes | None:
        if job_id not in self._with_secrets:
            return None
        return bytes(self._database.execute("SELECT sealed FROM secrets WHERE job_id = ?", (job_id,)).fetchone()[0])

    def replace_secrets(self, job_ids: Sequence[int], sealed: bytes) -> None:
        with self._transaction() as database:
            database.executemany("REPLACE INTO secrets VALUES (?, ?)", [(job_id, sealed) for job_id in job_ids])
        self._with_secrets.update(job_ids)

    def unfinished(self, demand_of: Callable[[Spec], Demand]) -> Iterator[tuple[Job, int | None]]:
        """Each with the id of the job that superseded it, if one did."""
        rows = self._database.execute(
            f"SELECT id, spec_id, follows, superseded_by, attempt, {', '.join(CHANGING_FIELDS)} "
            "FROM jobs WHERE ended_at IS NULL"
        )
        demand = lru_cache(maxsize=1024)(lambda spec_id: demand_of(self.stored(spec_id).spec))
        for job_id, spec_id, follows, superseded_by, attempt, *values in rows:
            job = Job(job_id, spec_id, demand(spec_id), 0, bool(follows))
            for name, value in zip(CHANGING_FIELDS, values):
                if value != getattr(job, name):  # Or each job would hold its own copy of "PENDING".
                    setattr(job, name, value)
            job.attempt = json.loads(attempt) if attempt else None
            yield job, superseded_by

    def describe(self, job_ids: Iterable[int], *, with_source: bool) -> Iterator[Message]:
        """The jobs as they were last written."""
        names, parse = ("user", "submitted_at", *CHANGING_FIELDS), lru_cache(maxsize=1)(json.loads)
        query = (
            f"SELECT label, {'source' if with_source else 'NULL'}, {', '.join(names)} "
            "FROM jobs JOIN specs ON specs.id = spec_id WHERE jobs.id = ?"
        )
        for job_id in job_ids:
            label, source, *values = self._database.execute(query, (job_id,)).fetchone()
            yield dict(zip(names, values), id=job_id, **parse(label), **(json.loads(source) if source else {}))

    def ended_ids(self, offset: int, limit: int) -> list[int]:
        """Highest first."""
        query = "SELECT id FROM jobs WHERE ended_at IS NOT NULL ORDER BY id DESC LIMIT ? OFFSET ?"
        return [job_id for (job_id,) in self._database.execute(query, (limit, offset))]

    def holdings(self, since: float, limit: int) -> list[Message]:
        """The last to have ended, latest first."""
        query = "SELECT holding FROM (SELECT * FROM holdings ORDER BY rowid DESC LIMIT ?) WHERE ended_at >= ?"
        return [json.loads(holding) for (holding,) in self._database.execute(query, (limit, since))]

    def summary(self) -> Message:
        return _summary(self._database)

    def _read_stored(self, spec_id: int) -> Stored:
        if spec_id in self._fresh:
            return self._fresh.pop(spec_id)
        query = "SELECT body, user, submitted_at, num_jobs, stride FROM specs WHERE id = ?"
        body, *rest = self._database.execute(query, (spec_id,)).fetchone()
        return Stored(Spec.from_json(json.loads(body)), *rest)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Takes all earlier changes along, so that the disk never holds a later one without them."""
        database, jobs = self._database, self.changed.values()
        spent = (
            {job.id for job in jobs if job.ended_at and job.id in self._with_secrets} if self._with_secrets else set()
        )
        try:
            database.execute("BEGIN")
            for job in jobs:
                database.execute(_UPDATE, (*_changing_values(job), job.attempt and to_json(job.attempt), job.id))
            for name, value in self._changed_facts.items():
                database.execute("REPLACE INTO facts VALUES (?, ?)", (name, to_json(value)))
            for holding in self.new_holdings:
                database.execute("INSERT INTO holdings VALUES (?, ?)", (holding["ended_at"], to_json(holding)))
            for job_id in spent:
                database.execute("DELETE FROM secrets WHERE job_id = ?", (job_id,))
            yield database
            database.execute("COMMIT")
        except sqlite3.OperationalError as error:
            self.problem = f"the head cannot write its queue to disk ({error})"
            raise RefusalError("disk-full", self.problem, "free some space on the head node") from error
        finally:
            if database.in_transaction:
                database.rollback()
        self._with_secrets -= spent
        self.changed.clear()
        self.new_holdings.clear()
        self._changed_facts.clear()
        self.problem = None
        self.is_synced = False


def read_summary(path: str) -> Message:
    """For when no agent runs."""
    database = _open(path)
    try:
        return _summary(database)
    finally:
        database.close()


def _open(path: str) -> sqlite3.Connection:
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    database = sqlite3.connect(path, isolation_level=None)
    # Exclusive, the journal needs no shared memory, which network filesystems lack, and no lock for each write.
    for pragma in (
        "page_size = 1024",
        "locking_mode = EXCLUSIVE",
        "journal_mode = WAL",
        "synchronous = NORMAL",
        "secure_delete = FAST",
    ):
        database.execute(f"PRAGMA {pragma}")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(_MIGRATIONS):
        raise SystemExit("the cluster's queue was written by a later skyiac; upgrade skyiac")
    for number, script in enumerate(_MIGRATIONS[version:], version + 1):
        database.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
    return database


def _facts(database: sqlite3.Connection) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in database.execute("SELECT name, value FROM facts")}


def _summary(database: sqlite3.Connection) -> Message:
    facts = _facts(database)
    return {
        "database_id": facts["database_id"],
        "ever_started": facts.get("ever_started", False),
        "jobs": dict(database.execute("SELECT status, count(*) FROM jobs GROUP BY status")),
    }
