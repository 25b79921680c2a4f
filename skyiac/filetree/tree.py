"""The listing of a source, and its digest."""

import os
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from skyiac.errors import SkyiacError
from skyiac.filetree import secret_files
from skyiac.filetree.ignore import IgnoreFile, inherited_rules, is_ignored
from skyiac.filetree.snapshot import Entry, Snapshot, cache_file, changed_error
from skyiac.home import skyiac_home


class FileTree:
    """A file, or a directory without what its ignore files exclude. A `.skyignore` at its top replaces git's rules.

    It never includes `.git`, `SKYIAC_HOME`, the paths in `exclude`, files of secrets, sockets, pipes or devices. Only a
    `workdir` takes rules from the repository above it: other sources are often data, which repositories ignore. The
    disk is read once, on first use.
    """

    def __init__(self, source: Path, *, exclude: Iterable[Path] = (), workdir: bool = False) -> None:
        self.source = source
        self.root = os.path.realpath(source)
        self._excluded = {os.path.realpath(path) for path in (skyiac_home(), *exclude)} | secret_files.known()
        self.is_workdir = workdir
        self._entries: list[Entry] | None = None
        self._lock = threading.Lock()
        self._created_ns = time.time_ns()

    @classmethod
    def with_cached_exclusions(cls, root: str, is_workdir: bool) -> "FileTree":
        """The tree at `root`, with the exclusions of its last snapshot."""
        last = Snapshot.cached(cache_file(root, is_workdir=is_workdir))
        return cls(Path(root), exclude=map(Path, last.excluded if last else ()), workdir=is_workdir)

    @property
    def entries(self) -> list[Entry]:
        """All entries, sorted by path, so that a directory comes before its contents."""
        with self._lock, self.reading():
            if self._entries is None:
                self._entries = sorted(self._scan())
            return self._entries

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries if stat.S_ISREG(entry.mode))

    def snapshot(self, *, is_cached: bool = True) -> Snapshot:
        excluded = sorted(path for path in self._excluded if path.startswith(f"{self.root}/"))
        cache = cache_file(self.root, is_workdir=self.is_workdir) if is_cached else None
        with self.reading():
            return Snapshot.take(self.root, self.entries, excluded, self._created_ns, cache)

    def digest(self) -> str:
        return self.snapshot().digest

    def as_previewed(self, digest: str) -> Snapshot:
        """The snapshot with that digest. Files that were added since are no part of it."""
        snapshot = Snapshot.cached(cache_file(self.root, is_workdir=self.is_workdir))
        if snapshot is None or snapshot.digest != digest:
            snapshot = FileTree.with_cached_exclusions(self.root, self.is_workdir).snapshot()
        if snapshot.digest != digest:
            raise changed_error(self.source)
        return snapshot

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Convert a failure to read the source into an error for the user."""
        try:
            yield
        except OSError as error:
            if error.filename is None:
                raise
            if error.filename == self.root:
                raise SkyiacError("unreadable-source", f"cannot read {self.source}: {error.strerror}") from error
            hint = f"make it readable, or list it in {self.source / '.skyignore'}"
            raise SkyiacError("unreadable-source", f"cannot read {error.filename}: {error.strerror}", hint) from error

    def _scan(self) -> list[Entry]:
        status = os.stat(self.root)
        if not stat.S_ISDIR(status.st_mode) and not stat.S_ISREG(status.st_mode):
            raise SkyiacError("unreadable-source", f"{self.source} is neither a file nor a directory")
        itself = Entry("", status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return [itself, *self._walk()] if stat.S_ISDIR(status.st_mode) else [itself]

    def ignores(self, path: str) -> bool:
        """Whether the rules leave out a file at `path`, which need not exist."""
        (_, above, rules), prefix = self._top_rules, ""
        for name in path.split("/"):
            rules = self._rules_in(prefix, rules)
            if is_ignored(rules, above + prefix + name, name, prefix + name != path):
                return True
            prefix += f"{name}/"
        return False

    def withheld_secrets(self) -> list[str]:
        """The files that are left out only because secrets were read from them."""
        locations = (
            location
            for location in secret_files.known()
            if location.startswith(f"{self.root}/") and os.path.exists(location)
        )
        return sorted(location for location in locations if not self.ignores(location.removeprefix(f"{self.root}/")))

    @cached_property
    def _top_rules(self) -> tuple[bool, str, tuple[IgnoreFile, ...]]:
        """Whether git's rules apply, the tree's path within its repository, and the rules from outside the tree."""
        if Path(self.root, ".skyignore").is_file():
            return False, "", ()
        return True, *inherited_rules(Path(self.root), from_above=self.is_workdir)

    def _rules_in(self, prefix: str, outer: tuple[IgnoreFile, ...]) -> tuple[IgnoreFile, ...]:
        reads_gitignore, above, _ = self._top_rules
        git, sky = (f"{self.root}/{prefix}{name}" for name in (".gitignore", ".skyignore"))
        if reads_gitignore and os.path.isfile(git) and not os.path.islink(git):
            outer = (IgnoreFile.read(Path(git), above + prefix), *outer)
        return (IgnoreFile.read(Path(sky), above + prefix), *outer) if os.path.isfile(sky) else outer

    def _walk(self) -> Iterator[Entry]:
        _, above, rules = self._top_rules
        waiting = [("", rules)]
        while waiting:
            prefix, rules = waiting.pop()
            with os.scandir(os.path.join(self.root, prefix)) as listing:
                children = {child.name: child for child in listing}
            children.pop(".git", None)
            if ".gitignore" in children or ".skyignore" in children:
                rules = self._rules_in(prefix, rules)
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
