"""A cluster's directory on the shared filesystem.

It holds the request, the zipapp, the allocation's log, the tickets, and `nodes/RANK` with each node's home and agent.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from typing import Any, Mapping

from skyiac.runtime.directory import AgentDirectory, read_if_present, write_durably
from skyiac.runtime.slurm import reasons
from skyiac.runtime.slurm.commands import Job, Slurm
from skyiac.runtime.wire import AgentError, Message

FORMAT = 1
"""The version of the request, the tickets, the placements and the last end."""
JOB_PREFIX = "skyiac-"
CACHE_PREFIX = "squeue-"

_POLL_SECONDS = 30
_CHANGING_POLL_SECONDS = 3


class Cluster:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.job_name = JOB_PREFIX + os.path.basename(self.path)
        self.request_file = f"{self.path}/request.json"
        self.certificate = f"{self.path}/peers.pem"
        self.zipapp = f"{self.path}/agent.pyz"
        self.log = f"{self.path}/slurm.log"
        self.tickets = f"{self.path}/tickets"
        self.starts = f"{self.path}/starts"
        self._last_end = f"{self.path}/last-end.json"

    @property
    def request(self) -> Message:
        """What the client last asked for. It is empty once the cluster is being deleted."""
        return read_json(self.request_file)

    @property
    def slurm(self) -> Slurm:
        return Slurm(self.request.get("slurm_env", os.environ))

    @property
    def last_end(self) -> Message:
        """When and why an allocation last ended by its own doing. Slurm forgets that within minutes."""
        return read_json(self._last_end)

    def record_end(self, job_id: str, reason: str | None, **more: object) -> None:
        with suppress(OSError):
            write_json(self._last_end, {**self.last_end, "at": time.time(), "job": job_id, "reason": reason, **more})

    def node(self, rank: int) -> str:
        return f"{self.path}/nodes/{rank}"

    def agent(self, rank: int) -> AgentDirectory:
        return AgentDirectory(f"{self.node(rank)}/agent")

    def place(self, rank: int, placement: Mapping[str, Any]) -> None:
        """Tell the node's processes where they are. Only the holder of the first ticket may."""
        if (agent := self.agent(rank)).placement != {"format": FORMAT, **placement}:
            write_json(agent.placement_file, placement)

    def own(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if job.name == self.job_name]

    def current_job(self, max_age: float = _POLL_SECONDS) -> Job | None:
        request, root = self.request, os.path.dirname(os.path.dirname(self.path))
        cache = f"{root}/{CACHE_PREFIX}{request.get('slurm_name', '')}.json"  # Slurm clusters may share a home.
        changed_at = max(request.get("changed_at", 0), self.last_end.get("at", 0))
        jobs = self.own(self.slurm.recent_jobs(cache, since=max(changed_at, time.time() - max_age)))
        if jobs and max_age > _CHANGING_POLL_SECONDS and jobs[0].state == "COMPLETING":
            return self.current_job(_CHANGING_POLL_SECONDS)
        return jobs[0] if jobs else None

    def why_offline(self) -> Message:
        """For `AgentDirectory.why_offline`."""
        try:
            job = self.current_job()
        except AgentError as error:
            return {"is_pending": True, "reason": f"its allocation is not running, and Slurm does not say why: {error}"}
        if job:
            return {"is_pending": True, "reason": reasons.describe(job, time.time())}
        return {"is_pending": False, "reason": self.why_ended()}

    def why_ended(self) -> str:
        request, end = self.request, self.last_end
        if not request.get("job"):
            return "it has no allocation"
        if end.get("job") == request["job"] and end["reason"]:
            return f"Slurm job {request['job']} {end['reason']}"
        return f"Slurm job {request['job']} was cancelled, or has failed; its log is {self.log}"


def read_json(path: str) -> Message:
    content: Message = json.loads(read_if_present(path) or "{}")
    if content.get("format", FORMAT) > FORMAT:
        raise AgentError("newer-format", f"{path} is from a newer skyiac", "upgrade skyiac")
    return content


def write_json(path: str, content: Mapping[str, Any]) -> None:
    write_durably(path, json.dumps({**content, "format": FORMAT}).encode())
