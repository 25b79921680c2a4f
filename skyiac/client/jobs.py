"""What is asked of a cluster's queue, and what it answers."""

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
    """A bash script that runs first, on each node of the cluster where it was not the last to run with these
    variables and files."""
    envs: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Like `envs`, but stored encrypted, and only until the job ends."""
    cpus: float | None = None
    """None reserves half a CPU, and 0 nothing."""
    memory_gib: float = 0
    accelerator: str | None = None
    """The kind of accelerator, such as `H100`, in any case. None takes any kind."""
    accelerator_count: float | None = None
    """Less than 1 shares a device. None is 1 if `accelerator` is named, and otherwise 0."""
    num_nodes: int = 1
    priority: float = 500
    """0 to 1000, in steps of a half; lower runs first."""
    preemptible: bool = False
    max_runtime: float | None = None
    grace: float | None = None
    """From SIGTERM to SIGKILL. None is 30."""
    max_restarts: int = 0
    """How often the job starts again after a failure."""
    recover_on_exit_codes: Sequence[int] = ()
    """Exit codes after which it always starts again."""
    user: str | None = None
    """Who submits it. None is this process's user."""
    entrypoint: str | None = None
    """The command line that submitted it, for display."""
    yaml: str | None = None
    """The task that it came from, for display."""
    version: str | None = None
    """Of its files. None is the one that this user, or an `up`, last sent."""
    setup_key: str | None = None
    """Stands for the files in telling whether `setup` is the last to have run."""


@dataclass(frozen=True)
class Job:
    """A job, as it stood when the queue was asked."""

    id: int
    name: str | None
    user: str
    priority: float
    resources: str
    """For people, such as `2 x (H100:8, 4 CPUs)`."""
    num_nodes: int
    status: JobStatus
    details: str | None
    """Why it waits, or why it ended badly."""
    attempts: int
    exit_code: int | None
    """128 plus the signal's number, if a signal ended it."""
    submitted_at: datetime
    started_at: datetime | None
    """When its latest attempt started."""
    ended_at: datetime | None
    entrypoint: str | None = None
    """Given only on request, as is `yaml`."""
    yaml: str | None = None
    code: str | None = None
    """The digest of its workdir and local mounts, if it has any."""
    commit: str | None = None
    """The git commit that its workdir was at."""
