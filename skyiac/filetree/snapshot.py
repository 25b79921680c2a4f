"""A source as it was at one moment: its paths, and the hash of each file.

The last snapshot of each source is cached. That spares reading unchanged files again, and lets `up` send what its
preview saw.
"""

import hashlib
import marshal
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private

_FORMAT = 1
_SAVED_PLAN = b'{\n  "skyiac_plan":'
_CHUNK = 1 << 18
_SECOND_NS = 10**9


class Entry(NamedTuple):
    path: str
    """The path relative to the source, with slashes. Empty for the source itself."""
    mode: int
    """The `st_mode` of a regular file, a directory or a symlink."""
    size: int
    mtime_ns: int
    ctime_ns: int


@dataclass(frozen=True)
class Snapshot:
    root: str
    entries: Sequence[Entry]
    contents: Sequence[str | None]
    """For each entry: a file's hash, a link's target, nothing for a directory, and None for a saved plan."""
    excluded: Sequence[str]
    taken_ns: int

    @classmethod
    def take(
        cls, root: str, entries: Sequence[Entry], excluded: Sequence[str], started_ns: int, cache: Path | None
    ) -> "Snapshot":
        """Hash `entries`, reusing the cached hashes of unchanged files.

        `started_ns` is a time before they were listed.
        """
        last = cls.cached(cache) if cache else None
        known = {entry: content for entry, content in last.items() if last.trusts_times_of(entry)} if last else {}
        contents = [known[entry] if entry in known else content_of(root, entry) for entry in entries]
        snapshot = cls(root, entries, contents, excluded, started_ns)
        if cache and (last is None or last.excluded != excluded or list(known) != entries):
            with suppress(OSError):
                rows = list(map(tuple, entries))  # marshal is ten times as fast as JSON, and takes only plain types.
                write_private(cache, marshal.dumps([_FORMAT, root, rows, contents, excluded, started_ns]))
        return snapshot

    @classmethod
    def cached(cls, cache: Path) -> "Snapshot | None":
        with suppress(OSError, EOFError, ValueError, TypeError):
            version, root, entries, *rest = marshal.loads(cache.read_bytes())
            if version == _FORMAT:
                return cls(root, list(map(Entry._make, entries)), *rest)
        return None

    def items(self) -> Iterator[tuple[Entry, str | None]]:
        return zip(self.entries, self.contents, strict=True)

    @cached_property
    def listing(self) -> dict[str, tuple[int, str]]:
        """The mode and content of each path. Saved plans are left out."""
        return {entry.path: (entry.mode, content) for entry, content in self.items() if content is not None}

    @cached_property
    def digest(self) -> str:
        """A hash of what git would keep: paths, content, link targets and the executable bit."""
        rows = (
            f"{path}\0{'link' if stat.S_ISLNK(mode) else 'executable' if mode & stat.S_IXUSR else 'file'}\0{content}\0"
            for path, (mode, content) in self.listing.items()
            if content
        )
        return f"sha256:{hashlib.sha256(os.fsencode(''.join(rows))).hexdigest()}"

    def digest_without(self, file: Path) -> str:
        """The digest that it would have without a file below its root."""
        path = os.path.relpath(os.path.realpath(file), self.root)
        return replace(self, contents=[None if entry.path == path else each for entry, each in self.items()]).digest

    def trusts_times_of(self, entry: Entry) -> bool:
        """Whether any later change to the file would show in its times. One within the same clock tick may not."""
        tick = 3 * _SECOND_NS if entry.ctime_ns % _SECOND_NS == 0 else _SECOND_NS // 10
        return entry.ctime_ns < self.taken_ns - tick

    def read(self, entry: Entry, content: str) -> Iterator[bytes]:
        """Yield a file's bytes as they were at the snapshot, and raise at the end if they differ.

        A file that has only grown, such as a log, still passes.
        """
        digest = hashlib.sha256()
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            for chunk in _chunks(self.root, entry):
                digest.update(chunk)
                yield chunk
        if digest.hexdigest() != content:
            raise changed_error(_locate(self.root, entry))

    def verify(self) -> None:
        """Raise unless every file can still be read as it was."""
        for entry, content in self.items():
            if content and stat.S_ISREG(entry.mode) and not (self.trusts_times_of(entry) and self._is_untouched(entry)):
                for _ in self.read(entry, content):
                    pass

    def _is_untouched(self, entry: Entry) -> bool:
        with suppress(OSError):
            status = os.lstat(_locate(self.root, entry))
            return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) == entry[2:]
        return False


def cache_file(root: str, *, is_workdir: bool) -> Path:
    name = hashlib.sha256(os.fsencode(f"{root}\0{is_workdir}")).hexdigest()
    return skyiac_home() / "cache" / "snapshots" / name


def changed_error(what: object) -> SkyiacError:
    message = f"{what} has changed since skyiac scanned it, and only the scanned files may run"
    return SkyiacError("files-changed", message, "run the command again")


def content_of(root: str, entry: Entry) -> str | None:
    if stat.S_ISDIR(entry.mode):
        return ""
    with suppress(FileNotFoundError):  # An editor's scratch file can go at any moment.
        if stat.S_ISLNK(entry.mode):
            return os.readlink(_locate(root, entry))
        digest = hashlib.sha256()
        for index, chunk in enumerate(_chunks(root, entry)):
            if index == 0 and chunk.startswith(_SAVED_PLAN):
                return None
            digest.update(chunk)
        return digest.hexdigest()
    return None


def _chunks(root: str, entry: Entry) -> Iterator[bytes]:
    descriptor, left = os.open(_locate(root, entry), os.O_RDONLY), entry.size
    try:
        while left and (chunk := os.read(descriptor, min(left, _CHUNK))):
            left -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)


def _locate(root: str, entry: Entry) -> str:
    return f"{root}/{entry.path}" if entry.path else root
