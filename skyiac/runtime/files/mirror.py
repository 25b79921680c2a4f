"""A destination that records what was uploaded to it, and so can tell uploads from what jobs wrote."""

from __future__ import annotations

import glob
import hashlib
import json
import os
import stat
import time
from itertools import count
from typing import Any, Sequence

from skyiac.runtime.directory import remove
from skyiac.runtime.files.destination import Destination, lstat_or_none
from skyiac.runtime.files.trees import Entry, Listing, Read, hash_file

FORMAT = 2
"""The manifest's format. Format 1 has no `displaced` or `edits`, and no record of the mounts inside the destination."""
# A record is a list: [the source's mode, origin, hash or link target, size here, mtime here].
_MODE, _ORIGIN, _CONTENT, _SIZE, _MTIME = range(5)
_PREEXISTING = "found"
"""The origin of a file that already existed with the content that was sent.

It still belongs to the job that wrote it.
"""
_MAX_REHASH_SIZE = 1 << 20
_GIT_INDEX = ".git/index"
"""This file always counts as unchanged, since even `git status` rewrites it."""


class DamagedContentError(Exception):
    """An object's content does not match its id."""


class Mirror(Destination):
    """A destination with a manifest under `state_dir`. The caller must keep other processes from opening it.

    Each change is journaled before it is made. After a kill, the journal's entries that match the disk are kept.
    """

    def __init__(self, root: str, state_dir: str) -> None:
        key = manifest_key(root)
        super().__init__(root, f".skyiac-partial-{key}")
        self.conflicts: list[tuple[str, str]] = []
        """The old and new path of each file that was renamed to avoid overwriting it."""
        self._unjournaled: list[Any] = []
        """The journal's next line: a flat list with a path, an inode and a record for each entry."""
        self._expected: Listing = {}
        os.makedirs(state_dir, mode=0o700, exist_ok=True)
        self._manifest = f"{state_dir}/{key}.json"
        self._journal = open(f"{state_dir}/{key}.journal", "a+b", buffering=0)  # noqa: SIM115 - until `close`
        manifest = self._load()
        self.format: int = manifest["version"]
        self.records: dict[str, list[Any]] = manifest["records"]
        self.displaced: dict[str, str] = manifest.get("displaced", {})
        """The suffix of each job's file that was renamed for an upload, by its original path.

        It may be renamed back.
        """
        self.edits: dict[str, list[str]] = manifest.get("edits", {})
        """The uploads that a job changed in its own directory: each has the upload's hash, and the suffix of the edited
        file here.

        The edited file replaces the upload when a version with that hash is written.
        """
        self.changed: list[str] = []
        """The uploads that were found changed."""
        self.fingerprint: str | None = manifest["fingerprint"]
        """The key of the listing that was last written, or None unless all of it is on disk."""
        self._recover()
        self._compare_with_disk()

    def close(self) -> None:
        self._journal.close()

    def update(self, listing: Listing, read: Read, fingerprint: str | None) -> None:
        """Make the destination hold `listing`. What a job wrote stays, and is renamed if it is in the way."""
        self._journal.write(b"\n")  # A journal that is not empty means that an update did not finish.
        for path in sorted(self.records.keys() - listing.keys() | self._changed_type(listing), reverse=True):
            self._remove(path, may_restore=path not in listing)
        due = [path for path in sorted(self._differing(listing)) if self._prepare_path(path, listing[path])]
        contents = read([listing[path][1] for path in due if stat.S_ISREG(listing[path][0])])
        self._expected, now = listing, time.time_ns()
        with self.receiving():
            for path in due:
                mode, content = listing[path]
                if stat.S_ISREG(mode):
                    self.put("file", path, mode, now, next(contents))
                else:
                    self.put("link" if stat.S_ISLNK(mode) else "directory", path, mode, content, ())
        for path in self.edits.keys() & listing.keys():
            edited, found = self.edit_of(path, listing[path]), self.find(path)
            if edited and found and self.is_as_sent(path, found):
                os.rename(edited, self.locate(path))
                _drop_bytecode(self.locate(path))
                del self.edits[path]
        self.changed = [path for path in set(self.changed).difference(due) if path in listing]
        self.commit(fingerprint)

    def edit_of(self, path: str, entry: Entry) -> str | None:
        """The path of a job's edited copy of this upload, if there is one."""
        content, suffix = self.edits.get(path, ("", ""))
        return (
            location
            if suffix and content == entry[1] and os.path.isfile(location := self.locate(path) + suffix)
            else None
        )

    def would_displace(self, listing: Listing) -> bool:
        return any(self._is_in_the_way(path, listing[path]) for path in self._differing(listing))

    def is_as_sent(self, path: str, found: os.stat_result) -> bool:
        """Whether the path holds only what was uploaded, so that removing it loses nothing."""
        record = self.records.get(path)
        if record is None or stat.S_ISDIR(record[_MODE]):
            return record is not None and stat.S_ISDIR(found.st_mode)
        return path == _GIT_INDEX or (record[_ORIGIN] != _PREEXISTING and _is_as_recorded(found, record))

    def sent(self, path: str) -> Entry | None:
        record = self.records.get(path)
        return (record[_MODE], record[_CONTENT]) if record else None

    def may_enter(self, directory: os.stat_result) -> bool:
        """Whether it is a directory on the root's filesystem.

        A bucket mounted there must not get the source's files.
        """
        return super().may_enter(directory) and directory.st_dev == os.stat(self.root).st_dev

    def record(self, path: str, entry: Entry, status: os.stat_result, origin: str = "") -> None:
        self.records[path] = [entry[0], origin, entry[1], status.st_size, status.st_mtime_ns]

    def on_entry_ready(self, path: str, mode: int, content: str, status: os.stat_result) -> None:
        if content != self._expected[path][1]:
            raise DamagedContentError
        self.record(path, (mode, content), status)
        self._unjournaled += path, status.st_ino, self.records[path]

    def before_rename(self) -> None:
        self._journal.write(json.dumps(self._unjournaled).encode() + b"\n")
        self._unjournaled.clear()

    def commit(self, fingerprint: str | None) -> None:
        self.fingerprint = None if self.blocked else fingerprint
        manifest = {name: getattr(self, name) for name in ("fingerprint", "records", "displaced", "edits")}
        with open(f"{self._manifest}.partial", "w") as file:
            file.write(json.dumps({"version": self.format, **manifest}))
        os.rename(file.name, self._manifest)
        self._journal.truncate(0)

    def find(self, path: str) -> os.stat_result | None:
        return lstat_or_none(self.locate(path)) if self.is_inside(path) else None

    def _differing(self, listing: Listing) -> list[str]:
        records = self.records
        return [
            path
            for path, (mode, content) in listing.items()
            if (record := records.get(path)) is None or record[_CONTENT] != content or record[_MODE] != mode
        ]

    def _changed_type(self, listing: Listing) -> set[str]:
        shared = ((path, record) for path, record in self.records.items() if path in listing)
        return {path for path, record in shared if stat.S_IFMT(record[_MODE] ^ listing[path][0])}

    def _is_in_the_way(self, path: str, entry: Entry) -> bool:
        """Whether something that a job wrote must be renamed before `entry` is written.

        A link or a mount in place of a directory is deliberate, and blocks the directory instead.
        """
        found = self.find(path)
        if found is None or stat.S_ISDIR(entry[0]):
            return found is not None and stat.S_ISREG(found.st_mode) and not self.is_as_sent(path, found)
        if stat.S_ISDIR(found.st_mode):
            return bool(path) and self.may_enter(found) and bool(os.listdir(self.locate(path)))
        return not self.is_as_sent(path, found)

    def _prepare_path(self, path: str, entry: Entry) -> bool:
        """Rename whatever is in the way of `entry`. Returns whether the entry still has to be written."""
        found = self.find(path)
        if found is None:
            return True
        location, sent = self.locate(path), self.sent(path)
        if sent and sent[1] == entry[1] and stat.S_ISREG(found.st_mode):  # Only its permissions differ.
            if found.st_nlink > 1 and self.is_as_sent(path, found):  # A job's own directory shares the inode.
                return True
            os.chmod(location, entry[0] & 0o777)
            self.records[path][_MODE] = entry[0]
            return False
        if self._is_in_the_way(path, entry):
            if _has_content(location, found, entry):
                if stat.S_ISREG(found.st_mode) and (found.st_mode ^ entry[0]) & stat.S_IXUSR:
                    os.chmod(location, entry[0] & 0o777)
                self.record(path, entry, found, _PREEXISTING)
                return False
            self.displaced[path] = suffix = free_suffix(location)
            os.rename(location, location + suffix)
            self.conflicts.append((location, location + suffix))
        _drop_bytecode(location)
        return True

    def _remove(self, path: str, *, may_restore: bool) -> None:
        """Remove an upload, unless a job has changed it."""
        location, found = self.locate(path), self.find(path)
        if found and self.is_as_sent(path, found):
            if stat.S_ISDIR(found.st_mode):
                self.remove_if_empty(f"{path}/__pycache__".lstrip("/"))
                self.remove_if_empty(path)
            else:
                os.unlink(location)
                _drop_bytecode(location)
        del self.records[path]
        suffix = self.displaced.pop(path, None)
        if may_restore and found and suffix and os.path.lexists(location + suffix) and not os.path.lexists(location):
            os.rename(location + suffix, location)

    def _load(self) -> dict[str, Any]:
        try:
            with open(self._manifest) as file:
                manifest: dict[str, Any] = json.load(file)
            if manifest["version"] <= FORMAT:
                return manifest
        except (FileNotFoundError, ValueError):
            pass  # With no records, all that is there counts as a job's, which is safe.
        return {"version": 1, "fingerprint": None, "records": {}}

    def _recover(self) -> None:
        self._journal.seek(0)
        journal = self._journal.read()
        if not journal:
            return
        for line in journal.splitlines():
            try:
                items = json.loads(line)
            except ValueError:
                continue
            for path, inode, record in (items[start : start + 3] for start in range(0, len(items), 3)):
                found = self.find(path)
                if stat.S_ISDIR(record[_MODE]) or (found and found.st_ino == inode and _is_as_recorded(found, record)):
                    self.records[path] = record
        self.discard_scratch(os.path.dirname(self.root))
        for path, record in self.records.items():
            if stat.S_ISDIR(record[_MODE]) and self.is_inside(f"{path}/"):
                self.discard_scratch(self.locate(path))
        self.commit(None)

    def _compare_with_disk(self) -> None:
        gone = []
        for path, record in self.records.items():
            found = lstat_or_none(self.locate(path))
            # A write changes the mtime, so a smaller size with the same mtime comes from a power cut.
            if found and found.st_size < record[_SIZE] and found.st_mtime_ns == record[_MTIME]:
                remove(self.locate(path))
                found = None
            if not found:
                gone.append(path)
            elif found.st_mtime_ns != record[_MTIME] and stat.S_ISREG(record[_MODE]) and path != _GIT_INDEX:
                may_be_same = found.st_size == record[_SIZE] and found.st_size <= _MAX_REHASH_SIZE
                if may_be_same and _has_content(self.locate(path), found, (record[_MODE], record[_CONTENT])):
                    record[_MTIME] = found.st_mtime_ns  # It was only touched.
                else:
                    self.changed.append(path)
        for path in gone:
            del self.records[path]
            self.fingerprint = None


def manifest_key(root: str) -> str:
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def free_suffix(*locations: str) -> str:
    """A `.conflict-N` suffix that is unused at all `locations`. It goes last, so that `*.pt` matches only one file."""
    suffixes = (f".conflict-{number}" for number in count(1))
    return next(suffix for suffix in suffixes if not any(os.path.lexists(location + suffix) for location in locations))


def _has_content(location: str, found: os.stat_result, entry: Entry) -> bool:
    if stat.S_IFMT(found.st_mode) != stat.S_IFMT(entry[0]):
        return False
    return (os.readlink(location) if stat.S_ISLNK(found.st_mode) else hash_file(location)) == entry[1]


def _drop_bytecode(location: str) -> None:
    """Delete a source file's bytecode, which Python would reuse if the size and the mtime's second are unchanged."""
    directory, name = os.path.split(location)
    if name.endswith(".py"):
        for cached in glob.glob(glob.escape(f"{directory}/__pycache__/{name[:-3]}") + ".*.pyc"):
            remove(cached)


def _is_as_recorded(found: os.stat_result, record: Sequence[Any]) -> bool:
    same_kind = stat.S_IFMT(found.st_mode) == stat.S_IFMT(record[_MODE])
    return same_kind and [found.st_size, found.st_mtime_ns] == record[_SIZE:]
