"""Lists and hashes a local file or directory, except for what its ignore files exclude."""

from skyiac.filetree.snapshot import Entry, Snapshot
from skyiac.filetree.tree import FileTree

__all__ = ["Entry", "FileTree", "Snapshot"]
