"""Receives copies from several nodes into one place, where none replaces a different file of another."""

import os
import posixpath
from collections.abc import Iterable
from typing import Any

from skyiac.runtime.files.destination import Destination, root_of_copy, scratch_name
from skyiac.runtime.files.patterns import may_match
from skyiac.runtime.files.wire import TransferError, Wire


class Collector:
    """Receives the replies to `files send-matches`. `name` is what a copy of `source` is called, if that is no glob."""

    def __init__(self, source: str, target: str, name: str) -> None:
        self.kind: str | None = None
        """`path` or `matches`, once something was found."""
        self.contents: dict[str, set[str]] = {}
        """The hashes that were received for each path. Paths are in lower case, since a filesystem may ignore it."""
        self.renamed: list[str] = []
        """The files that got a suffix."""
        self.blocked: list[str] = []
        self._source = source
        self._target = target
        # Decided now, since the first copy of a directory would make `target` one that the others go into.
        self._root = root_of_copy(target, name)

    def receive(self, wire: Wire, suffix: str) -> None:
        (kind,) = wire.receive()
        if kind == "nothing":
            return
        if self.kind not in (None, kind):
            raise TransferError(f"{self._source} is a file's name on one node, and a glob on another")
        self.kind = kind
        if kind == "path":
            destination = _Destination(self._root, suffix, self, None)
        elif os.path.isfile(self._target):
            raise TransferError(f"a glob is copied into a directory, and {self._target} is a file")
        else:
            destination = _Destination(os.path.realpath(self._target), suffix, self, posixpath.normpath(self._source))
        destination.receive_tree(wire)
        self.blocked += destination.blocked


class _Destination(Destination):
    """A destination in which a file gets `suffix`, if an earlier copy brought a different one of its name.

    With a `pattern`, it takes only the matches of that: `root` holds other files, which no node may replace.
    """

    def __init__(self, root: str, suffix: str, collector: Collector, pattern: str | None) -> None:
        super().__init__(root, scratch_name())
        self._pattern = pattern
        self._suffix = suffix
        self._collector = collector
        self._content = ""
        self._earlier: set[str] = set()

    def put(self, kind: str, path: str, mode: int, detail: Any, content: Iterable[bytes]) -> None:
        is_directory = kind == "directory"
        if self._pattern is not None and not (
            may_match(self._pattern, path, is_directory=is_directory) if path else is_directory
        ):
            raise TransferError(f"refused to write {path!r}, which was not asked for")
        super().put(kind, path, mode, detail, content)

    def on_entry_ready(self, path: str, mode: int, content: str, status: os.stat_result) -> None:
        if content:
            known = self._collector.contents.setdefault(f"{self.root}/{path}".rstrip("/").casefold(), set())
            self._content, self._earlier = content, set(known)
            known.add(content)

    def move_into_place(self, scratch: str, location: str) -> None:
        if not self._earlier or not os.path.lexists(location):
            os.rename(scratch, location)
        elif self._content in self._earlier:
            os.unlink(scratch)
        else:
            location += self._suffix
            while location.casefold() in self._collector.contents:
                location += self._suffix
            self._collector.contents[location.casefold()] = {self._content}
            self._collector.renamed.append(location)
            os.rename(scratch, location)
