"""A job as it is submitted to a cluster's queue, and as the queue reports it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from skyiac.runtime.job_json import USAGE_FIELDS
from skyiac.runtime.ranges import ids_in
from skyiac.runtime.status import JobStatus

__all__ = ["Job", "JobSpec", "JobStatus", "Sweep", "SweepMember", "Usage"]

FAILURES = (JobStatus.FAILED, JobStatus.FAILED_SETUP)


@dataclass(frozen=True)
class JobSpec:
    """A job to submit. Resources are per node, and times are in seconds."""

    run: str | Sequence[str] = ""
    """A bash script, or an argv that is kept exactly."""
    name: str | None = None
    """None names it after its command."""
    setup: str | None = None
    """A bash script that runs first on each node of the cluster, unless it was the last setup to run there with these
    variables and files.
    """
    envs: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables like `envs`, but stored encrypted, and only for as long as the job or a retry may need them."""
    cpus: float | None = None
    """The CPUs to reserve. None reserves half a CPU, and 0 nothing."""
    memory_gib: float = 0
    accelerator: str | None = None
    """The kind of accelerator, such as `H100`, in any case. None takes any kind."""
    accelerator_count: float | None = None
    """The number of devices. Less than 1 shares one. None means 1 if `accelerator` is named, and otherwise 0."""
    num_nodes: int = 1
    priority: float = 500
    """From 0 to 1000, in steps of 0.5. Lower runs first."""
    preemptible: bool = False
    max_runtime: float | None = None
    grace: float | None = None
    """The time from SIGTERM to SIGKILL. None means 30."""
    max_restarts: int = 0
    """How often the job starts again after a failure."""
    recover_on_exit_codes: Sequence[int] = ()
    """Exit codes after which it always starts again."""
    user: str | None = None
    """The submitting user. None means this process's user."""
    entrypoint: str | None = None
    """The command line that submitted it, for display."""
    yaml: str | None = None
    """The task that it came from, for display."""
    version: str | None = None
    """The version of its files. None means the one that this user, or an `up`, last sent."""
    setup_key: str | None = None
    """A key that replaces the files' version in deciding whether `setup` must run again."""
    after: Sequence[int] = ()
    """The ids of jobs that must succeed first. If one does not, this job is cancelled."""
    after_any: Sequence[int] = ()
    """The ids of jobs that must end first, in any way."""
    depends_on: Sequence[str] | None = None
    """The names of other specs of its submission that must succeed first. In a `chain`, None means the one before."""
    min_gpu_utilization: Mapping[str, float] | None = None
    """It is ended if all its GPUs stay below `percent` for `window` seconds."""
    notify: Sequence[str] | None = None
    """The events that are sent to the webhook in its secret `SKYIAC_NOTIFY_URL`."""
    event_callback: str | None = None
    """A bash script that the head runs when the job's status changes."""
    terminal: bool = False
    """Whether it runs on a terminal, for a client that attaches to it."""
    restarts_always: bool = False
    """Whether it starts again whenever its first rank exits, with any code."""
    builtin: bool = False
    """Whether `run` is a command of the agent. It is for skyiac's own jobs."""


@dataclass(frozen=True)
class SweepMember:
    """A job's place in a sweep."""

    id: int
    """The sweep's id, which is that of its first job."""
    rank: int
    params: Mapping[str, str]


@dataclass(frozen=True)
class Usage:
    """What a job has used, over its ranks and attempts. What was not measured is None."""

    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    gpu_utilization: float | None = None
    """The mean, in percent."""
    peak_gpu_memory_bytes: int | None = None


@dataclass(frozen=True)
class Job:
    """A job, as it stood when the queue was asked."""

    id: int
    name: str | None
    user: str
    priority: float
    resources: str
    """A description for display, such as `2 x (H100:8, 4 CPUs)`."""
    num_nodes: int
    status: JobStatus
    details: str | None
    """The reason why it waits, or why it did not succeed."""
    attempts: int
    exit_code: int | None
    """Its exit code, which is 128 plus the signal's number if a signal ended it."""
    submitted_at: datetime
    started_at: datetime | None
    """When its latest attempt started."""
    ended_at: datetime | None
    entrypoint: str | None = None
    """The command line that submitted it. This and `yaml` are returned only on request."""
    yaml: str | None = None
    code: str | None = None
    """The digest of its workdir and local mounts, if it has any."""
    commit: str | None = None
    """The git commit that its workdir was at."""
    nodes: Sequence[int] = ()
    """The cluster's nodes that its latest attempt was given, in the order of its own ranks."""
    after: Sequence[int] = ()
    """The jobs that it depends on."""
    ended_by: str | None = None
    """The user who cancelled it."""
    sweep: SweepMember | None = None
    usage: Usage = Usage()
    retry_of: int | None = None
    retried_by: int | None = None
    terminal: bool = False

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Job":
        """The job in a row of the agent's list. An earlier release's agent has fewer keys."""
        usage = row.get("usage") or {}
        return cls(
            **{name: row[name] for name in _AS_THEY_ARE if name in row},
            **_times(row),
            status=JobStatus(row["status"]),
            nodes=tuple(row.get("nodes") or ()),
            after=tuple(ids_in(row.get("after", ()))),
            sweep=SweepMember(**row["sweep"]) if row.get("sweep") else None,
            usage=Usage(*map(usage.get, USAGE_FIELDS)),
        )

    def to_json(self) -> dict[str, Any]:
        """The job as `queue --format json` prints it."""
        times = {name: moment.isoformat(timespec="microseconds") for name in _TIMES if (moment := getattr(self, name))}
        return {
            **vars(self),
            **times,
            "nodes": list(self.nodes),
            "after": list(self.after),
            "sweep": self.sweep and dict(vars(self.sweep)),
            "usage": dict(vars(self.usage)),
        }


@dataclass(frozen=True)
class Sweep:
    """The jobs of one grid, with their retries."""

    id: int
    name: str | None
    user: str
    resources: str
    variables: Sequence[str]
    max_parallel: int | None
    jobs: Sequence[int]
    counts: Mapping[JobStatus, int]
    """How many jobs have each status. A job that was retried counts as its latest retry."""
    submitted_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Sweep":
        return cls(
            **{name: row[name] for name in ("id", "name", "user", "resources", "max_parallel")},
            **_times(row),
            variables=tuple(row["grid"]),
            jobs=tuple(ids_in(row["ids"])),
            counts={JobStatus(status): count for status, count in row["counts"].items()},
        )


_TIMES = ("submitted_at", "started_at", "ended_at")
_AS_THEY_ARE = Job.__dataclass_fields__.keys() - {*_TIMES, "status", "nodes", "after", "sweep", "usage"}


def _times(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: row[name] and datetime.fromtimestamp(row[name], timezone.utc) for name in _TIMES}
