"""A job as it is submitted to a cluster's queue, and as the queue reports it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from skyiac.runtime.status import JobStatus

__all__ = ["Job", "JobSpec", "JobStatus"]


@dataclass(frozen=True)
class JobSpec:
    """A job to submit. Resources are per node, and times are in seconds."""

    run: str | Sequence[str] = ""
    """A bash script, or an argv that is kept exactly."""
    name: str | None = None
    setup: str | None = None
    """A bash script that runs first on each node of the cluster, unless it was the last setup to run there with these
    variables and files.
    """
    envs: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables like `envs`, but stored encrypted, and only until the job ends."""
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
