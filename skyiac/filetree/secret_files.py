"""The files from which a command on this machine has read secrets. They are left out when a directory is sent.

They are remembered because the next `up` or `exec` need not name them again.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from skyiac.home import skyiac_home, write_private

_unsaved: set[str] = set()
"""The files that could not be recorded, because `SKYIAC_HOME` is not writable."""


def remember(files: Iterable[Path]) -> None:
    for path in map(os.path.realpath, files):
        note = _directory() / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
        if os.path.isfile(path) and not note.exists():
            try:
                write_private(note, os.fsencode(path))
            except OSError:
                _unsaved.add(path)


def known() -> set[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return {os.fsdecode(note.read_bytes()) for note in _directory().glob("[!.]*")} | _unsaved
    return set(_unsaved)


def _directory() -> Path:
    return skyiac_home() / "secret-files" / "v1"
