"""Compares files that are to be copied with a directory on a node. The other end is `skyiac.runtime.contents`."""

import os
import posixpath
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skyiac.client.install import call
from skyiac.client.refusals import refusals_as_errors
from skyiac.filetree.snapshot import Entry, content_of
from skyiac.filetree.tree import FileTree
from skyiac.remote.node import Node
from skyiac.runtime.sources.git import check_out


class Content(NamedTuple):
    size: int
    digest: str
    """A file's hash, or a link's target."""


@dataclass(frozen=True)
class RemotePath:
    node: Node
    path: str

    def below(self, path: str) -> "RemotePath":
        return RemotePath(self.node, posixpath.normpath(posixpath.join(self.path, path)))

    def has_files(self) -> bool:
        return bool(call(self.node, "contents:has_files", root=self.path))

    def overwritten_by(self, tree: FileTree, part: str, sent: Mapping[str, Content]) -> list[str]:
        """The files here that copying `part` of the tree would overwrite.

        A file counts if it differs both from the tree's and from what was `sent`. An empty path stands for this path
        itself.
        """
        entries = files_in(tree, part)
        sizes = {path: [entry.size, sent.get(path, entry).size] for path, entry in entries.items()}
        found = call(self.node, "contents:describe", root=self.path, sizes=sizes)
        changed = {path: digest for path, digest in found.items() if path not in sent or digest != sent[path].digest}
        with tree.reading():
            return [
                path for path, digest in changed.items() if not digest or digest != content_of(tree.root, entries[path])
            ]


def files_in(tree: FileTree, part: str) -> dict[str, Entry]:
    """The files and links below the directory `part`, by their path from there."""
    prefix = f"{part}/" if part else ""
    files = (entry for entry in tree.entries if not stat.S_ISDIR(entry.mode))
    return {entry.path.removeprefix(prefix): entry for entry in files if entry.path.startswith(prefix)}


def contents_of(tree: FileTree, part: str) -> dict[str, Content]:
    with tree.reading():
        return {
            path: Content(entry.size, digest)
            for path, entry in files_in(tree, part).items()
            if (digest := content_of(tree.root, entry))
        }


@contextmanager
def cloned(url: str, ref: str | None) -> Iterator[FileTree]:
    """Yield a repository's files, fetched with the user's own credentials: a preview never sends a task's secrets."""
    with tempfile.TemporaryDirectory(prefix="skyiac-") as scratch:
        with refusals_as_errors():
            check_out(url, ref, f"{scratch}/files", None, os.environ, scratch)
        for name in (".gitignore", ".skyignore"):  # A checkout writes every tracked file, whatever these say.
            for rules in list(Path(scratch, "files").rglob(name)):
                rules.unlink()
        yield FileTree(Path(scratch, "files"))
