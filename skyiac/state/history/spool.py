"""The entries that have not reached the store yet, in one file on this machine for each command.

A command appends each version of an entry as a line, and holds a `flock` on the file. So a file that is not locked
was left by a command that has ended, and any entry in it that is still unfinished was killed.
"""

import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from skyiac.errors import SkyiacError
from skyiac.home import private_directory, try_flock
from skyiac.state.backend import Backend
from skyiac.state.history.entry import HistoryEntry
from skyiac.state.object_location import own_store


class SpoolFile:
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file

    @classmethod
    def create(cls, backend: Backend) -> "SpoolFile":
        path = private_directory(_directory(backend)) / f"{secrets.token_hex(8)}.jsonl"
        hidden = path.with_suffix(".partial")  # Until it is locked, it would pass for one that was left.
        file = os.fdopen(os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0)
        try_flock(file.fileno())
        hidden.rename(path)
        return cls(path, file)

    def append(self, entries: Iterable[HistoryEntry]) -> None:
        # The newline comes first, so that a line which a full disk cut short spoils no other.
        self._file.write(b"".join(b"\n" + json.dumps(entry.to_stored()).encode() for entry in entries))

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)

    def close(self) -> None:
        self._file.close()


def left_in_spool(backend: Backend) -> Iterator[tuple[SpoolFile, list[HistoryEntry]]]:
    """Yields each file that an ended command has left, with its entries. It is locked until the next is asked for."""
    for path in sorted(_directory(backend).glob("*.jsonl")):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            if try_flock(file.fileno()) and path.exists() and (entries := _entries_in(file)) is not None:
                yield SpoolFile(path, file), entries


def _entries_in(file: IO[bytes]) -> list[HistoryEntry] | None:
    """Returns None for the file of a newer skyiac, which is left for that to send."""
    latest = {}
    for line in file:
        try:
            entry = HistoryEntry.from_stored(json.loads(line))
        except ValueError:
            continue
        except SkyiacError:
            return None
        latest[entry.id] = replace(entry, result="killed") if entry.result == "unfinished" else entry
    return list(latest.values())


def _directory(backend: Backend) -> Path:
    return own_store(backend).root / "history-spool"
