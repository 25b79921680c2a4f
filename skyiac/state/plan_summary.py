"""The parts of a stored plan that say how its stack stands.

The whole `Plan` is a pydantic model, whose import would double the time that `status` and `queue` take to start.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from skyiac.state.group_summary import GroupSummary
from skyiac.state.service_summary import ReplicaSummary, ServiceSummary

Recovery = Literal["EAGER_NEXT_REGION", "FAILOVER", "NONE"]


@dataclass(frozen=True)
class Autostop:
    idle_minutes: int
    down: bool = False
    wait_for: Literal["jobs_and_ssh", "jobs", "none"] = "jobs_and_ssh"

    @property
    def is_time_limit(self) -> bool:
        """Whether it fires even while jobs run."""
        return self.wait_for == "none"


@dataclass(frozen=True)
class Stage:
    """A cluster's place in the pipeline that owns it."""

    index: int
    count: int
    name: str | None = None
    later_volumes: frozenset[str] = frozenset()
    """The physical names of the volumes that later stages mount."""

    @property
    def is_last(self) -> bool:
        return self.index + 1 == self.count

    def __str__(self) -> str:
        return f"stage {self.index + 1} of {self.count}"


@dataclass(frozen=True)
class PoolSummary:
    """Each field means what it does in `skyiac.compiler.plan.PoolPlan`."""

    min_nodes: int
    max_nodes: int
    nodes: tuple[int, ...]
    upscale_delay: float = 0
    downscale_delay: float = 0
    shrinks_from_end: bool = False
    max_hourly: float | None = None

    @property
    def is_elastic(self) -> bool:
        return self.min_nodes < self.max_nodes

    def bounds(self) -> dict[str, Any]:
        return {"min_nodes": self.min_nodes, "max_nodes": self.max_nodes, "max_hourly_cost": self.max_hourly}

    @classmethod
    def from_json(cls, pool: Mapping[str, Any]) -> "PoolSummary":
        known = {name: value for name, value in pool.items() if name in cls.__dataclass_fields__}
        known.update(nodes=tuple(pool["nodes"]), max_hourly=pool["max_cost"]["hourly"])
        return cls(**known)


@dataclass(frozen=True)
class PlanSummary:
    """Each field means what it does in `skyiac.compiler.plan`. A volume has the defaults for a cluster's fields."""

    name: str
    physical_name: str
    cloud: str
    region: str | None = None
    zone: str | None = None
    hourly: float | None = None
    borrowed: bool = False
    instance_type: str | None = None
    accelerators: dict[str, float] | None = None
    num_nodes: int = 1
    use_spot: bool = False
    stopped: bool = False
    autostop: Autostop | None = None
    recovery: Recovery = "EAGER_NEXT_REGION"
    volumes: frozenset[str] = frozenset()
    """The physical names of the volumes that it mounts."""
    envs: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables of its jobs. Where they differ, the first job's hold."""
    stores_report: bool = False
    """Whether the head stores its status report where it can be read with the head off."""
    report_outlives_head: bool = False
    report_expires: bool = False
    workers_autostop_alone: bool = False
    """Whether a worker whose head is gone powers off by itself."""
    halting_deletes_nodes: bool = False
    autostop_needs_controller: bool = True
    stage: Stage | None = None
    pool: PoolSummary | None = None
    service: ServiceSummary | None = None
    replica: ReplicaSummary | None = None
    group: GroupSummary | None = None

    @property
    def infra(self) -> str:
        return "/".join(part for part in (self.cloud, self.region, self.zone) if part)

    @property
    def parent(self) -> str | None:
        """The name of the service or job group that owns the cluster."""
        return self.replica.service if self.replica else self.group.name if self.group else None

    @property
    def ends_with_job(self) -> bool:
        """Whether its parent keeps the cluster only until the task's job has ended."""
        return self.stage is not None or self.group is not None

    @property
    def may_go_off(self) -> bool:
        """Whether its head can go off with no command at work."""
        return self.autostop is not None or self.use_spot

    @property
    def volumes_in_use(self) -> frozenset[str]:
        """The volumes that it mounts now, or that a later stage or a replica will."""
        if self.service:
            return self.service.volumes
        return self.volumes | self.stage.later_volumes if self.stage else self.volumes

    @classmethod
    def from_json(cls, plan: Mapping[str, Any]) -> "PlanSummary":
        placement, scripts, autostop = plan["placement"], plan.get("idle_scripts") or {}, plan.get("autostop")
        return cls(
            name=plan["name"],
            physical_name=plan["physical_name"],
            cloud=placement["cloud"],
            region=placement["region"],
            zone=placement["zone"],
            hourly=plan["cost"]["hourly"],
            borrowed=plan.get("borrowed", False),
            instance_type=placement.get("instance_type"),
            accelerators=placement.get("accelerators"),
            num_nodes=placement.get("num_nodes", cls.num_nodes),
            use_spot=placement.get("use_spot", False),
            stopped=plan.get("stopped", False),
            autostop=Autostop(autostop["idle_minutes"], autostop["down"], autostop["wait_for"]) if autostop else None,
            recovery=plan.get("recovery", cls.recovery),
            volumes=_volumes_of(plan),
            envs={name: value for job in reversed(plan.get("jobs", ())) for name, value in job["envs"].items()},
            stores_report=bool(scripts.get("mark")),
            report_outlives_head=scripts.get("is_mark_lasting", False),
            report_expires=scripts.get("mark_expires", False),
            workers_autostop_alone=scripts.get("halts_without_head", False),
            halting_deletes_nodes=scripts.get("deletes_nodes", False),
            autostop_needs_controller=scripts.get("needs_controller", True),
            stage=_stage_of(plan) if plan.get("stages") else None,
            pool=PoolSummary.from_json(plan["pool"]) if plan.get("pool") else None,
            service=ServiceSummary.from_json(plan["service"]) if plan.get("service") else None,
            replica=ReplicaSummary.from_json(plan["replica"]) if plan.get("replica") else None,
            group=GroupSummary.from_json(plan["group"]) if plan.get("group") else None,
        )


def _stage_of(plan: Mapping[str, Any]) -> Stage:
    index, stages = plan["stage"], plan["stages"]
    return Stage(index, len(stages), plan["jobs"][0]["name"], _volumes_of(*stages[index + 1 :]))


def _volumes_of(*plans: Mapping[str, Any]) -> frozenset[str]:
    return frozenset(mount["volume"] for plan in plans for mount in plan.get("mounts", ()))
