"""What a local file or directory holds, less what its ignore files leave out."""

from skyiac.filetree.snapshot import Entry, Snapshot
from skyiac.filetree.tree import FileTree

__all__ = ["Entry", "FileTree", "Snapshot"]
