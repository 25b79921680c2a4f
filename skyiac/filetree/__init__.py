"""What a local file or directory holds, less what its ignore files leave out."""

from skyiac.filetree.tree import Entry, FileTree

__all__ = ["Entry", "FileTree"]
