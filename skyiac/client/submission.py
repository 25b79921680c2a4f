"""Sends a task's files to a cluster, and says what that means for the jobs there."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from skyiac.client.client import Client
from skyiac.client.jobs import JobStatus
from skyiac.client.sync import sync
from skyiac.filetree import FileTree
from skyiac.remote.node import Node

UNFINISHED = tuple(status for status in JobStatus if not status.is_final)
_NAMED_AT_MOST = 5


class Upload(Protocol):
    @property
    def source(self) -> str: ...
    @property
    def destination(self) -> str: ...
    @property
    def is_workdir(self) -> bool: ...


def send_files(
    client: Client,
    nodes: Sequence[Node],
    mounts: Sequence[Mapping[str, str]],
    uploads: Sequence[Upload],
    directory: Path,
    warn: Callable[[str], None],
    ending: Sequence[int] = (),
) -> None:
    """`mounts` is by rank, sources start from `directory`, and `ending` are jobs that are about to be cancelled."""
    changed = False
    for upload in uploads:
        tree = FileTree(directory / Path(upload.source).expanduser(), workdir=upload.is_workdir)
        report = sync(nodes, tree, upload.destination, mounts)
        changed |= report.changed
        if report.blocked:
            warn(f"not copied to {upload.destination}, as a job put something else there: {_few(report.blocked)}")
    if changed and (others := [job.id for job in client.jobs(statuses=UNFINISHED) if job.id not in ending]):
        warn(f"files changed under unfinished jobs ({_few(others)}), which will see the new code")


def _few(items: Sequence[object]) -> str:
    rest = len(items) - _NAMED_AT_MOST
    return ", ".join(map(str, items[:_NAMED_AT_MOST])) + (f" and {rest} more" if rest > 0 else "")
