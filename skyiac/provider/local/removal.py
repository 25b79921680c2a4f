"""Deletes a directory that jobs have had the run of."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from skyiac.errors import SkyiacError


def remove_tree(root: Path) -> None:
    """Unlike `shutil.rmtree`, this gets into read-only directories, and never into another filesystem."""
    if not root.exists():
        return
    waiting, emptied = [str(root)], []
    while waiting:
        directory = waiting.pop()
        if os.path.ismount(directory):
            raise SkyiacError("still-mounted", f"a filesystem is mounted at {directory}", "unmount it, and try again")
        with suppress(PermissionError):
            os.chmod(directory, stat.S_IRWXU)
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                else:
                    os.unlink(entry.path)
        emptied.append(directory)
    for directory in reversed(emptied):
        os.rmdir(directory)
