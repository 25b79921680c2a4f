"""The head's store of file contents and trees, each under its SHA-256.

Small objects are rows in SQLite, so that ten thousand of them take one sync to disk and no block each. Large ones are
files. A tree is stored after its children, so whoever finds a tree need not look below it.

In a shared directory SQLite works on a local copy of its file, which is copied back after each change.
"""

from __future__ import annotations

import fcntl
import os
import sqlite3
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Callable, Container, Iterable, Iterator, List, Sequence, Tuple

from skyiac.runtime.directory import AgentDirectory, copy_durably, remove, replacing
from skyiac.runtime.wire import AgentError

Batch = Tuple[List[int], bool, bytes]
"""The sizes of consecutive objects, whether the last of them continues in the next batch, and their bytes."""

_FORMAT = 1
_MAX_ROW_SIZE = 1 << 18
_TRANSACTION_SIZE = 16 << 20
_BATCH_SIZE = 1 << 20
_IDS_IN_A_BATCH = 500


class Store:
    def __init__(self, directory: AgentDirectory, timeout: float = 600) -> None:
        """`timeout` is how long to wait for another process's transaction."""
        self._root = directory.file_store
        self._stored = f"{self._root}/small.db"
        self._working = directory.small_files
        self._is_shared = directory.is_shared
        self._timeout = timeout
        self._connection: sqlite3.Connection | None = None
        self._rows: list[tuple[str, bytes]] = []
        self._size = 0

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def locked(self, operation: int) -> Iterator[None]:
        """Lock the store: shared for an upload, and exclusive for garbage collection."""
        os.makedirs(f"{self._root}/large", exist_ok=True)
        with open(f"{os.path.dirname(self._working)}/lock", "ab+") as file:
            fcntl.flock(file, operation)
            yield

    def missing(self, ids: Sequence[str]) -> list[str]:
        found = set(os.listdir(f"{self._root}/large"))
        for start in range(0, len(ids), _IDS_IN_A_BATCH):
            some = ids[start : start + _IDS_IN_A_BATCH]
            query = f"SELECT id FROM objects WHERE id IN ({','.join('?' * len(some))})"
            found.update(each for (each,) in self._database().execute(query, some))
        return [each for each in ids if each not in found]

    def put_file(self, object_id: str, chunks: Iterable[bytes]) -> None:
        """Store a file, without verifying its id. It is durable after `commit`."""
        start, rest = b"", iter(chunks)
        for chunk in rest:
            start += chunk
            if len(start) > _MAX_ROW_SIZE:
                with replacing(f"{self._root}/large/{object_id}") as file:
                    file.writelines(chain([start], rest))
                return
        self.put_row(object_id, start)

    def put_row(self, object_id: str, content: bytes) -> None:
        """Store an object in SQLite. A tree goes there whatever its size, so that it is committed with its children."""
        self._rows.append((object_id, content))
        self._size += len(content)
        if self._size > _TRANSACTION_SIZE:
            self._write_rows()

    def commit(self) -> None:
        self._write_rows()
        self._save()

    def read_batch(self, ids: Sequence[str], offset: int) -> Batch:
        """Read about 1 MiB of the objects, starting at `offset` in the first."""
        pieces: list[bytes] = []
        remaining, is_partial = _BATCH_SIZE, False
        with self._database() as database:
            database.execute("BEGIN")
            for object_id in ids:
                row = database.execute("SELECT content FROM objects WHERE id = ?", (object_id,)).fetchone()
                piece = row[0] if row else self._read_large(object_id, 0 if pieces else offset, remaining)
                pieces.append(piece)
                is_partial = not row and len(piece) == remaining
                if (remaining := remaining - len(piece)) <= 0:
                    break
        return list(map(len, pieces)), is_partial, b"".join(pieces)

    def read(self, ids: Sequence[str]) -> Iterator[Iterable[bytes]]:
        return read_in_batches(self.read_batch, ids)

    def size_of(self, object_id: str) -> int:
        row = self._database().execute("SELECT length(content) FROM objects WHERE id = ?", (object_id,)).fetchone()
        return int(row[0]) if row else os.path.getsize(f"{self._root}/large/{os.path.basename(object_id)}")

    def keep_only(self, wanted: Container[str]) -> None:
        """Delete all other objects. Rows go first, in one transaction, so that no tree is left without its children."""
        with self._database() as database:
            unwanted = [row for row in database.execute("SELECT id FROM objects") if row[0] not in wanted]
            database.executemany("DELETE FROM objects WHERE id = ?", unwanted)
        self._save()
        for name in os.listdir(f"{self._root}/large"):
            if name not in wanted:
                remove(f"{self._root}/large/{name}")

    def mark_damaged(self) -> AgentError:
        """Mark the store as damaged, so that the next upload sends all its objects. Returns the error to report."""
        with suppress(OSError), open(f"{self._root}/damaged", "wb"):
            pass
        message = "the head's copy of the files is damaged"
        return AgentError("damaged-files", message, "send them again, with `exec FILE` or `up --rerun`")

    def recover_from_damage(self) -> bool:
        """Clear the damage marker, and return whether it was set. A database that then fails its check is deleted."""
        if not os.path.exists(f"{self._root}/damaged"):
            return False
        try:
            is_valid = self._database().execute("PRAGMA quick_check").fetchall() == [("ok",)]
        except sqlite3.DatabaseError:
            is_valid = False
        if not is_valid:
            self.close()
            remove(self._stored)
            remove(self._working)
        remove(f"{self._root}/damaged")
        return True

    def _write_rows(self) -> None:
        database = self._database()
        with self._writing(), database:
            database.executemany("REPLACE INTO objects VALUES (?, ?)", self._rows)
        self._rows, self._size = [], 0

    def _save(self) -> None:
        """Copy the local file back, if any process has changed it."""
        with self._writing():
            if self._is_shared and _change_counter(self._working) != _change_counter(self._stored):
                copy_durably(self._working, self._stored)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Keep the file from changing while it is copied. Closing the file would drop SQLite's own locks."""
        if not self._is_shared:
            yield
            return
        with open(f"{self._working}.lock", "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _read_large(self, object_id: str, offset: int, size: int) -> bytes:
        try:
            with open(f"{self._root}/large/{os.path.basename(object_id)}", "rb") as file:
                file.seek(offset)
                return file.read(size)
        except FileNotFoundError:
            raise self.mark_damaged() from None

    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            if self._is_shared and not os.path.exists(self._working):
                with self._writing(), suppress(FileNotFoundError):
                    if not os.path.exists(self._working):
                        copy_durably(self._stored, self._working)
            connection = sqlite3.connect(self._working, timeout=self._timeout)
            if not connection.execute("PRAGMA user_version").fetchone()[0]:
                connection.executescript(
                    "PRAGMA auto_vacuum = FULL;"
                    "CREATE TABLE IF NOT EXISTS objects (id TEXT PRIMARY KEY, content BLOB NOT NULL);"
                    f"PRAGMA user_version = {_FORMAT}"
                )
            self._connection = connection
        return self._connection


def _change_counter(path: str) -> bytes | None:
    """The field of SQLite's header that each commit increments."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read(28)[24:]
    return None


def read_in_batches(fetch: Callable[[Sequence[str], int], Batch], ids: Sequence[str]) -> Iterator[Iterable[bytes]]:
    """A `trees.Read` over `fetch`, which is `Store.read_batch` or a request that makes the head call it."""

    def all_pieces() -> Iterator[tuple[bytes, bool]]:
        position = offset = 0
        while position < len(ids):
            sizes, is_partial, data = fetch(ids[position : position + _IDS_IN_A_BATCH], offset)
            start = 0
            for count, size in enumerate(sizes, 1):
                is_end = count < len(sizes) or not is_partial
                yield data[start : start + size], is_end
                start, position, offset = start + size, position + is_end, 0 if is_end else offset + size

    def one_object() -> Iterator[bytes]:
        for piece, is_end in pieces:
            yield piece
            if is_end:
                return

    pieces = all_pieces()
    return (one_object() for _ in ids)
