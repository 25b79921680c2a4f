"""What the compiler makes: everything that will be created, in values that are the same on every machine.

Plans are stored, in stack state and saved plans: a field may be added, with a default, but never removed.
"""

import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

HOURS_PER_MONTH = 730


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def canonical(self) -> str:
        """The same text for equal values."""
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
    """On each node."""
    num_nodes: int = 1
    use_spot: bool = False
    details: dict[str, Any] = Field(default_factory=dict)
    """What else the target chose, and must choose again for the cluster to stay where it is."""


class Cost(Frozen):
    """US dollars. None is unknown, and 0 is free."""

    hourly: float | None = None
    while_stopped: float | None = None
    """For an hour: what the disks of a cluster cost on their own."""
    while_running: float | None = None
    """Set while it is stopped, since `hourly` is always what bills now."""

    @property
    def monthly(self) -> float | None:
        return None if self.hourly is None else round(self.hourly * HOURS_PER_MONTH, 2)


class Offer(Frozen):
    placement: Placement
    cost: Cost
    """Of the whole cluster."""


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
    """For `rclone mount`."""
    identity: Literal["task", "user", "node"]
    """Whose credentials the nodes use."""
    may_create: bool = False
    persistent: bool = True
    uploads: tuple[Upload, ...] = ()
    """Their destinations start from the bucket's root."""


class Sources(Frozen):
    """What each node fetches or mounts for itself. A URL may hold `${NAME}` for one of `secrets`."""

    git: GitPlan | None = None
    downloads: tuple[DownloadPlan, ...] = ()
    buckets: tuple[BucketPlan, ...] = ()
    envs: dict[str, str] = Field(default_factory=dict)
    """Those of the task that a source may need, as for `secrets`."""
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
    """Names only."""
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


class Mount(Frozen):
    """A named volume on the cluster's nodes."""

    path: str
    volume: str
    sub_path: str | None = None


class AutostopPlan(Frozen):
    idle_minutes: int
    down: bool = False
    wait_for: Literal["jobs_and_ssh", "jobs", "none"] = "jobs_and_ssh"


class IdleScripts(Frozen):
    """The target's part of autostop, for `sh -e`. Each must end within minutes, and is run again if it fails.

    They get SKYIAC_MARK, SKYIAC_RANK, SKYIAC_AGENT_DIR and SKYIAC_PYTHON.
    """

    mark: str | None = None
    """On the head, whenever the cluster turns busy or idle: stores the mark where it can be read with the head off."""
    halt: str = ""
    """On each node, the head last: ends what bills, and deletes nothing. Then the node's processes are ended."""
    is_mark_lasting: bool = False
    """Whether the mark outlives even the deletion of the head."""
    wakes_at_boot: bool = True
    """Not on a host that others use too, whose reboot says nothing about this node."""
    halts_without_head: bool = False
    """Whether a worker whose head is gone halts by itself. The target must then tell that from a user's stop."""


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
    """Several run as a chain."""
    on_change: Literal["queue", "replace"] = "queue"
    stopped: bool = False
    """Set by `skyiac stop`, and by no file."""
    autostop: AutostopPlan | None = None
    autostop_from_file: bool = False
    """If not, a flag or `skyiac autostop` set it, and it stays for as long as the file does not mention autostop."""
    idle_scripts: IdleScripts | None = None
    recovery: Literal["EAGER_NEXT_REGION", "FAILOVER", "NONE"] = "EAGER_NEXT_REGION"
    """How soon `watch` looks elsewhere for a preempted node, or that it leaves one be."""
    stages: tuple["Plan", ...] = ()
    """Of a pipeline whose tasks get a cluster each, in turn. The rest of this plan is that of one of them."""
    stage: int = 0
    """Its place among them."""

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(sorted({name for user in (*self.jobs, self.sources) if user for name in user.secrets}))

    @property
    def all_secrets(self) -> tuple[str, ...]:
        return tuple(sorted({name for plan in (self, *self.stages) for name in plan.secrets}))

    def among(self, stages: Sequence["Plan"]) -> "Plan":
        """The plan of a pipeline, at this stage of it."""
        return self.model_copy(update={"stages": tuple(self if each.stage == self.stage else each for each in stages)})

    def switched(self, *, stopped: bool) -> "Plan":
        running, idle = self.cost.while_running if self.stopped else self.cost.hourly, self.cost.while_stopped
        idle = 0 if running == 0 else idle
        cost = Cost(hourly=idle if stopped else running, while_stopped=idle, while_running=running if stopped else None)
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
