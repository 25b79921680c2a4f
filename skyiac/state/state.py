"""One stack's state, as Pulumi stores it."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from skyiac.compiler.environments import DEFAULT
from skyiac.engine.deployment import Deployment, Operation, Resource
from skyiac.engine.secrets import Encryption, blanked
from skyiac.engine.urns import ROOT, is_builtin
from skyiac.errors import SkyiacError, refuse_if_newer
from skyiac.state.backend import Kind, StackId
from skyiac.state.plan_summary import PlanSummary
from skyiac.state.queued_launch import QueuedLaunch
from skyiac.state.record import FORMAT, Record
from skyiac.tokens import AGENT, JOB, RECORD

if TYPE_CHECKING:
    from skyiac.compiler.plan import Plan, VolumePlan

Json = dict[str, Any]

_PLAN_VERSION = 1
_OUTPUTS_FORMAT = 1


def is_bookkeeping(type_token: str) -> bool:
    """Whether a resource stands for nothing that a user asked for."""
    return type_token == RECORD or is_builtin(type_token)


def is_skyiac_type(type_token: str) -> bool:
    """Whether a resource is one of skyiac's own plugin or components."""
    return type_token.startswith("skyiac:")


class ProgramStack(NamedTuple):
    """A stack of a user's own Pulumi program."""

    organization: str
    project: str
    name: str

    @property
    def reference(self) -> str:
        """What `pulumi --stack` takes."""
        return "/".join(self)

    def __str__(self) -> str:
        return f"the Pulumi stack {self.project}/{self.name}"

    def refusal(self, component: StackId) -> SkyiacError:
        hint = f"edit that program and run `pulumi up --stack {self.name}`; anything new needs another name"
        return SkyiacError("in-pulumi-program", f"{component} belongs to {self}, which skyiac does not change", hint)


@dataclass(frozen=True)
class StackState:
    id: StackId
    deployment: Deployment | None = field(default=None, repr=False)
    """None if there is no such stack."""
    program: ProgramStack | None = None
    """Set if it is only one component of that stack."""

    @property
    def exists(self) -> bool:
        return self.deployment is not None

    @property
    def resources(self) -> tuple[Resource, ...]:
        return self.deployment.resources if self.deployment else ()

    @property
    def pending(self) -> tuple[Operation, ...]:
        return self.deployment.pending if self.deployment else ()

    @property
    def encryption(self) -> Encryption:
        return self.deployment.encryption if self.deployment else {}

    def inputs_of(self, type_token: str) -> Json:
        return found.inputs if self.deployment and (found := self.deployment.find(type_token)) else {}

    def outputs_of(self, type_token: str) -> Json:
        return found.outputs if self.deployment and (found := self.deployment.find(type_token)) else {}

    @cached_property
    def record(self) -> Record | None:
        """Whatever acts on a stack reads this first, so it is here that one of a newer skyiac's is refused."""
        if not (text := self.inputs_of(RECORD).get("record")):
            return None
        stored, what = json.loads(text), f"the state of {self.id}"
        refuse_if_newer(stored["format"], FORMAT, what)
        refuse_if_newer(stored["plan"].get("version"), _PLAN_VERSION, what)
        for resource in (each for each in self.resources if is_skyiac_type(each.type)):
            refuse_if_newer(resource.outputs.get("format"), _OUTPUTS_FORMAT, what)
        return Record.from_json(stored)

    @property
    def required_record(self) -> Record:
        if self.record is None:
            hint = f"run its `skyiac up` again, or `skyiac down {self.id.name}`"
            raise SkyiacError("cluster-not-ready", f"{self.id} was never finished", hint)
        return self.record

    @cached_property
    def queued(self) -> QueuedLaunch | None:
        """The launch that waits in the launch queue, until an attempt has got as far as the task's job."""
        if self.record is None or self.record.queued is None:
            return None
        launch = QueuedLaunch.from_json(self.record.queued)
        has_job = self.is_applied or (bool(self.own_jobs) and not launch.is_restart)
        return launch if launch.attempt is None or (launch.attempt == self.record.run and not has_job) else None

    @property
    def summary(self) -> PlanSummary:
        """What a quick command may read of `plan`. The stack must have a record."""
        return self.required_record.summary

    @cached_property
    def plan(self) -> "Plan | VolumePlan | None":
        """The plan that was last applied, or is being applied."""
        from skyiac.compiler.plan import parse_plan  # Loads pydantic.

        return parse_plan(self.record.plan) if self.record else None

    @property
    def cluster_plan(self) -> "Plan":
        from skyiac.compiler.plan import Plan

        return self.plan if isinstance(self.plan, Plan) else Plan.model_validate(self.required_record.plan)

    @property
    def volume_plan(self) -> "VolumePlan":
        from skyiac.compiler.plan import VolumePlan

        return self.plan if isinstance(self.plan, VolumePlan) else VolumePlan.model_validate(self.required_record.plan)

    @property
    def cloud(self) -> str | None:
        return self.record.summary.cloud if self.record else None

    @property
    def is_cluster(self) -> bool:
        return self.id.kind is Kind.CLUSTER

    @property
    def parent(self) -> str | None:
        """The name of the service or job group that owns the cluster."""
        return self.record.summary.parent if self.record else None

    @property
    def is_front(self) -> bool:
        return self.record is not None and self.record.summary.service is not None

    @property
    def is_replica(self) -> bool:
        return self.record is not None and self.record.summary.replica is not None

    @property
    def is_stopped(self) -> bool:
        """Whether its plan has the nodes off. `phase_of` says whether that plan is fully applied, and why."""
        return self.record is not None and self.record.summary.stopped

    @property
    def is_borrowed(self) -> bool:
        return self.record is not None and self.record.summary.borrowed

    @property
    def own_jobs(self) -> tuple[int, ...]:
        """The ids of the task's own jobs."""
        return tuple(map(int, self.outputs_of(JOB).get("ids", ())))

    @property
    def pool_nodes(self) -> tuple[int, ...]:
        """The nodes that a pool's agent was last given. The plan of an unfinished resize has others."""
        return tuple(map(int, (self.inputs_of(AGENT).get("pool") or {}).get("nodes", ())))

    @property
    def jobs_to_follow(self) -> tuple[int, ...]:
        """The task's own jobs, less those that had succeeded before its pipeline was resumed."""
        done = set(self.outputs_of(JOB).get("done_before", ()))
        return tuple(number for number in self.own_jobs if number not in done) or self.own_jobs

    @property
    def pending_types(self) -> set[str]:
        return {each.resource.type for each in self.pending}

    @property
    def reruns(self) -> int:
        return max(self.record.reruns if self.record else 0, int(self.inputs_of(JOB).get("reruns", 0)))

    @property
    def environment(self) -> str:
        return (self.record and self.record.environment) or DEFAULT

    @property
    def made_by(self) -> str | None:
        return self.outputs_of(RECORD).get("made_by")

    @property
    def is_applied(self) -> bool:
        """Whether the program of the record's change ran to its end."""
        return self.record is not None and self.outputs_of(ROOT).get("applied") == self.record.run

    @property
    def is_complete(self) -> bool:
        """Whether the last change ran to its end, and no other has begun."""
        return self.is_applied and not self.pending

    @property
    def has_resources(self) -> bool:
        """Whether it holds more than its record."""
        return not all(is_bookkeeping(each.type) for each in self.resources)

    @property
    def has_leftovers(self) -> bool:
        """Whether an autodown is still to be cleared up after."""
        return self.is_removed and (self.has_resources or bool(self.summary.volumes) or self.summary.hourly != 0)

    @property
    def is_removed(self) -> bool:
        return self.record is not None and self.record.rest == "down"

    @property
    def submitted(self) -> Json:
        """The job's inputs. A pipeline, a service and a queued launch have `secrets` and `yaml` in the record."""
        return self.inputs_of(JOB) | self.inputs_of(RECORD)

    @cached_property
    def fingerprint(self) -> str:
        """Differs after any change to the stack, but not after the same state is encrypted or written again."""
        content = [
            [each.urn, each.id, blanked(each.inputs or None), blanked(each.outputs or None)]
            for each in self.resources
            if not is_builtin(each.type)
        ]
        return hashlib.sha256(json.dumps(sorted(content, key=lambda row: row[0]), sort_keys=True).encode()).hexdigest()
