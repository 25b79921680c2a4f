"""Describes a directory's files, so that the guard can tell what a copy would overwrite. The client calls these."""

from __future__ import annotations

import os
import stat
from typing import Mapping, Sequence

from skyiac.runtime.files.trees import hash_file


def describe(root: str, sizes: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """The hash of each of these paths that is a file, and the target of each that is a link.

    A file that has none of the given sizes is not read, and gets an empty string.
    """
    found = {}
    for path, expected in sizes.items():
        location = os.path.expanduser(f"{root}/{path}" if path else root)
        try:
            status = os.lstat(location)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISLNK(status.st_mode):
            found[path] = os.readlink(location)
        elif stat.S_ISREG(status.st_mode):
            found[path] = hash_file(location) if status.st_size in expected and os.access(location, os.R_OK) else ""
    return found


def has_files(root: str) -> bool:
    """Whether `root` is a file, or has one anywhere below it."""
    root = os.path.expanduser(root)
    return os.path.isfile(root) or any(names for _, _, names in os.walk(root))
