"""Checks the database and the ledger, and rebuilds either from the other. A damaged file is kept."""

from __future__ import annotations

import json
import os
import sqlite3
import sys
from contextlib import closing, suppress
from typing import NoReturn

from skyiac.runtime.directory import AgentDirectory, remove, sync_file
from skyiac.runtime.head import schema
from skyiac.runtime.head.ledger import Ledger

_DAMAGED_SUFFIX = ".damaged"
_DAMAGE_ERRORS = (
    sqlite3.DatabaseError,
    UnicodeDecodeError,
)  # The second is for a garbled name in SQLite's own message.


def open_database(directory: AgentDirectory, ledger: Ledger) -> tuple[sqlite3.Connection, list[bytes]]:
    """A valid database, and the ledger's lines that it does not hold yet."""
    if directory.is_shared and not os.path.exists(directory.database) and os.path.exists(ledger.path):
        return rebuild_database(directory, ledger, FileNotFoundError("this machine has none yet")), []
    try:
        connection = _open_checked(directory)
    except _DAMAGE_ERRORS as error:
        return rebuild_database(directory, ledger, error), []
    schema.migrate(connection)
    held = schema.ledger_end(connection)
    missing: list[bytes] | None = None
    for end, text in ledger.read():
        if missing is not None:
            missing.append(text)
        elif end == held:
            missing = []
    if missing is not None and ledger.is_intact:
        return connection, missing

    if missing:
        for text in missing:
            schema.apply(connection, json.loads(text))
        schema.commit(connection, ledger.end)
    if held is not None:
        _set_aside(ledger.path, "it is cut off or garbled")
    ledger.rewrite(schema.records_of(connection))
    schema.commit(connection, ledger.end)
    sync_file(f"{directory.database}-wal")
    return connection, []


def rebuild_database(directory: AgentDirectory, ledger: Ledger, cause: Exception) -> sqlite3.Connection:
    path, scratch = directory.database, f"{directory.database}.partial"
    for leftover in (scratch, f"{scratch}-wal"):
        remove(leftover)
    try:
        with closing(schema.connect(scratch)) as connection:
            if not _replay(ledger, connection):
                _give_up(directory, cause)
            if is_damaged := os.path.exists(path):
                _salvage_secrets(path, connection)
            schema.commit(connection, ledger.end)
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Closing would do it, but hide a failure.
        if is_damaged:
            _set_aside(path, str(cause))
        os.replace(scratch, path)
    finally:
        remove(scratch)
    return schema.connect(path)


def open_to_read(directory: AgentDirectory) -> sqlite3.Connection:
    """A connection for reading.

    Nothing is migrated or repaired, since the installed agent may be older than this code.
    """
    connection = schema.connect(None)
    if _replay(Ledger(directory.ledger), connection):
        return connection
    try:
        stored = _open_checked(directory)
    except _DAMAGE_ERRORS as error:
        _give_up(directory, error)
    return stored if schema.version_of(stored) else connection


def warnings(directory: AgentDirectory) -> list[str]:
    """A warning for each repair, for as long as the damaged file is kept."""
    return [
        f"the head's {os.path.basename(path)} was damaged, and has been restored from its second copy; "
        f"check the head's disk, then delete {path}{_DAMAGED_SUFFIX} there"
        for path in (directory.database, directory.ledger)
        if os.path.exists(path + _DAMAGED_SUFFIX)
    ]


def _open_checked(directory: AgentDirectory) -> sqlite3.Connection:
    connection = schema.connect(directory.database)
    try:
        (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if result != "ok":
            raise sqlite3.DatabaseError(result.rpartition("\n")[2])
        if not schema.version_of(connection) and os.path.exists(directory.ledger):
            raise sqlite3.DatabaseError("it is empty, or gone")
    except BaseException:
        connection.close()
        raise
    return connection


def _replay(ledger: Ledger, connection: sqlite3.Connection) -> bool:
    """Fill an empty database from the ledger. False if the ledger is damaged."""
    schema.migrate(connection)
    for _, text in ledger.read():
        schema.apply(connection, json.loads(text))
    return ledger.is_intact


def _salvage_secrets(damaged_path: str, connection: sqlite3.Connection) -> None:
    """Copy the readable secrets from a damaged database, since the ledger has none.

    Each is authenticated, so a corrupt one never reaches a job.
    """
    with suppress(*_DAMAGE_ERRORS), closing(sqlite3.connect(damaged_path)) as damaged:
        damaged.execute("PRAGMA writable_schema = ON")  # Else SQLite reads nothing of a file that is cut off.
        damaged.execute("PRAGMA locking_mode = EXCLUSIVE")
        for (job_id,) in connection.execute("SELECT job_id FROM secrets").fetchall():
            with suppress(*_DAMAGE_ERRORS):
                for (encrypted,) in damaged.execute(
                    "SELECT CAST(sealed AS BLOB) FROM secrets WHERE job_id = ?", [job_id]
                ):
                    connection.execute("UPDATE secrets SET sealed = ? WHERE job_id = ?", (encrypted, job_id))


def _set_aside(path: str, cause: str) -> None:
    for suffix in ("-wal", ""):
        with suppress(FileNotFoundError):
            os.replace(path + suffix, path + _DAMAGED_SUFFIX + suffix)
    with suppress(OSError):
        print(f"{path} is damaged ({cause}), and is restored from its second copy", file=sys.stderr)


def _give_up(directory: AgentDirectory, cause: Exception) -> NoReturn:
    """Exit. Starting from part of the queue would run jobs twice, and starting from none would end the running ones."""
    sys.exit(
        f"{directory.database} is damaged ({cause}), and the ledger beside it cannot restore it. Running jobs go on. "
        "Put back a copy of either, or move everything out of that directory and run `skyiac up` for an empty queue"
    )
