"""The listing of a source, and its digest."""

import hashlib
import os
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from skyiac.errors import SkyiacError
from skyiac.filetree.hashing import hash_unless_plan
from skyiac.filetree.ignore import IgnoreFile, inherited_rules, is_ignored
from skyiac.home import skyiac_home


class Entry(NamedTuple):
    path: str
    """From the source, with slashes. Empty for the source itself."""
    mode: int
    """As in `st_mode`: a regular file, a directory or a symlink, and its permissions."""
    size: int
    mtime_ns: int
    ctime_ns: int


class FileTree:
    """A file, or a directory less what its `.skyignore`, else its `.gitignore` files, leave out.

    Never part of it: `.git`, `SKYIAC_HOME`, the paths in `exclude`, sockets, pipes and devices. Only a `workdir` takes
    rules from the repository above it: other sources are often data, which repositories ignore.
    The disk is read on first use, and once.
    """

    def __init__(self, source: Path, *, exclude: Iterable[Path] = (), workdir: bool = False) -> None:
        self.source = source
        self._root = os.path.realpath(source)
        self._excluded = {os.path.realpath(path) for path in (skyiac_home(), *exclude)}
        self._is_workdir = workdir
        self._entries: list[Entry] | None = None
        self._lock = threading.Lock()

    @property
    def entries(self) -> list[Entry]:
        """Sorted by path, so a directory comes before what it holds."""
        with self._lock, self.reading():
            if self._entries is None:
                self._entries = sorted(self._scan())
            return self._entries

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries if stat.S_ISREG(entry.mode))

    def locate(self, entry: Entry) -> str:
        return f"{self._root}/{entry.path}" if entry.path else self._root

    def digest(self) -> str:
        """Covers what git would keep: paths, content, link targets and the executable bit. Saved plans do not count."""
        whole = hashlib.sha256()
        with self.reading():
            for entry in self.entries:
                if stat.S_ISLNK(entry.mode):
                    kind, content = b"link", os.fsencode(os.readlink(self.locate(entry)))
                elif stat.S_ISREG(entry.mode) and (content := hash_unless_plan(self.locate(entry), entry.size)):
                    kind = b"executable" if entry.mode & stat.S_IXUSR else b"file"
                else:
                    continue
                whole.update(b"%b\0%b\0%b\0" % (os.fsencode(entry.path), kind, content))
        return f"sha256:{whole.hexdigest()}"

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a failure to read the source into an error for the user."""
        try:
            yield
        except OSError as error:
            if error.filename is None:
                raise
            if error.filename == self._root:
                raise SkyiacError("unreadable-source", f"cannot read {self.source}: {error.strerror}") from error
            hint = f"make it readable, or list it in {self.source / '.skyignore'}"
            raise SkyiacError("unreadable-source", f"cannot read {error.filename}: {error.strerror}", hint) from error

    def _scan(self) -> list[Entry]:
        status = os.stat(self._root)
        if not stat.S_ISDIR(status.st_mode) and not stat.S_ISREG(status.st_mode):
            raise SkyiacError("unreadable-source", f"{self.source} is neither a file nor a directory")
        itself = Entry("", status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return [itself, *self._walk()] if stat.S_ISDIR(status.st_mode) else [itself]

    def _walk(self) -> Iterator[Entry]:
        skyignore = Path(self._root, ".skyignore")
        reads_gitignore = not skyignore.is_file()
        if reads_gitignore:
            above, rules = inherited_rules(Path(self._root), from_above=self._is_workdir)
        else:
            above, rules = "", (IgnoreFile.read(skyignore, ""),)
        waiting = [("", rules)]
        while waiting:
            prefix, rules = waiting.pop()
            with os.scandir(os.path.join(self._root, prefix)) as listing:
                children = {child.name: child for child in listing}
            children.pop(".git", None)
            if reads_gitignore and (own := children.get(".gitignore")) and own.is_file(follow_symlinks=False):
                rules = (IgnoreFile.read(Path(own.path), above + prefix), *rules)
            for name, child in children.items():
                path, is_directory = prefix + name, child.is_dir(follow_symlinks=False)
                if child.path in self._excluded or (rules and is_ignored(rules, above + path, name, is_directory)):
                    continue
                if is_directory:
                    waiting.append((f"{path}/", rules))
                if entry := _describe(path, child):
                    yield entry


def _describe(path: str, child: os.DirEntry[str]) -> Entry | None:
    with suppress(FileNotFoundError):  # An editor's scratch file can go at any moment.
        status = child.stat(follow_symlinks=False)
        if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            return Entry(path, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None
