"""The working directory of a job that starts while jobs of another version run in `~/sky_workdir`.

It has the job's own uploads, and a symlink to everything in `~/sky_workdir` that was not uploaded. When the job ends,
what it added moves there.
"""

from __future__ import annotations

import filecmp
import json
import os
import shutil
import stat
from contextlib import closing, suppress

from skyiac.runtime.directory import AgentDirectory, Settings, read_text, remove, write_durably
from skyiac.runtime.files.destination import lstat_or_none
from skyiac.runtime.files.mirror import Mirror, free_suffix, manifest_key
from skyiac.runtime.files.trees import Listing, Read
from skyiac.runtime.guest import remove_tree

_FORMAT = 1
_PREFIX = ".sky_workdir-"
_BYTECODE = "__pycache__"
_MAX_COPIED_BYTES = 64 << 20
"""Uploads are copied up to this total, smallest first. The others are assumed to be data, and are hard-linked."""


class JobDirectory:
    def __init__(self, directory: AgentDirectory, settings: Settings, job_id: int) -> None:
        self.shared: list[str] = []
        """The paths that are links into the workdir."""
        self._leaves_link = False
        """Whether something may hold an absolute path into it, as after a setup's `ln -s "$PWD/data" ~`."""
        self._state = f"{directory.job_directories}/{job_id}"
        self._manifests = directory.job_directories
        self._workdir_manifests = directory.manifests
        self.workdir = f"{settings.home}/sky_workdir"
        name = f"{_PREFIX}{job_id}-{settings.rank}"
        self._inside, self._beside = f"{self.workdir}/{name}", f"{settings.home}/{name}"

    @property
    def path(self) -> str:
        return self._inside if _is_real_directory(self._inside) else self._beside

    @property
    def is_beside_workdir(self) -> bool:
        return self.path == self._beside

    def create(self, listing: Listing, read: Read, workdir: Mirror, *, is_setup: bool) -> None:
        os.makedirs(self._manifests, exist_ok=True)
        self._leaves_link = is_setup or os.path.islink(self._inside) or os.path.islink(self._beside)
        self._save(is_complete=False)
        remove(self._inside)
        remove(self._beside)
        os.makedirs(self._inside)
        # Beside the workdir, `..` is the home. But hard links and renames need both to be on one mount.
        with suppress(OSError):
            os.rename(self._inside, self._beside)
        with closing(Mirror(self.path, self._manifests)) as own:
            own.update(self._take_uploads(listing, workdir, own), read, None)
            self._share(listing, workdir, own)
            own.commit(None)
        self._save(is_complete=True)

    def remove(self) -> list[tuple[str, str]]:
        """Move the job's new files to the workdir, and remove the directory.

        Returns the old and new path of each file that was renamed because of a conflict.
        """
        path, conflicts = self.path, []
        state = json.loads(read_text(self._state) or "{}")
        if _is_real_directory(path):
            has_outputs = False
            if state.get("is_whole"):
                with closing(Mirror(path, self._manifests)) as own:
                    bases = {each: own.sent(each) for each in own.records}
                    unlinked = {each for each in state["shared"] if not self._is_linked(each)}
                    self._prune("", own)
                self._follow_renames(unlinked)
                if has_outputs := bool(os.listdir(path)):
                    with closing(Mirror(self.workdir, self._workdir_manifests)) as workdir:
                        self._merge("", workdir, bases)
                        workdir.commit(workdir.fingerprint)
                    conflicts = workdir.conflicts
            remove_tree(path)
            if has_outputs or state.get("leaves_link"):  # Outputs may hold absolute paths to each other.
                os.symlink(self.workdir, path)
        for kind in ("json", "journal"):
            remove(f"{self._manifests}/{manifest_key(path)}.{kind}")
        remove(self._state)
        return conflicts

    def discard(self) -> None:
        """Remove a directory in which nothing has run."""
        self._save(is_complete=False)
        self.remove()

    def _save(self, *, is_complete: bool) -> None:
        state = {"format": _FORMAT, "is_whole": is_complete, "leaves_link": self._leaves_link, "shared": self.shared}
        write_durably(self._state, json.dumps(state).encode())

    def _take_uploads(self, listing: Listing, workdir: Mirror, own: Mirror) -> Listing:
        """Copy the files that both versions have from the workdir, with any changes that `setup` made.

        Returns the listing without the directories that are shared whole.
        """
        sources: list[tuple[int, str, str]] = []
        kept: Listing = {}
        for path in sorted(listing):
            entry = listing[path]
            if path and path.rpartition("/")[0] not in kept:
                continue
            if stat.S_ISDIR(entry[0]):
                if path and _is_mounted(workdir, path):
                    self._link(path)
                    continue
                os.makedirs(own.locate(path), exist_ok=True)
            elif stat.S_ISREG(entry[0]) and workdir.is_inside(path):
                source = workdir.edit_of(path, entry) or (workdir.sent(path) == entry and workdir.locate(path))
                if source and (found := lstat_or_none(source)) and not stat.S_ISDIR(found.st_mode):
                    sources.append((found.st_size, path, source))
            kept[path] = entry
        total = 0
        for size, path, source in sorted(sources):
            total += size
            take = shutil.copy2 if total <= _MAX_COPIED_BYTES else os.link
            with suppress(OSError):  # Then it is written like any other.
                take(source, own.locate(path), follow_symlinks=False)
                own.record(path, listing[path], os.lstat(own.locate(path)))
        return kept

    def _share(self, listing: Listing, workdir: Mirror, own: Mirror) -> None:
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            for name in os.listdir(f"{self.workdir}/{prefix}"):
                path = prefix + name
                found = lstat_or_none(workdir.locate(path))
                if found is None or name == _BYTECODE or name.startswith(_PREFIX):
                    continue
                is_upload = workdir.is_as_sent(path, found)
                if workdir.may_enter(found) and (stat.S_ISDIR(listing[path][0]) if path in listing else is_upload):
                    waiting.append(f"{path}/")
                elif path not in listing and not is_upload and not path.startswith(".git/"):
                    self._make_parents(path, own)
                    self._link(path)

    def _make_parents(self, path: str, own: Mirror) -> None:
        """Create the parents of `path`, for outputs in a directory that only the other version has."""
        if (parent := os.path.dirname(path)) not in own.records:
            self._make_parents(parent, own)
            os.mkdir(own.locate(parent))
            own.record(parent, (stat.S_IFDIR, ""), os.lstat(own.locate(parent)))

    def _link(self, path: str) -> None:
        os.symlink(f"{self.workdir}/{path}", f"{self.path}/{path}")
        self.shared.append(path)

    def _is_linked(self, path: str) -> bool:
        location = f"{self.path}/{path}"
        return os.path.islink(location) and os.readlink(location) == f"{self.workdir}/{path}"

    def _follow_renames(self, unlinked: set[str]) -> None:
        """Rename each shared file whose link the job renamed, as from `last.pt` to `previous.pt`: it meant the file."""
        for directory, below, names in os.walk(self.path) if unlinked else ():
            for location in (f"{directory}/{name}" for name in (*below, *names)):
                target = os.readlink(location) if os.path.islink(location) else ""
                if os.path.relpath(target or "/", self.workdir) in unlinked and os.path.lexists(target):
                    os.unlink(location)
                    os.rename(target, location)

    def _prune(self, prefix: str, own: Mirror) -> None:
        """Remove everything that the job did not write."""
        for name in os.listdir(f"{own.root}/{prefix}"):
            path = prefix + name
            location, original = own.locate(path), f"{self.workdir}/{path}"
            found = os.lstat(location)
            if own.may_enter(found):
                if name == _BYTECODE or (path == ".git" and path in own.records):
                    remove_tree(location)
                elif path in own.records:
                    self._prune(f"{path}/", own)
                    own.remove_if_empty(path)
            elif own.is_as_sent(path, found) or _is_link_to(location, found, original):
                os.unlink(location)

    def _merge(self, prefix: str, workdir: Mirror, bases: dict[str, tuple[int, str] | None]) -> None:
        for name in os.listdir(f"{self.path}/{prefix}"):
            path = prefix + name
            source, location = f"{self.path}/{path}", workdir.locate(path)
            ours, theirs = os.lstat(source), lstat_or_none(location)
            if theirs is None:
                os.rename(source, location)
            elif stat.S_ISDIR(ours.st_mode) and workdir.may_enter(theirs):
                self._merge(f"{path}/", workdir, bases)
            elif not (_are_files(ours, theirs) and filecmp.cmp(source, location, shallow=False)):
                _resolve_conflict(source, path, workdir, bases.get(path))


def existing_ids(directory: AgentDirectory) -> set[int]:
    names = os.listdir(directory.job_directories) if os.path.isdir(directory.job_directories) else ()
    return {int(name) for name in names if name.isdigit()}


def _resolve_conflict(source: str, path: str, workdir: Mirror, base: tuple[int, str] | None) -> None:
    """Keep both files. An upload keeps its name, since jobs may be using it; of two outputs, the newer does."""
    location = workdir.locate(path)
    suffix, theirs = free_suffix(location), os.lstat(location)
    is_upload = workdir.is_as_sent(path, theirs)
    if is_upload or theirs.st_mtime_ns > os.lstat(source).st_mtime_ns or os.path.isdir(location):
        os.rename(source, location + suffix)
        if is_upload:
            workdir.displaced[path] = suffix
        if base and stat.S_ISREG(base[0]):
            workdir.edits[path] = [base[1], suffix]
    else:
        os.rename(location, location + suffix)
        os.rename(source, location)
    workdir.conflicts.append((location, location + suffix))


def _is_mounted(workdir: Mirror, path: str) -> bool:
    """Whether a mount, or a job's link to a directory, stands in place of an uploaded one."""
    found = workdir.find(path)
    if found is None or workdir.may_enter(found) or not os.path.isdir(workdir.locate(path)):
        return False
    return not (stat.S_ISLNK(found.st_mode) and workdir.is_as_sent(path, found))


def _are_files(*statuses: os.stat_result) -> bool:
    return all(stat.S_ISREG(status.st_mode) for status in statuses)


def _is_link_to(location: str, found: os.stat_result, original: str) -> bool:
    if stat.S_ISLNK(found.st_mode):
        return os.readlink(location) == original
    theirs = lstat_or_none(original)
    return theirs is not None and os.path.samestat(found, theirs)


def _is_real_directory(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
