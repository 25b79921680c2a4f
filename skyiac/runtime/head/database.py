"""The queue on disk: a write-ahead ledger that takes each change at once, and SQLite, which answers queries."""

from __future__ import annotations

import json
import sqlite3
import sys
from contextlib import contextmanager
from typing import Any, Callable, Iterator, Mapping, Sequence, TypeVar

from skyiac.runtime.directory import AgentDirectory, sync_file
from skyiac.runtime.head import repair, schema
from skyiac.runtime.head.ledger import Ledger, Position, Record
from skyiac.runtime.head.secret_copies import SecretCopies

_Result = TypeVar("_Result")

WRITE_ERRORS = (OSError, sqlite3.OperationalError)


class Database:
    """The ledger and SQLite together. A query sees every appended record, even while a full disk blocks commits."""

    def __init__(self, directory: AgentDirectory) -> None:
        self._directory = directory
        self._ledger = Ledger(directory.ledger)
        self._copies = SecretCopies(directory) if directory.is_shared else None
        with self._exit_if_disk_full():
            self._connection, missing = repair.open_database(directory, self._ledger)
            if self._copies:
                self._copies.reconcile(self._connection)
        self._uncommitted: list[Record] = list(map(json.loads, missing))
        self._applied = 0
        """The number of uncommitted records that the open transaction holds."""
        self.check_space = self._ledger.check_space
        self.sync = self._ledger.sync
        self.sync()  # The last agent may have died between a write and its sync.

    @property
    def is_committed(self) -> bool:
        return not self._uncommitted

    @property
    def position(self) -> Position:
        return self._ledger.end

    def append(self, record: Record, *, may_use_reserve: bool) -> None:
        """Append a record. It survives a crash of the agent from now on, and one of the machine after `sync`."""
        self._ledger.append(record, may_use_reserve=may_use_reserve)
        self._uncommitted.append(record)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self._run_up_to_date(lambda connection: connection.execute(sql, parameters).fetchall())

    def find_submission(self, key: str) -> Sequence[Any] | None:
        """The submission with this key. Unlike `query`, this does not update SQLite, which is cheaper in batches."""
        for record in self._uncommitted:
            for row in record.get("submissions", ()):
                if row[0] == key:
                    return row
        sql = "SELECT key, first_job, jobs FROM submissions WHERE key = ?"
        rows = self._run_with_repair(lambda connection: connection.execute(sql, (key,)).fetchall())
        return rows[0] if rows else None

    def commit(self) -> None:
        """Sync the ledger, and commit its records to SQLite. Raises one of `WRITE_ERRORS` if the disk is full."""
        self.sync()
        if self._uncommitted:
            self._commit()
        self._ledger.refill_reserve()

    def store_secrets(self, secrets: Mapping[int, bytes]) -> None:
        """Store and sync jobs' encrypted secrets, which the ledger must not hold."""
        self.sync()
        self._commit(lambda connection: connection.executemany("REPLACE INTO secrets VALUES (?, ?)", secrets.items()))
        sync_file(f"{self._directory.database}-wal")
        if self._copies:
            self._copies.add(secrets)

    def close(self) -> None:
        self._connection.close()

    def _commit(self, first: Callable[[sqlite3.Connection], object] = lambda _: None) -> None:
        def commit(connection: sqlite3.Connection) -> None:
            schema.apply(connection, {})
            first(connection)
            schema.commit(connection, self._ledger.end)

        self._run_up_to_date(commit)
        if self._copies:
            self._copies.discard(row[0] for record in self._uncommitted for row in record.get("without_secrets", ()))
        self._uncommitted, self._applied = [], 0

    def _run_up_to_date(self, action: Callable[[sqlite3.Connection], _Result]) -> _Result:
        def catch_up_and_act(connection: sqlite3.Connection) -> _Result:
            if self._applied < len(self._uncommitted):
                schema.apply_all(connection, self._uncommitted[self._applied :])
                self._applied = len(self._uncommitted)
            return action(connection)

        return self._run_with_repair(catch_up_and_act)

    def _run_with_repair(self, action: Callable[[sqlite3.Connection], _Result]) -> _Result:
        """Run `action`. If SQLite finds the database damaged, rebuild it and try once more."""
        try:
            return action(self._connection)
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:  # Damage has no class of its own, as other errors do.
                self._connection.rollback()
                self._applied = 0
                raise
            self._connection.close()
            self._uncommitted, self._applied = [], 0
            with self._exit_if_disk_full():
                self._connection = repair.rebuild_database(self._directory, self._ledger, error)
            return action(self._connection)

    @contextmanager
    def _exit_if_disk_full(self) -> Iterator[None]:
        """Exit on a write error, since a migration or a repair cannot wait for space. The next start tries again."""
        try:
            yield
        except WRITE_ERRORS as error:
            sys.exit(f"the head cannot write its queue to {self._directory.path} ({error}); free some space there")
