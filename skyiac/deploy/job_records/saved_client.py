"""Reads jobs and logs from a record, with the methods that `Client` has for that."""

import os
from collections.abc import Iterator
from pathlib import Path

from skyiac.client import saved_logs
from skyiac.client.jobs import Job
from skyiac.client.log_merge import Prefixes, merge
from skyiac.client.logs import Batch, write_logs
from skyiac.client.selection import Selection
from skyiac.deploy.job_records.queues import SavedJobs
from skyiac.deploy.job_records.rows import JobRecord
from skyiac.deploy.job_records.saved_queue import SavedQueue
from skyiac.errors import SkyiacError


class SavedClient:
    def __init__(self, saved: SavedQueue, cluster: str, note: str, *, is_complete: bool = True) -> None:
        self.cluster = cluster
        self.note = note
        """Says which record this is."""
        self.is_complete = is_complete
        """False if the cluster may have had more jobs since the record was saved."""
        self.last_id = saved.last_id
        self._saved = saved
        self._num_nodes: dict[int, int] = {}
        self._last_block: tuple[int, dict[int, list[saved_logs.Piece]]] | None = None

    def select(self, selection: Selection, *, last: int | None = None) -> list[Job]:
        saved, count = self._saved, self.last_id
        if missing := next((each for each in selection.ranges if not 0 < each.start <= count), None):
            there_are = {0: "it has no jobs", 1: "its one job is 1"}.get(count, f"its jobs are 1 to {count}")
            message = f"the record of cluster {self.cluster} has no job {missing.start}"
            raise SkyiacError("unknown-job", message, f"{there_are}; `skyiac jobs {saved.entry.cluster}` lists more")
        found = SavedJobs(self.cluster, saved.entry.queue, saved.at, lambda: saved, selection, source=False)
        jobs: list[Job] = list(map(JobRecord.from_json, found.jobs() if last is None else found.newest(last)))
        self._num_nodes |= {job.id: job.num_nodes for job in jobs}
        return jobs

    def logs(
        self, job_id: int, *, follow: bool = True, tail: int | None = None, rank: int | None = None
    ) -> Iterator[bytes]:
        """The log of a job that `select` has returned. A record does not grow, so `follow` changes nothing."""
        if min(tail or 0, rank or 0) < 0:
            raise SkyiacError("invalid-request", "`tail` and `rank` must be 0 or more")
        nodes = self._num_nodes[job_id]
        if rank is not None and rank >= max(nodes, self._saved.cluster_nodes):
            raise SkyiacError("unknown-rank", f"job {job_id} has no rank {rank}", f"its last rank is {nodes - 1}")
        return merge(self._batches(job_id, tail, rank), Prefixes(ranks=rank is None and nodes > 1, setups=rank is None))

    def save_logs(self, job_id: int, directory: str | os.PathLike[str]) -> list[Path]:
        return write_logs(self._batches(job_id, None, None), directory)

    def _batches(self, job_id: int, tail: int | None, rank: int | None) -> Iterator[Batch]:
        blocks = (self._block(index).get(job_id, ()) for index in self._saved.blocks_of(job_id))
        return saved_logs.batches(blocks, self._saved.cluster_nodes, tail=tail, rank=rank)

    def _block(self, index: int) -> dict[int, list[saved_logs.Piece]]:
        """The last block is kept, since it may hold the logs of thousands of small jobs."""
        if self._last_block is None or self._last_block[0] != index:
            self._last_block = index, saved_logs.by_job(self._saved.log_block(index))
        return self._last_block[1]
