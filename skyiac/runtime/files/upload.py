"""Receives a version into the head's store. The other end is `skyiac.client.versions`.

The client offers the ids of its trees, and then of the files in the trees that are new. It sends only what is missing.
"""

from __future__ import annotations

import fcntl
import sqlite3
import stat
from contextlib import closing
from typing import Iterable

from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.files import trees
from skyiac.runtime.files.store import Store
from skyiac.runtime.files.trees import Entry
from skyiac.runtime.files.versions import Part, Version, stored_ids
from skyiac.runtime.files.wire import TransferError, Wire


def receive_version(wire: Wire, path: str) -> None:
    """Receive one version.

    The store stays locked until the client disconnects, which it does only after it has registered the version with the
    agent.
    """
    directory = AgentDirectory(path)
    with closing(Store(directory)) as store, store.locked(fcntl.LOCK_SH):
        try:
            _receive(wire, directory, store)
        except sqlite3.OperationalError as error:
            raise TransferError(f"cannot store the files: {error}") from error
        except sqlite3.DatabaseError as error:
            raise TransferError(f"{store.mark_damaged()}; try again") from error
        wire.flush()
        wire.receive()


def store_files(store: Store, root: str, paths: Iterable[str]) -> Entry:
    """Store files from the head's own disk, and return the root of their tree."""
    listing = trees.describe(root, paths)
    locations = {
        content: f"{root}/{path}".rstrip("/") for path, (mode, content) in listing.items() if stat.S_ISREG(mode)
    }
    for content in store.missing(list(locations)):
        store.put_file(content, trees.read_file(locations[content]))
    entry, built = trees.build(listing)
    for tree_id, tree in built.items():
        store.put_row(tree_id, tree)
    store.commit()
    return entry


def _receive(wire: Wire, directory: AgentDirectory, store: Store) -> None:
    is_damaged = store.recover_from_damage()
    for kind, *details in wire.receive_until_end():
        if kind == "offer":
            wire.send(details[0] if is_damaged else store.missing(details[0]))
            wire.flush()
        elif kind == "file":
            store.put_file(details[0], wire.receive_content())
        else:
            store.put_row(details[0], b"".join(wire.receive_content()))
    store.commit()
    parts, has_unfinished_jobs = wire.receive()
    for part in parts:
        if clone := part.pop("clone", None):
            part["entry"] = store_files(store, clone, trees.walk(clone))
    legacy = _store_legacy_files(directory, store, parts) if has_unfinished_jobs else None
    (version := Version(parts)).save(directory)
    wire.send(version.id, legacy)


def _store_legacy_files(directory: AgentDirectory, store: Store, parts: list[Part]) -> str | None:
    """Store the current files as the version of jobs that predate file versions, and return its id, if there is one."""
    if stored_ids(directory):
        return None
    from skyiac.runtime.files.migration import files_in_place

    if not (found := files_in_place(directory, parts)):
        return None
    version = Version([{**part, "entry": store_files(store, location, paths)} for part, location, paths in found])
    version.save(directory)
    return version.id
