"""Copies a bucket to a directory in which jobs may have written since the last copy."""

from __future__ import annotations

import json
import os
import time
from typing import Iterator, Sequence

from skyiac.runtime.directory import read_text, write_durably
from skyiac.runtime.files.destination import lstat_or_none
from skyiac.runtime.files.mirror import free_suffix
from skyiac.runtime.sources.rclone import Remote

_FORMAT = 1
_TICK_NS = 10_000_000
"""The most by which the clock of file times lags."""
_FLAGS = ("--update", "--use-server-modtime", "--transfers=16")


def arguments(remote: Remote, path: str) -> tuple[str, ...]:
    return ("copyto", *_FLAGS, "--", remote.path, path)


def copy(remote: Remote, path: str, history: str) -> list[tuple[str, str]]:
    """Copy what is newer in the bucket. Returns the old and new path of each job's file that had to be renamed.

    The file `history` records when each copy began and ended. A list of files would be too long for a large dataset.
    """
    periods = json.loads(read_text(history) or "{}").get("periods", [])
    written = [location for location, status in _files(path) if not _was_copied(status, periods)]
    suffix = free_suffix(*written)
    start = time.time_ns() - _TICK_NS
    try:
        if written == [path]:
            remote.run("copyto", *_FLAGS, "--suffix", suffix, "--", remote.path, path)
        elif written:
            names = "".join(f"{os.path.relpath(location, path)}\n" for location in written)
            remote.run("copy", *_FLAGS, "--suffix", suffix, "--files-from-raw=-", "--", remote.path, path, stdin=names)
        remote.run(*arguments(remote, path))
    finally:
        write_durably(history, json.dumps({"format": _FORMAT, "periods": [*periods, (start, time.time_ns())]}).encode())
    return [(location, location + suffix) for location in written if os.path.lexists(location + suffix)]


def _was_copied(status: os.stat_result, periods: Sequence[Sequence[int]]) -> bool:
    """Whether a copy wrote the file. A copy sets the object's earlier mtime, unlike a job that wrote meanwhile."""
    return any(status.st_mtime_ns < start <= status.st_ctime_ns <= end for start, end in periods)


def _files(path: str) -> Iterator[tuple[str, os.stat_result]]:
    if os.path.isfile(path):
        yield path, os.stat(path)
    for directory, below, names in os.walk(path):
        below[:] = [name for name in below if not os.path.ismount(f"{directory}/{name}")]
        for name in names:
            if status := lstat_or_none(f"{directory}/{name}"):
                yield f"{directory}/{name}", status
