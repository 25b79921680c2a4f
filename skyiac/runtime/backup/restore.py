"""Gives a new head its queue, before its agent first starts. So no job can take an id that the backup has."""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
from contextlib import closing

from skyiac.runtime import foreground
from skyiac.runtime.backup.builder import Builder
from skyiac.runtime.directory import AgentDirectory, remove, sync_file
from skyiac.runtime.export import last_id_in
from skyiac.runtime.files.versions import stored_ids
from skyiac.runtime.head.backups import RESTORED
from skyiac.runtime.head.database import Database
from skyiac.runtime.head.store import HOLD
from skyiac.runtime.head.version_registry import without_other_versions
from skyiac.runtime.ranges import to_ranges
from skyiac.runtime.wire import AgentError, Message, to_json

_GRACE = 2


def install(agent_dir: str, path: str, is_held: bool) -> Message:
    """Build the queue from the restore file at `path`. With `is_held`, no job starts until `resume-queue`.

    Until settings are written the head counts as having no queue, so after a kill this starts over.
    """
    directory = AgentDirectory(agent_dir)
    built = AgentDirectory(f"{directory.local}/restoring")
    try:
        if directory.has_queue():
            raise AgentError("state-changed", "the head has a queue already", "run the command again")
        remove(directory.settings)
        foreground.shut_down(directory, timeout=_GRACE)  # Whatever still runs belongs to the queue that is gone.
        shutil.rmtree(built.path, ignore_errors=True)
        os.makedirs(built.path, mode=0o700)
        with closing(Builder(built).build(path)) as connection:
            restored = _make_new(connection, stored_ids(built), is_held)
            connection.commit()
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        sync_file(built.database)
        for stale in (directory.ledger, f"{directory.database}-wal", directory.secrets_key):
            remove(stale)
        os.replace(built.database, directory.database)
        for name in os.listdir(built.path):
            shutil.rmtree(f"{directory.path}/{name}", ignore_errors=True)
            shutil.move(f"{built.path}/{name}", f"{directory.path}/{name}")
        if directory.is_shared:  # The agent may first start on another machine, which needs the ledger.
            remove(directory.small_files)
            Database(directory).close()
        return restored
    except sqlite3.Error as error:
        raise AgentError("node-error", f"its queue cannot be restored: {error}") from None
    finally:
        shutil.rmtree(built.path, ignore_errors=True)
        remove(path)


def _make_new(connection: sqlite3.Connection, versions: set[str], is_held: bool) -> Message:
    """Give the queue an id of its own, since clients must see that it is not the one whose logs they were reading."""
    facts = {name: json.loads(value) for name, value in connection.execute("SELECT name, value FROM facts")}
    unfinished = to_ranges(job_id for (job_id,) in connection.execute("SELECT id FROM jobs WHERE ended_at IS NULL"))
    restored = {"queue": facts["database_id"], "last_id": last_id_in(connection), "unfinished": unfinished}
    changed = {
        **without_other_versions(facts, versions),
        "database_id": os.urandom(16).hex(),
        RESTORED: {**restored, "is_new": True},
        HOLD: "waits until the new head has its files and mounts" if is_held else None,
    }
    connection.executemany(
        "REPLACE INTO facts VALUES (?, ?)", [(name, to_json(each)) for name, each in changed.items()]
    )
    return restored
