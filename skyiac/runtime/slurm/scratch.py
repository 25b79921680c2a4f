"""A holder's private directory on the machine's own disk."""

from __future__ import annotations

import fcntl
import glob
import os
import tempfile
from contextlib import suppress

from skyiac.runtime import guest

_PREFIX = "skyiac-slurm-"
_MARKER = "locked"


def make(parent: str) -> str:
    """Make one that is locked until this process ends, and remove those of the user's holders that were killed."""
    for marker in glob.glob(f"{glob.escape(parent)}/{_PREFIX}*/{_MARKER}"):
        with suppress(OSError):
            _remove_if_unlocked(os.path.dirname(marker))
    path = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
    fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX)
    with open(f"{path}/{_MARKER}", "w"):
        return path


def _remove_if_unlocked(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid == os.getuid():
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            guest.remove_tree(path)
    finally:
        os.close(descriptor)
