"""A task as the back end reads it: checked, with flags and policy applied and every shorthand spelt out."""

from typing import Annotated, Literal

from pydantic import Field

from skyiac.compiler.model.base import BadValueError, Model, Parsed, key
from skyiac.compiler.model.mounts import Bucket, Download, FileCopy, GitWorkdir, HostPath, InlineVolume, NamedVolume
from skyiac.compiler.model.notify import NotifyMap
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.service import Pool, Service
from skyiac.compiler.model.values import Name, Seconds, Texts, TimeLimit, choice
from skyiac.compiler.source import Span
from skyiac.compiler.tree import Key

OnChange = Literal["queue", "replace"]
DEFAULT_PRIORITY = 500


def _parse_priority(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= 1000:
        raise BadValueError("must be a whole number from 0 to 1000", "lower runs first, and the default is 500")
    return value


class GpuUtilization(Model):
    """When a job's GPUs count as idle."""

    percent: float = key("The utilisation that at least one of its GPUs must reach.", 5, gt=0, le=100)
    window: TimeLimit = key("How long all of them may stay below that.", 1800)


class JobOptions(Model):
    """How the cluster's queue treats the job. Times are in seconds."""

    priority: Annotated[float, Parsed(_parse_priority, {"type": "integer", "minimum": 0, "maximum": 1000})] = key(
        "0 to 1000; lower runs first.", DEFAULT_PRIORITY
    )
    """It is a whole number, unless it comes from an odd `resources.priority`, whose scale has twice the steps."""
    preemptible: bool = key("The job may be stopped and requeued for a more urgent one.", False)
    max_runtime: TimeLimit | None = key("The job is ended after this long, which lets it backfill.")
    grace: Seconds = key("The time from SIGTERM to SIGKILL.", 30)
    on_change: Annotated[OnChange, choice(OnChange)] = key(
        "Whether an edit queues behind the running job, or cancels it.", "queue"
    )
    setup_inputs: tuple[str, ...] | None = key(
        "Paths or globs, from the workdir. `up` then runs `setup` again only when these files, the script or the "
        "variables change. By default it runs before every job that `up` submits."
    )
    min_gpu_utilization: GpuUtilization | None = key("End the job if it holds idle GPUs.")
    notify: NotifyMap | None = key("A webhook that the cluster's agent tells of the job.")
    watch_workdir: bool = key("Under `up DIR`, submit again when only the workdir's contents changed.", False)


class TaskBasics(Model):
    """The keys that mean the same in a file and in a `Task`."""

    name: Name | None = key("The task's name, and by default the cluster's.")
    num_nodes: int = key("The number of nodes, head included.", 1, ge=1, le=10_000)
    setup: str | None = key("A bash script that runs once on each node, before the job.")
    run: str | None = key("The job: a bash script that runs on each of its nodes.")
    job: JobOptions = key("How the cluster's queue treats the job.", JobOptions.model_construct())
    depends_on: Texts | None = key(
        "In a pipeline, the tasks that must succeed first. By default the one before; `[]` for none."
    )
    event_callback: str | None = key("A bash script that runs on the head at each change of the job's status.")
    service: Service | None = key("Makes the task a service: replicas of it behind a load balancer.")
    pool: Pool | None = key("Makes the cluster a pool of workers, whose number can follow its queue.")
    renamed_from: Name | None = key("An earlier name. The stack moves, and nothing changes in the cloud.")


class Task(TaskBasics):
    """A checked task. `span` takes paths of the file: `span("resources", "cpus")`, `span("secrets", "HF_TOKEN")`."""

    workdir: str | GitWorkdir | None = None
    """A local directory as it was written, or a repository."""
    envs: dict[str, str] = Field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    """Names only, sorted. The values travel apart from the task."""
    candidates: tuple[Resources, ...] = (Resources.model_construct(),)
    ordered: bool = False
    """Whether `candidates` is an order of preference; if not, the cheapest wins."""
    copies: tuple[FileCopy, ...] = ()
    downloads: tuple[Download, ...] = ()
    buckets: tuple[Bucket, ...] = ()
    volumes: tuple[NamedVolume | InlineVolume, ...] = ()
    host_paths: tuple[HostPath, ...] = ()
    has_peers: bool = False
    """Whether it is a member of a job group that is to reach the others by name."""
    shared_volumes: tuple[str, ...] = ()
    """The names of the volumes and disks that another task of its job group mounts too."""

    @property
    def file_mount_paths(self) -> list[str]:
        return [mount.path for group in (self.copies, self.downloads, self.buckets) for mount in group]

    def span(self, *path: Key) -> Span:
        if len(path) > 1 and path[0] == "resources":  # An alternative, or another spelling, may have set the key.
            for candidate in self.candidates:
                if candidate.node.get(path[1]):
                    return candidate.span(*path[1:])
        return super().span(*path)
