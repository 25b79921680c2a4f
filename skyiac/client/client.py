"""The Python client for a cluster's queue."""

import functools
import getpass
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skyiac.client import logs
from skyiac.client.connection import Connections
from skyiac.client.jobs import Job, JobSpec, JobStatus
from skyiac.client.log_merge import Prefixes, merge
from skyiac.client.logs import Batch
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node

if TYPE_CHECKING:
    from skyiac.client.agent import AgentInfo

_DEFAULTS = vars(JobSpec())
_PAGE_SIZE = 1000
_POLL = 20
_MIN_REDACTED_LENGTH = 4


class Client:
    """A client for one cluster's queue.

    It connects on first use, restarts an agent that has died, and reconnects when the link drops. Threads may share
    one. Every failure is a `SkyiacError`.
    """

    def __init__(self, head: Node, cluster: str | None = None) -> None:
        self.cluster = cluster
        self._connections = Connections(head)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connections.close()

    def submit(self, spec: JobSpec, *, key: str | None = None) -> int:
        """Queue one job, and return its id once it is on the head's disk. A repeated `key` creates no new job."""
        return self.submit_many([spec], key=key)[0]

    def submit_many(
        self,
        specs: Iterable[JobSpec],
        *,
        num_jobs: int = 1,
        chain: bool = False,
        key: str | None = None,
        supersedes: Iterable[int] = (),
        cancel_running: bool = False,
    ) -> list[int]:
        """Queue all of `specs` or none, `num_jobs` times over, and return the ids.

        In a `chain` each job waits for the one before it, and a failure cancels the rest. The jobs in `supersedes` are
        cancelled in the same step if they have not started, and with `cancel_running` even if they have. The new
        jobs wait until the rest of them have ended.
        """
        reply = self.call(
            "submit",
            specs=[_to_json(spec) for spec in specs],
            num_jobs=num_jobs,
            chain=chain,
            key=f"{time.time_ns():x}-{os.urandom(8).hex()}" if key is None else key,
            supersedes=list(supersedes),
            cancel_running=cancel_running,
        )
        return list(range(reply["first"], reply["first"] + reply["count"]))

    def job(self, job_id: int) -> Job:
        return self.jobs([job_id])[0]

    def jobs(
        self,
        ids: Iterable[int] | None = None,
        *,
        name: str | None = None,
        statuses: Iterable[JobStatus] | None = None,
        last: int | None = None,
        source: bool = False,
    ) -> list[Job]:
        """The jobs with these ids, or else all, oldest first.

        `name` is a glob. `last` keeps only that many from the end. `source` adds each job's entrypoint and YAML.
        """
        filters = {"name": name, "statuses": None if statuses is None else list(statuses), "source": source}
        wanted = self._all_ids() if ids is None else list(ids)
        if last is None:
            return list(self._list(wanted, filters))
        newest = self._list(wanted[::-1], filters, page_size=_PAGE_SIZE if name or statuses else last)
        return [job for _, job in zip(range(last), newest, strict=False)][::-1]

    def wait(self, ids: Iterable[int] | None = None, *, timeout: float | None = None) -> list[Job]:
        """Wait until these jobs have ended, or for `timeout` seconds, and return them.

        The default is all current jobs.
        """
        wanted = list(self._all_ids() if ids is None else ids)
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            left = max(deadline - time.monotonic(), 0)
            if self.call("wait", ids=wanted, timeout=min(left, _POLL))["done"] or left <= _POLL:
                return self.jobs(wanted)

    def logs(
        self, job_id: int, *, follow: bool = True, tail: int | None = None, rank: int | None = None
    ) -> Iterator[bytes]:
        """Yield the output of every attempt, in chunks. With `follow`, continue until the job ends.

        The lines of several nodes are merged in time order, each with its rank before it, unless `rank` picks one.
        `tail` starts that many lines from the end of each rank's output.
        """
        return merge(*self._log_batches(job_id, follow=follow, tail=tail, rank=rank))

    def _log_batches(
        self, job_id: int, *, follow: bool, tail: int | None, rank: int | None
    ) -> tuple[Iterator[Batch], Prefixes]:
        if min(tail or 0, rank or 0) < 0:
            raise SkyiacError("invalid-request", "`tail` and `rank` must be 0 or more")
        nodes = self.job(job_id).num_nodes
        if rank is not None and rank >= nodes and rank >= len(self.info().nodes):
            raise SkyiacError("unknown-rank", f"job {job_id} has no rank {rank}", f"its last rank is {nodes - 1}")
        batches = logs.fetch(self._connections, job_id, follow=follow, tail=tail, rank=rank)
        return batches, Prefixes(ranks=rank is None and nodes > 1, setups=rank is None)

    def save_logs(self, job_id: int, directory: str | os.PathLike[str]) -> list[Path]:
        """Write the job's output so far, one file for each attempt, phase and rank, and return their paths."""
        written: dict[Path, None] = {}
        for batch in logs.fetch(self._connections, job_id, follow=False, tail=None, rank=None):
            for stream, chunks in groupby(sorted(batch.chunks, key=lambda each: each.stream), lambda each: each.stream):
                kind = "rank" if stream.phase == "run" else "setup-node"
                path = Path(directory, f"attempt-{stream.attempt}", f"{kind}-{stream.rank}.log")
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab" if path in written else "wb") as file:
                    file.writelines(map(logs.with_gap_notice, chunks))
                written[path] = None
        return list(written)

    def cancel(self, ids: Iterable[int]) -> list[int]:
        """Cancel jobs, and return the ids of those that had not ended.

        A running job is `CANCELLING` until its last process is gone.
        """
        return list(self.call("cancel", ids=list(ids), user=user_name())["ids"])

    def cancel_all(self, *, all_users: bool = False) -> list[int]:
        """Cancel this user's unfinished jobs, or everybody's."""
        if all_users:
            return list(self.call("cancel", all=True, user=user_name())["ids"])
        unfinished = self.jobs(statuses=[status for status in JobStatus if not status.is_final])
        return self.cancel(job.id for job in unfinished if job.user == user_name())

    def reprioritize(self, job_id: int, priority: float) -> None:
        self.call("reprioritize", id=job_id, priority=priority)

    def set_secrets(self, ids: Iterable[int], secrets: Mapping[str, str]) -> None:
        """Replace the secrets of these jobs, for the attempts that have not started yet."""
        self.call("set-secrets", ids=list(ids), secrets=dict(secrets))

    def info(self) -> "AgentInfo":
        from skyiac.client.agent import AgentInfo  # Its module would add 5% to the time of `queue`.

        return AgentInfo.from_json(self.call("info"))

    def warnings(self) -> list[str]:
        """The head's warnings: that its disk is full, or that a file of the queue had to be restored."""
        return list(self.call("list", ids=[], warnings=True).get("warnings", ()))

    def task_ids(self, ids: Iterable[int]) -> list[str]:
        """The `SKYPILOT_TASK_ID` of each job, unless its `envs` set another."""
        return list(self.call("task-ids", ids=list(ids))["task_ids"])

    def defer_autostop(self, seconds: float) -> None:
        """Start autostop's idle timer `seconds` from now. This replaces any earlier request."""
        self.call("keep-awake", seconds=seconds)

    def _all_ids(self) -> range:
        return range(1, self.call("list", ids=[])["last_id"] + 1)

    def _list(self, ids: Sequence[int], filters: Mapping[str, object], page_size: int = _PAGE_SIZE) -> Iterator[Job]:
        position = 0
        while position < len(ids):
            page = self.call("list", ids=list(ids[position : position + min(page_size, _PAGE_SIZE)]), **filters)
            position += page["looked_at"]
            yield from map(_job_from_json, page["jobs"])

    def call(self, op: str, **arguments: object) -> Mapping[str, Any]:
        """Send one request to the agent. This is for skyiac's own modules, and may change in any release."""
        return self._connections.call({"op": op, **arguments})[0]


def _to_json(spec: JobSpec) -> dict[str, Any]:
    """The spec without its default values, so that an older agent rejects a new field only if it is used."""
    data = {name: value for name, value in vars(spec).items() if value != _DEFAULTS[name]}
    data.setdefault("user", user_name())
    for name in data.keys() & {"envs", "secrets"}:
        data[name] = dict(data[name])
    for secret in sorted(map(str, spec.secrets.values()), key=len, reverse=True):
        for name in data.keys() & {"entrypoint", "yaml"} if len(secret) >= _MIN_REDACTED_LENGTH else ():
            data[name] = data[name].replace(secret, "<redacted>")
    return data


@functools.cache
def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _job_from_json(row: Mapping[str, Any]) -> Job:
    return Job(
        id=row["id"],
        name=row["name"],
        user=row["user"],
        priority=row["priority"],
        resources=row["resources"],
        num_nodes=row["num_nodes"],
        status=JobStatus(row["status"]),
        details=row["details"],
        attempts=row["attempts"],
        exit_code=row["exit_code"],
        submitted_at=datetime.fromtimestamp(row["submitted_at"], timezone.utc),
        started_at=row["started_at"] and datetime.fromtimestamp(row["started_at"], timezone.utc),
        ended_at=row["ended_at"] and datetime.fromtimestamp(row["ended_at"], timezone.utc),
        code=row.get("code"),
        commit=row.get("commit"),
        entrypoint=row.get("entrypoint"),
        yaml=row.get("yaml"),
    )
