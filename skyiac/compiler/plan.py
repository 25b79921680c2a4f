"""The compiler's output: everything that will be created, in values that are the same on every machine.

Plans are stored, in stack state and saved plans: a field may be added, with a default, but never removed.
"""

import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from skyiac.compiler import service_secrets
from skyiac.compiler.webhooks import NOTIFY_URL

HOURS_PER_MONTH = 730


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def canonical(self) -> str:
        """Return JSON text that is the same for equal values."""
        return json.dumps(self.to_json(), sort_keys=True, separators=(",", ":"))


class Location(Frozen):
    cloud: str
    region: str | None = None
    """A region, or the name that a target has in its place, such as a context or a pool."""
    zone: str | None = None

    @property
    def infra(self) -> str:
        return "/".join(part for part in (self.cloud, self.region, self.zone) if part)


class Placement(Location):
    """Where a cluster goes, and on what."""

    instance_type: str | None = None
    accelerators: dict[str, int | float] | None = None
    """The accelerators of each node."""
    num_nodes: int = 1
    use_spot: bool = False
    details: dict[str, Any] = Field(default_factory=dict)
    """What else the target chose, and must choose again for the cluster to stay where it is."""


class Cost(Frozen):
    """A cost in US dollars. None is unknown, and 0 is free."""

    hourly: float | None = None
    while_stopped: float | None = None
    """The hourly cost of a cluster's disks alone."""
    while_running: float | None = None
    """The hourly cost when running. It is set only while the cluster is stopped, since `hourly` is what bills now."""
    of_nodes: float | None = None
    """The nodes' hourly cost, where `hourly` is unknown only because of something else, such as a load balancer."""
    is_estimate: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """Whether it is worked out from another region's price, or from an old one."""

    @property
    def comparable(self) -> float | None:
        """The hourly cost by which placements are ranked and approved."""
        return self.of_nodes if self.hourly is None else self.hourly

    @property
    def monthly(self) -> float | None:
        return None if self.hourly is None else round(self.hourly * HOURS_PER_MONTH, 2)


class Offer(Frozen):
    placement: Placement
    cost: Cost
    """The cost of the whole cluster."""


class Upload(Frozen):
    """A local file or directory that is copied to every node. Both paths are as the task wrote them."""

    source: str
    destination: str
    digest: str
    is_workdir: bool = False


class GitPlan(Frozen):
    url: str
    ref: str | None = None


class DownloadPlan(Frozen):
    path: str
    url: str


class BucketPlan(Frozen):
    path: str
    url: str
    store: str
    mode: Literal["COPY", "MOUNT", "MOUNT_CACHED"]
    flags: tuple[str, ...] = ()
    """The flags for `rclone mount`."""
    identity: Literal["task", "user", "node"]
    """Whose credentials the nodes use."""
    may_create: bool = False
    persistent: bool = True
    uploads: tuple[Upload, ...] = ()
    """The files to upload first. Their destinations start from the bucket's root."""

    @property
    def is_read_only(self) -> bool:
        """Whether rclone is told so. Stored plans say it only in `flags`."""
        return "--read-only=true" in self.flags


class Sources(Frozen):
    """What each node fetches or mounts for itself. A URL may hold `${NAME}` for one of `secrets`."""

    git: GitPlan | None = None
    downloads: tuple[DownloadPlan, ...] = ()
    buckets: tuple[BucketPlan, ...] = ()
    envs: dict[str, str] = Field(default_factory=dict)
    """The task's envs that a source may need. `secrets` names the secrets that one may need."""
    secrets: tuple[str, ...] = ()
    has_role: bool = False
    nodes_are_here: bool = False


class JobPlan(Frozen):
    """One task's entry in the queue. Resources are per node, and times in seconds."""

    name: str | None = None
    setup: str | None = None
    run: str = ""
    envs: dict[str, str] = Field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    """The names of its secrets, without values."""
    cpus: float | None = None
    memory_gib: float = 0
    accelerator: str | None = None
    accelerator_count: float | None = None
    num_nodes: int = 1
    priority: int | float = 500
    preemptible: bool = False
    max_runtime: float | None = None
    grace: float | None = None
    max_restarts: int = 0
    recover_on_exit_codes: tuple[int, ...] = ()
    setup_inputs: tuple[str, ...] | None = None
    depends_on: tuple[str, ...] | None = None
    min_gpu_utilization: dict[str, float] | None = None
    restarts_always: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """Whether it starts again whenever its first rank exits, with any code."""
    builtin: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """Whether `run` is a command of the agent, which runs on the node itself with no setup, container or buckets."""


class Notifications(Frozen):
    """Who hears of a job's changes. It is kept apart from the job, which an edit of this does not submit again."""

    notify: tuple[str, ...] | None = None
    """The events to send to the webhook, whose URL is a secret."""
    event_callback: str | None = None


class HookPlan(Frozen):
    run: str
    events: tuple[str, ...]
    timeout: int


class Mount(Frozen):
    """A named volume on the cluster's nodes."""

    path: str
    volume: str
    sub_path: str | None = None


class AutostopPlan(Frozen):
    idle_minutes: int
    down: bool = False
    wait_for: Literal["jobs_and_ssh", "jobs", "none"] = "jobs_and_ssh"
    needs_job: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """Whether idle time counts only once the cluster has had a job."""


class IdleScripts(Frozen):
    """The target's autostop scripts, for `sh -e`. Each must end within minutes, and is run again if it fails.

    They get SKYIAC_MARK, SKYIAC_RANK, SKYIAC_AGENT_DIR and SKYIAC_PYTHON.
    """

    mark: str | None = None
    """Stores the status report where it can be read with the head off.

    It runs on the head whenever the cluster turns busy or idle.
    """
    halt: str = ""
    """Runs on each node, the head last, to stop what bills. The node's processes are then ended."""
    is_mark_lasting: bool = False
    """Whether the status report outlives even the deletion of the head."""
    mark_expires: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """Whether the cloud may drop the status report of a head that is off. The head's disk still has it."""
    wakes_at_boot: bool = True
    """Whether a boot ends an autostop. Not on a shared host, whose reboot says nothing about this node."""
    halts_without_head: bool = False
    """Whether a worker halts by itself when its head is gone."""
    halts_when_stalled: bool = False
    """Whether the cluster halts when its jobs wait for a worker that nobody brings back."""
    wipes_disks: bool = False
    """Whether the nodes' files end with a halt, which takes an autodown. A stall then runs the `down` hooks too."""
    deletes_nodes: bool = False
    """Whether a halt deletes the node, since nothing less ends its bill. The head's `halt` then gets SKYIAC_QUEUE."""
    needs_controller: bool = Field(True, exclude_if=lambda is_set: is_set)
    """Whether a controller is started, to record the halt and to remove what it leaves."""
    await_preemption: str | None = None
    """Runs on each node, for as long as it takes: it succeeds when the cloud gives notice of a preemption."""


class PoolPlan(Frozen):
    """The sizes that a cluster may take, head included. Its plan's `infrastructure` is that of the largest."""

    min_nodes: int
    max_nodes: int
    nodes: tuple[int, ...]
    """The numbers of the nodes that it has, in order. The head's is 0, and each is below `max_nodes`."""
    upscale_delay: float
    downscale_delay: float
    max_cost: Cost
    """The cost at its largest."""
    shared_hourly: float = 0
    """The part of the cost that is the same at any size."""
    shrinks_from_end: bool = False
    """Whether a node can be removed only with all that come after it."""

    @property
    def size_range(self) -> str:
        return f"{self.min_nodes} to {self.max_nodes}" if self.min_nodes < self.max_nodes else str(self.max_nodes)

    def cost_of(self, count: int) -> Cost:
        def share(whole: float | None) -> float | None:
            return whole and round(self.shared_hourly + (whole - self.shared_hourly) * count / self.max_nodes, 6)

        rates = {name: share(whole) for name, whole in self.max_cost if name != "is_estimate"}
        return self.max_cost.model_copy(update=rates)


class ProbePlan(Frozen):
    """The request that tells whether a replica is ready. Its texts may hold `${NAME}` for a secret of the service."""

    path: str = "/"
    body: str | None = None
    """JSON text, which makes it a POST."""
    headers: dict[str, str] = Field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    """The secrets that its texts name. Any other `${NAME}` is plain text."""
    timeout: float = 15
    interval: float = 10
    initial_delay: float = 1200
    """How long a replica may take to pass for the first time."""
    failure_timeout: float = 180
    """How long one that has passed may keep failing."""


class ScalingPlan(Frozen):
    """How many replicas a service has, and how many of them are on demand."""

    min_replicas: int = 1
    max_replicas: int = 1
    target_qps: float | dict[str, float] | None = None
    """Requests a second for each replica, or those for each replica by its accelerator, as `NAME:COUNT`."""
    target_in_flight: float | None = None
    overprovision: int = 0
    upscale_delay: float = 300
    downscale_delay: float = 1200
    base_on_demand: int = 0
    dynamic_on_demand: bool = False
    spreads_spot: bool = False

    @property
    def fewest(self) -> int:
        return self.min_replicas + self.overprovision

    @property
    def most(self) -> int:
        return self.max_replicas + self.overprovision

    @property
    def is_fixed(self) -> bool:
        return self.min_replicas == self.max_replicas

    @property
    def has_on_demand(self) -> bool:
        return bool(self.base_on_demand or self.dynamic_on_demand)


class ServicePlan(Frozen):
    """Makes a cluster the front of a service. Each replica is a cluster of its own, made from one of `templates`."""

    port: int
    """The front's."""
    probe: ProbePlan = ProbePlan()
    scaling: ScalingPlan = ScalingPlan()
    balancing: Literal["least_load", "round_robin", "instance_aware_least_load"] = "least_load"
    update: Literal["rolling", "blue_green"] = "rolling"
    has_token: bool = True
    has_tls: bool = False
    stream_timeout: float = 120
    queue_timeout: float = 600
    """How long a request waits for a replica."""
    templates: tuple["Plan", ...]
    """A replica at each placement that was approved, the preferred first. On-demand fallbacks follow the spot ones."""
    max_at_once: int | None = None
    """The most replicas that can exist together, if their hosts or a fixed port limit that."""
    min_cost: Cost
    """The cost of the front and the replicas together, at the fewest replicas."""
    max_cost: Cost
    choices: dict[str, str] = Field(default_factory=dict)
    """The keys that shaped it, as text. An edit of one that does not start with `service.` needs new replicas."""

    @property
    def clouds(self) -> set[str]:
        return {each.placement.cloud for each in self.templates}

    @property
    def secrets(self) -> set[str]:
        """The task's secrets that the probe and the replicas need."""
        names = {*self.probe.secrets, *(name for each in self.templates for name in each.secrets)}
        return names - set(service_secrets.ALL)


class ReplicaPlan(Frozen):
    """Makes a cluster a replica of a service. In a template, `id` and `version` are 0."""

    service: str
    owner: str
    """The physical name of the service's front."""
    id: int = 0
    version: int = 0
    port: int
    """The one of the plan's `ports` to which the front connects."""
    has_gateway: bool = True
    """Whether that port is a gateway that admits only the front, and not the server itself."""
    takes_free_port: bool = False
    """Whether the server shares this machine with other replicas, and listens on the port that it is told."""


class GroupPlan(Frozen):
    """Makes a cluster a member of a job group. The group has no stack: each task's is named `NAME.TASK`."""

    name: str
    task: str
    tasks: tuple[str, ...]
    """All of the group's tasks, in the file's order."""
    primaries: tuple[str, ...]
    termination_delay: float = 0
    """How long this task goes on after the primaries have ended, if it is not one of them."""
    is_connected: bool = False
    """Whether it reaches the other tasks by name. Its firewall must then admit them."""
    shares_host: bool = False
    """Whether its nodes are shares of other people's machines, whose `/etc/hosts` it must leave alone."""


class PolicyEdit(Frozen):
    """A value that policy code changed."""

    policy: str
    path: str
    before: Any = None
    after: Any = None


class StackPlan(Frozen):
    version: Literal[1] = 1
    name: str
    physical_name: str
    """What resources are named after. It is the name that the stack first had, so that a rename changes nothing."""
    cost: Cost
    infrastructure: dict[str, Any]
    """The target's own section, which only its component reads."""
    choices: dict[str, str] = Field(default_factory=dict)
    """The keys that shaped `infrastructure`, as text, so that a preview can say which of them causes a change."""
    policy_changes: tuple[PolicyEdit, ...] = ()


class Plan(StackPlan):
    """A cluster and its work."""

    kind: Literal["cluster"] = "cluster"
    placement: Placement
    runners_up: tuple[Offer, ...] = ()
    """The next best placements, in order."""
    ports: tuple[int, ...] = ()
    mounts: tuple[Mount, ...] = ()
    uploads: tuple[Upload, ...] = ()
    sources: Sources | None = None
    jobs: tuple[JobPlan, ...] = ()
    """The jobs. Several run as a chain."""
    notifications: tuple[Notifications, ...] = ()
    """One for each job, or none at all."""
    hooks: tuple[HookPlan, ...] = ()
    on_change: Literal["queue", "replace"] = "queue"
    stopped: bool = False
    """Set by `skyiac stop`, and by no file."""
    autostop: AutostopPlan | None = None
    autostop_from_file: bool = False
    """Whether the file set the autostop.

    One from a flag or `skyiac autostop` stays until the file mentions autostop.
    """
    idle_scripts: IdleScripts | None = None
    recovery: Literal["EAGER_NEXT_REGION", "FAILOVER", "NONE"] = "EAGER_NEXT_REGION"
    """How soon the controller looks elsewhere for a preempted node. With NONE it does not replace one."""
    stages: tuple["Plan", ...] = ()
    """The stages of a pipeline whose tasks each get a cluster in turn. The other fields describe the current stage."""
    stage: int = 0
    """The index of the current stage."""
    pool: PoolPlan | None = Field(None, exclude_if=lambda pool: pool is None)
    """Set if its workers are disposable. `placement` and `cost` are those of the size that it has."""
    service: ServicePlan | None = Field(None, exclude_if=lambda service: service is None)
    replica: ReplicaPlan | None = Field(None, exclude_if=lambda replica: replica is None)
    group: GroupPlan | None = Field(None, exclude_if=lambda group: group is None)

    @property
    def has_job(self) -> bool:
        """Whether its stack has a `Job` resource, which also sends its files."""
        return bool(self.jobs or self.uploads or self.sources)

    @property
    def node_numbers(self) -> Sequence[int]:
        """What each node is named after, by rank."""
        return self.pool.nodes if self.pool else range(self.placement.num_nodes)

    @property
    def secrets(self) -> tuple[str, ...]:
        names = {name for user in (*self.jobs, self.sources) if user for name in user.secrets}
        return tuple(sorted(names | {NOTIFY_URL for each in self.notifications if each.notify}))

    @property
    def all_secrets(self) -> tuple[str, ...]:
        names = {name for plan in (self, *self.stages) for name in plan.secrets}
        return tuple(sorted(names | self.service.secrets if self.service else names))

    def among(self, stages: Sequence["Plan"]) -> "Plan":
        """Return this stage's plan as that of the whole pipeline, with `stages` filled in."""
        return self.model_copy(update={"stages": tuple(self if each.stage == self.stage else each for each in stages)})

    def resized(self, nodes: Sequence[int]) -> "Plan":
        """Return the plan of a running pool with these nodes."""
        assert self.pool
        placement = self.placement.model_copy(update={"num_nodes": len(nodes)})
        pool = self.pool.model_copy(update={"nodes": tuple(nodes)})
        return self.model_copy(update={"placement": placement, "cost": pool.cost_of(len(nodes)), "pool": pool})

    def at_smallest(self) -> "Plan":
        """Return the plan at the size with which a new cluster starts."""
        return self.resized(range(self.pool.min_nodes)) if self.pool else self

    def at_largest(self) -> "Plan":
        """Return the plan at the size to which policy is held."""
        if self.service:
            return self.model_copy(update={"cost": self.service.max_cost})
        return self.resized(range(self.pool.max_nodes)) if self.pool else self

    def switched(self, *, stopped: bool) -> "Plan":
        running, idle = self.cost.while_running if self.stopped else self.cost.hourly, self.cost.while_stopped
        idle = 0 if running == 0 else idle
        rates = {"hourly": idle if stopped else running, "while_stopped": idle}
        cost = self.cost.model_copy(update=rates | {"while_running": running if stopped else None})
        return self.model_copy(update={"stopped": stopped, "cost": cost})


class VolumePlan(StackPlan):
    """Storage that outlives clusters."""

    kind: Literal["volume"] = "volume"
    type: str
    placement: Location
    size_gib: int | None = None
    borrowed: bool = False
    """skyiac did not create it, and never changes or deletes it."""


def parse_plan(data: dict[str, Any]) -> Plan | VolumePlan:
    return VolumePlan.model_validate(data) if data["kind"] == "volume" else Plan.model_validate(data)
