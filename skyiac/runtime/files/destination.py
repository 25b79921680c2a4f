"""Writes received files below one path, and nowhere else."""

from __future__ import annotations

import hashlib
import os
import stat
from contextlib import contextmanager

from skyiac.runtime.files.wire import TYPE_CHECKING, TransferError, Wire

if TYPE_CHECKING:
    from typing import Any, Iterable, Iterator

# What a transfer that is cut off may have to send again.
_MAX_STAGED_ENTRIES = 1000
_MAX_STAGED_BYTES = 16 << 20


class Destination:
    """A directory or file to write to. No symlink below `root` is followed, whether it was received or a job made it.

    A file or link is created under the name `scratch` beside its path and then renamed, so a running job sees the old
    one or the new one. A new directory is staged under that name with its contents, which saves a rename for each.
    `blocked` lists the paths that were not written, because something else would have had to be removed.
    """

    def __init__(self, root: str, scratch: str) -> None:
        self.root = root
        self.blocked: list[str] = []
        self._scratch = scratch
        self._real_directories: set[str] = set()
        self._made: set[str] = set()
        self._staged: _Staged | None = None

    @contextmanager
    def receiving(self) -> Iterator[None]:
        """The context in which all calls of `put` must be made."""
        try:
            yield
            self._publish()
        finally:
            if self._staged:
                self.discard_scratch(os.path.dirname(self._staged.place))

    def locate(self, path: str) -> str:
        if self._staged and f"{path}/".startswith(self._staged.prefix):
            return self._staged.place + path[len(self._staged.prefix) - 1 :]
        return f"{self.root}/{path}" if path else self.root

    def receive_tree(self, wire: Wire) -> None:
        """Act on all of `Wire.send_tree`."""
        with self.receiving():
            for message in wire.receive_until_end():
                self.receive(wire, *message)

    def receive(self, wire: Wire, kind: str, path: str, mode: int, _reserved: str, detail: Any = None) -> None:
        """Act on one message of `Wire.send_entry`."""
        self.put(kind, path, mode, detail, wire.receive_content() if kind == "file" else ())

    def put(self, kind: str, path: str, mode: int, detail: Any, content: Iterable[bytes]) -> None:
        """Write one entry.

        `detail` is a file's mtime or a link's target. `content` is consumed even if it is blocked.
        """
        if (path and not {"", ".", ".."}.isdisjoint(path.split("/"))) or (kind == "link" and not path):
            raise TransferError(f"refused to write {path!r}, which would not stay in {self.root}")
        if self._staged and not self._staged.takes(path):
            self._publish()
        if not path:
            os.makedirs(self.root if kind == "directory" else os.path.dirname(self.root), exist_ok=True)
        if not self.is_inside(path):
            if not self.blocked or not path.startswith(f"{self.blocked[-1]}/"):
                self.blocked.append(path)
        elif kind == "directory":
            self._make_directory(path, mode)
        elif self._clear_path(path):
            self._replace(path, mode, detail, content if kind == "file" else None)
        for _ in content:
            pass

    def is_inside(self, path: str) -> bool:
        """Whether only real directories lead from the root to `path`."""
        parent = path.rpartition("/")[0]
        if not parent or parent in self._real_directories:
            return True
        status = self.is_inside(parent) and lstat_or_none(self.locate(parent))
        if not status or not self.may_enter(status):
            return False
        self._real_directories.add(parent)
        return True

    def may_enter(self, directory: os.stat_result) -> bool:
        return stat.S_ISDIR(directory.st_mode)

    def remove_if_empty(self, path: str) -> bool:
        try:
            os.rmdir(self.locate(path))
        except OSError:
            return False
        self._real_directories.clear()  # All of them: a filesystem that ignores case knows this one by other names.
        return True

    def discard_scratch(self, directory: str) -> None:
        found = lstat_or_none(scratch := f"{directory}/{self._scratch}")
        if found and stat.S_ISDIR(found.st_mode):
            import shutil  # Rarely needed, and slow to load.

            shutil.rmtree(scratch)
        elif found:
            os.unlink(scratch)

    def on_entry_ready(self, path: str, mode: int, content: str, status: os.stat_result) -> None:
        """A hook for each entry that is ready to be renamed into place.

        `content` is a file's hash or a link's target.
        """

    def before_rename(self) -> None:
        """A hook that is called before the ready entries are renamed into place."""

    def move_into_place(self, scratch: str, location: str) -> None:
        """Rename the file or link that has just become ready, over whatever is at `location`."""
        os.rename(scratch, location)

    def _publish(self) -> None:
        if staged := self._staged:
            self.before_rename()
            os.rename(staged.place, f"{self.root}/{staged.prefix[:-1]}")
            self._staged = None

    def _make_directory(self, path: str, mode: int) -> None:
        location = self.locate(path)
        if path:  # The root is not ours: it may be a home, or a link to a volume.
            found = lstat_or_none(location)
            if found and not self.may_enter(found):
                self.blocked.append(path)
                return
            permissions = mode & 0o777 | stat.S_IRWXU  # The owner must be able to add and remove files.
            if not found:
                if not self._staged:
                    location = f"{location.rpartition('/')[0]}/{self._scratch}"
                    self._staged = _Staged(path, location)
                os.mkdir(location, permissions)
                self._made.add(path)
            if not found or found.st_mode & 0o777 != permissions:
                os.chmod(location, permissions)
        self.on_entry_ready(path, mode, "", os.stat(location))
        if not self._staged:
            self.before_rename()

    def _clear_path(self, path: str) -> bool:
        # Looking up a name that is not there is slow, and in a new directory a rename onto a directory fails anyway.
        found = None if path.rpartition("/")[0] in self._made else lstat_or_none(self.locate(path))
        if not found or stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode) or self.remove_if_empty(path):
            return True
        self.blocked.append(path)
        return False

    def _replace(self, path: str, mode: int, detail: Any, content: Iterable[bytes] | None) -> None:
        location = self.locate(path)
        directory = location.rpartition("/")[0]
        try:
            if self._staged and (made := _make_if_free(location, mode, detail, content)):
                self.on_entry_ready(path, mode, *made)
                self._staged.size += made[1].st_size
            else:
                scratch = f"{directory}/{self._scratch}"
                self.on_entry_ready(path, mode, *_make_entry(scratch, mode, detail, content))
                self.before_rename()
                self.move_into_place(scratch, location)
        except BaseException as error:
            self.discard_scratch(directory)
            if isinstance(error, OSError) and not isinstance(error, (ConnectionError, TimeoutError)):
                error.filename = f"{self.root}/{path}" if path else self.root
            raise


class _Staged:
    """A new directory that has not been renamed into place yet."""

    def __init__(self, path: str, location: str) -> None:
        self.prefix = f"{path}/"
        self.place = location
        self.size = 0
        self._entries = 0

    def takes(self, path: str) -> bool:
        self._entries += 1
        return path.startswith(self.prefix) and self._entries < _MAX_STAGED_ENTRIES and self.size < _MAX_STAGED_BYTES


def _make_entry(location: str, mode: int, detail: Any, content: Iterable[bytes] | None) -> tuple[str, os.stat_result]:
    """Create a file with `detail` as its mtime, or without `content` a link to `detail`."""
    if content is not None:
        return _write_file(location, mode, detail, content)
    os.symlink(detail, location)
    return detail, os.lstat(location)


def _make_if_free(
    location: str, mode: int, detail: Any, content: Iterable[bytes] | None
) -> tuple[str, os.stat_result] | None:
    """Create the entry, or return None if its name is taken, as it can be where the filesystem ignores case."""
    try:
        return _make_entry(location, mode, detail, content)
    except FileExistsError:
        return None


def _write_file(path: str, mode: int, mtime_ns: int, content: Iterable[bytes]) -> tuple[str, os.stat_result]:
    digest = hashlib.sha256()
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777)
    try:
        for chunk in content:
            digest.update(chunk)
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
        os.utime(descriptor, ns=(mtime_ns, mtime_ns))
        status = os.fstat(descriptor)
        if status.st_mode & 0o777 != mode & 0o777:  # The umask took some away.
            os.fchmod(descriptor, mode & 0o777)
        return digest.hexdigest(), status
    finally:
        os.close(descriptor)


def lstat_or_none(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def scratch_name() -> str:
    return f".skyiac-partial-{os.urandom(6).hex()}"


def root_of_copy(target: str, name: str) -> str:
    """Where `cp -r` would put a copy: under `name` if `target` is a directory, or ends in a slash."""
    if target.endswith("/") or os.path.isdir(target):
        return os.path.normpath(os.path.join(os.path.realpath(target), name))
    return os.path.realpath(target)


def receive_copy(wire: Wire, target: str, name: str) -> Destination:
    destination = Destination(root_of_copy(target, name), scratch_name())
    destination.receive_tree(wire)
    return destination
