"""The record of one cluster's queue: its object in the store, and where in the logs' object each job is."""

import io
import json
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from skyiac.client.jobs import JobStatus
from skyiac.client.status_report import StatusReport
from skyiac.deploy.job_records import pages
from skyiac.deploy.job_records.pages import Json, Page
from skyiac.errors import SkyiacError, refuse_if_newer
from skyiac.home import write_private
from skyiac.state.backend import Backend
from skyiac.state.job_catalog import FOLDER, Catalog, Entry
from skyiac.state.objects import DirectoryStore
from skyiac.state.state import StackState

FORMAT = 1
DELETED = "its cluster was deleted"
GONE = "its cluster was lost or deleted"
REPLACED = "its cluster's head was replaced"
_FACTS = ("at", "has_autostopped", "stopped_by", "cluster_nodes", "blocks")


@dataclass(frozen=True)
class SavedQueue:
    backend: Backend
    entry: Entry
    at: float
    """The time up to which it is true, by the head's clock."""
    has_autostopped: bool
    """Whether `at` is the time of an autostop."""
    stopped_by: str | None
    """The `run` of the `stop` that saved it."""
    cluster_nodes: int
    blocks: Sequence[Sequence[int]]
    """For each block of logs in turn: its first job, its last, and its size."""
    pages: Sequence[Page]

    @property
    def last_id(self) -> int:
        return self.pages[-1].last if self.pages else 0

    @property
    def unfinished(self) -> int:
        return sum(page.unfinished for page in self.pages)

    @property
    def time_text(self) -> str:
        return f"{datetime.fromtimestamp(self.at):%Y-%m-%d %H:%M}"

    def changed(self, change: Callable[[Json], Json]) -> "SavedQueue":
        return replace(self, pages=[page.changed(change) for page in self.pages])

    def ended(self, reason: str) -> "SavedQueue":
        """Returns the queue with its unfinished jobs cancelled."""
        at = datetime.fromtimestamp(self.at, timezone.utc).isoformat(timespec="microseconds")

        def end(job: Json) -> Json:
            details = f"{reason} while it was {job['status']}"
            ended_at = max(at, job["started_at"] or job["submitted_at"])
            return job | {"status": JobStatus.CANCELLED.value, "details": details, "ended_at": ended_at}

        return self.changed(end)

    def stopped(self) -> "SavedQueue":
        """Returns the queue as it stands while its nodes are off."""

        def pause(job: Json) -> Json:
            is_interrupted = job["status"] not in (JobStatus.PENDING, JobStatus.CANCELLING)
            status = JobStatus.RECOVERING.value if is_interrupted else job["status"]
            return job | {"status": status, "details": "its cluster is stopped"}

        return self.changed(pause)

    def is_complete(self, state: StackState, report: StatusReport | None) -> bool:
        """Whether nothing has happened since in the queue of a head that is off, given that head's last report."""
        if state.is_stopped and self.stopped_by == state.required_record.run:
            return True
        if report is None or report.state == "busy":
            return False
        if self.has_autostopped and self.at == report.at:
            return True
        # On a full disk, a report lists no jobs.
        return not self.unfinished and self.last_id == max(report.jobs, default=None)

    def blocks_of(self, job_id: int) -> list[int]:
        return [index for index, (first, last, _) in enumerate(self.blocks) if first <= job_id <= last]

    def log_block(self, index: int) -> bytes:
        start, size = sum(block[2] for block in self.blocks[:index]), self.blocks[index][2]
        if (block := self.entry.objects.get(f"{FOLDER}/{self.entry.logs_name}", start, size)) is not None:
            return block
        if (successor := _successor(self.entry, self.backend)) is None:
            message = f"the logs of cluster {self.entry.cluster} were deleted, to keep the records within their size"
            raise SkyiacError("logs-deleted", message, "a larger `records.max_size` keeps logs for longer")
        newer = SavedQueue.read(successor, self.backend)
        if list(map(tuple, newer.blocks[index : index + 1])) != [tuple(self.blocks[index])]:
            message = f"the record of cluster {self.entry.cluster} has just been replaced"
            raise SkyiacError("state-changed", message, "run the command again")
        return newer.log_block(index)

    def write(self) -> None:
        table, body = pages.to_bytes(self.pages)
        header = {"format": FORMAT, **{name: getattr(self, name) for name in _FACTS}, "pages": table}
        content = json.dumps(header | {"checksum": zlib.crc32(body)}).encode() + b"\n" + body
        self.entry.objects.put(f"{FOLDER}/{self.entry.jobs_name}", io.BytesIO(content))

    @classmethod
    def read(cls, entry: Entry, backend: Backend) -> "SavedQueue":
        """Reads a record. One in a bucket is fetched only once, since it never changes."""
        cached = None if isinstance(entry.objects, DirectoryStore) else backend.cache / FOLDER / entry.jobs_name
        with suppress(OSError, SkyiacError):
            if cached:
                return cls._parse(backend, entry, cached.read_bytes())
        if (content := entry.objects.get(f"{FOLDER}/{entry.jobs_name}")) is None:
            if successor := _successor(entry, backend):
                return cls.read(successor, backend)
            message = f"the record of cluster {entry.cluster} has just been deleted"
            raise SkyiacError("state-changed", message, "run the command again")
        saved = cls._parse(backend, entry, content)
        with suppress(OSError):
            if cached:
                write_private(cached, content)
        return saved

    @classmethod
    def _parse(cls, backend: Backend, entry: Entry, content: bytes) -> "SavedQueue":
        line, _, body = content.partition(b"\n")
        with suppress(ValueError, LookupError, TypeError):
            header = json.loads(line)
            refuse_if_newer(header["format"], FORMAT, f"the record of cluster {entry.cluster}")
            if header["checksum"] == zlib.crc32(body):
                facts = {name: header[name] for name in _FACTS}
                return cls(backend, entry, **facts, pages=list(pages.from_bytes(header["pages"], body)))
        hint = f"restore or delete {entry.objects}/{FOLDER}/{entry.jobs_name}"
        raise SkyiacError("damaged-record", f"the record of cluster {entry.cluster} is damaged", hint)


def _successor(entry: Entry, backend: Backend) -> Entry | None:
    """Returns the record that has taken this one's place. Any command may save a queue again, or move its record."""
    latest = Catalog.read(backend).by_queue.get(entry.queue)
    return latest if latest and (latest, str(latest.objects)) != (entry, str(entry.objects)) else None


def forget_deleted(backend: Backend) -> None:
    """Removes this machine's copies of the records that a bucket no longer has."""
    if (copies := list((backend.cache / FOLDER).glob("*.jobs"))) and not (catalog := Catalog.read(backend)).failure:
        names = {entry.jobs_name for entry in catalog.entries}
        for copy in (each for each in copies if each.name not in names):
            with suppress(OSError):
                copy.unlink()
