"""Keeps downloads across a pod's restart, which wipes whatever is not on a volume. Queued jobs still need them."""

from __future__ import annotations

import os
import re
import shutil
import stat
import sys
from contextlib import suppress
from typing import Iterable, Iterator

from skyiac.runtime.files.destination import lstat_or_none

_WIPED_MOUNTS = ("/", "/skyiac/home")


def is_wiped(path: str) -> bool:
    return _mount_of(os.path.realpath(path), _mount_points()) in _WIPED_MOUNTS


def keep(root: str, paths: Iterable[str], store: str) -> None:
    """Make `store` a copy of what was put under `root`, each file below its absolute path."""
    mounts = _mount_points()
    root = os.path.realpath(root)
    locations = (os.path.normpath(f"{root}/{path}") for path in paths)
    wanted = {location for location in locations if _mount_of(location, mounts) in _WIPED_MOUNTS}
    for path in sorted(set(_walk(store)) - wanted, reverse=True):
        with suppress(OSError):  # A directory above what is wanted is not empty, and stays.
            (os.rmdir if _is_directory(store + path) else os.unlink)(store + path)
    for path in sorted(wanted):
        _copy(path, store + path)


def restore(stores: str) -> None:
    mounts = _mount_points()
    for store in sorted((entry.path for entry in os.scandir(stores)), key=os.path.getmtime):
        for path in _walk(store):
            try:
                if _mount_of(path, mounts) in _WIPED_MOUNTS:
                    _copy(store + path, path)
            except OSError as error:
                print(f"cannot put back {path}: {error.strerror}", file=sys.stderr)


def _copy(source: str, target: str) -> None:
    found, there = lstat_or_none(source), lstat_or_none(target)
    if found is None:
        return
    if stat.S_ISDIR(found.st_mode):
        os.makedirs(target, exist_ok=True)
    elif there is None or _stamp(found) != _stamp(there):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if there:
            os.unlink(target)
        shutil.copy2(source, target, follow_symlinks=False)


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_mode, status.st_size, status.st_mtime_ns


def _is_directory(path: str) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


def _walk(store: str) -> Iterator[str]:
    for directory, directories, files in os.walk(store):
        yield from (f"{directory[len(store) :]}/{name}" for name in directories + files)


def _mount_points() -> set[str]:
    with open("/proc/self/mounts", errors="surrogateescape") as table:
        return {re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), line.split()[1]) for line in table}


def _mount_of(path: str, mounts: set[str]) -> str:
    while path not in mounts and path != "/":
        path = os.path.dirname(path)
    return path
