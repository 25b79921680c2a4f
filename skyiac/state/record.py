"""What skyiac notes in each stack that it drives. It is plain JSON, so that `status` needs no models to read it."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from skyiac.state.plan_summary import PlanSummary
from skyiac.state.queued_launch import QueuedLaunch
from skyiac.state.resize import ResizeRecord
from skyiac.state.service_record import ServiceRecord
from skyiac.state.up_flags import UpFlags

if TYPE_CHECKING:
    from skyiac.compiler.plan import Plan

FORMAT = 1


@dataclass(frozen=True)
class Owner:
    kind: Literal["project", "directory", "user"]
    key: str
    """A project's name. For the others a digest, since no path or user name may be an input of a resource."""


@dataclass(frozen=True)
class Record:
    """Stored in stack state and saved plans: a field may be added, with a default, but never removed."""

    run: str
    """Random for each change. The stack's output `applied` repeats it once the change is complete."""
    label: str
    """Random for each stack, and so unique to its backend too. It marks the stack's resources."""
    owner: Owner
    file: str
    """As it was given."""
    folder: str
    """The file's folder, from the project's root."""
    flags: list[str]
    """Read them as `up_flags`."""
    plan: dict[str, Any]
    """Read it as `summary`, or as `StackState.plan`."""
    format: int = FORMAT
    workspace: str | None = None
    since: str | None = None
    """When the plan came true, in RFC 3339, if that was before it is recorded: an idle cluster stops by itself."""
    autostopped_at: float | None = None
    """When the cluster stopped itself, if no earlier record says that it did. The meter counts it as stopped since."""
    voids: str | None = None
    """The `run` before this one, if that made nothing which bills."""
    rest: Literal["stop", "down"] | None = None
    """What autostop has done. After `down` the stack holds only this record, so that the task is not run again."""
    outcome: str | None = None
    """The status with which the task's own job was seen to end."""
    fallbacks: list[dict[str, Any]] = field(default_factory=list)
    """Plans for the other places to which the controller may move the cluster, or each stage of it, in order."""
    attempts: int = 0
    """Which of the controller's attempts in a row this change is, if it is one."""
    tried_at: float = 0.0
    reruns: int = 0
    """Goes up whenever an unchanged job is to count as a new one."""
    has_other_jobs: bool = False
    """Whether jobs were unfinished when last seen, after `outcome`. For a spot cluster, if its mark is unreadable."""
    queue_lost_at: float | None = None
    """When the queue was found lost, after `outcome`, with no report that it was idle.

    Autostop counts idle time from then.
    """
    last_up: str | None = None
    """The `run` of the last `up`, which `file` and `flags` describe. `start`, `autostop` and the like leave it."""
    remotes: list[str] = field(default_factory=list)
    """Digests of the remotes of the file's git repository, by which another machine recognises a clone of it."""
    wakes: int = 0
    """How often its head has been started only to save its jobs."""
    failed_saves: int = 0
    """How many spaced tries to save it for its removal have failed, where it cannot be switched off meanwhile."""
    save_failed_at: float = 0.0
    limits: dict[str, float] = field(default_factory=dict)
    """`policy.total` and `policy.per_user` at the last `up`, which bind whoever launches it later."""
    resize: ResizeRecord | None = None
    queued: dict[str, Any] | None = None
    """Read it as `StackState.queued`."""
    service: dict[str, Any] | None = None
    """Read it as `service_record`."""
    user: str | None = None
    """Who is charged for a replica, whoever's controller makes it."""
    group_label: str | None = None
    """Random for each job group. Firewalls know its members by it."""
    environment: str | None = None
    """None is the default one."""
    creator: str | None = None
    """A digest of who made the stack by hand, or `ownership.TEAM`. Read it as `ownership.creator_of`."""
    requires_saved_plan: bool = False
    """`policy.require_saved_plan`, which thus binds those who lack the config too. Only a saved plan lifts it."""

    @cached_property
    def summary(self) -> PlanSummary:
        return PlanSummary.from_json(self.plan)

    @cached_property
    def up_flags(self) -> UpFlags:
        return UpFlags.from_words(self.flags)

    @cached_property
    def service_record(self) -> ServiceRecord | None:
        return ServiceRecord.from_json(self.service) if self.service else None

    @property
    def required_service(self) -> ServiceRecord:
        assert self.service_record
        return self.service_record

    def with_service(self, service: ServiceRecord) -> "Record":
        return replace(self, service=service.to_json())

    def with_queued(self, launch: QueuedLaunch) -> "Record":
        return replace(self, queued=launch.to_json())

    def fallback_plans(self) -> list["Plan"]:
        from skyiac.compiler.plan import Plan  # Loads pydantic.

        return [Plan.model_validate(each) for each in self.fallbacks]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        """The same for equal records, as the engine's plan demands: `0.0` is written as `0`."""
        return json.dumps(json.loads(json.dumps(self.to_json()), parse_float=_plain_number), sort_keys=True)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Record":
        known = {name: value for name, value in data.items() if name in cls.__dataclass_fields__}
        known["owner"] = Owner(**data["owner"])
        known["resize"] = data.get("resize") and ResizeRecord.from_json(data["resize"])
        return cls(**known)


def _plain_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
