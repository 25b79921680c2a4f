"""Finds out what has become of a cluster: from its agent, and where that is not enough, from its target."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from skyiac.client.agent import AgentInfo
from skyiac.client.jobs import JobStatus
from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import Plan
from skyiac.components.targets import Halt, resources_for
from skyiac.deploy.clusters.agents import Answer
from skyiac.deploy.clusters.autostopped import unless_stale
from skyiac.deploy.preview.drift import look
from skyiac.engine.urns import name_of
from skyiac.errors import SkyiacError
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import JOB

Fate = Literal["stopped", "preempted", "powered off", "lost"]
"""Only a worker that gave up waiting for its head counts as `powered off`."""


@dataclass(frozen=True)
class Sighting:
    fates: Mapping[str, Fate]
    """By name, of the nodes that do not run."""
    is_gone: bool
    """Whether every node is lost."""
    mark: StatusReport | None
    """The last one that the head left, unless the head still answers."""
    rest: StatusReport | None
    """The mark, if autostop has fired."""
    is_off: bool = False
    """Whether no node runs."""

    def describe_fates(self) -> str:
        return ", ".join(f"{node} was {fate}" for node, fate in self.fates.items())


def sight(store: Store, state: StackState, answer: Answer) -> Sighting:
    """Raises if the target cannot be asked, which must never be read as "gone"."""
    if isinstance(answer, AgentInfo) and answer.rest:
        return Sighting({}, False, answer.rest, answer.rest)
    plan = Plan.model_validate(state.plan)
    target, texts = resources_for(plan.placement.cloud), list[str | SkyiacError | None]()

    def read_mark() -> None:
        try:
            texts.append(target.read_mark(plan, [each.to_json() for each in state.resources]))
        except SkyiacError as error:
            texts.append(error)

    has_mark = plan.idle_scripts and plan.idle_scripts.mark and not isinstance(answer, AgentInfo)
    collected = look(store, state, read_mark if has_mark else lambda: None)
    if isinstance(text := texts[-1] if texts else None, SkyiacError):
        raise text
    steps = collected.refreshed.values()
    nodes = [step.urn for step in steps if target.is_node(step.type, step.old_inputs)]
    fates: dict[str, Fate] = {name_of(urn): "lost" for urn in nodes if collected.is_gone(urn)}
    found = ((step.name, target.halt_of(step.type, step.new_outputs or {})) for step in steps)
    halts = {name: _fate_of(name, halt, plan) for name, halt in found if halt}
    is_gone = bool(nodes) and len(fates) == len(nodes) and not halts
    mark = unless_stale(StatusReport.parse(text), state)
    unforced = sum(halt != "preempted" for halt in halts.values())
    if mark is None and plan.autostop and not plan.stages and unforced == max(len(nodes), 1):
        mark = StatusReport(
            "stop", time.time(), {}
        )  # All are off, and none by preemption. A guess never has them deleted.
    has_fired = mark and plan.autostop and mark.state in ("stop", "down") and (fates or halts)
    is_off = bool(fates or halts) and all(name_of(urn) in fates | halts for urn in nodes)
    fates = halts if halts and len(fates) == len(nodes) else fates | halts
    return Sighting(fates, is_gone, mark, mark if has_fired else None, is_off)


def is_removed(plan: Plan, mark: StatusReport) -> bool:
    """Jobs can write a mark, so one alone never has anything deleted."""
    return bool(plan.stages or (plan.autostop and plan.autostop.down and mark.state != "stop"))


def own_job_ids(state: StackState) -> list[int]:
    return [int(number) for number in state.outputs_of(JOB).get("ids", ())]


def outcome_of(state: StackState, statuses: Mapping[int, JobStatus]) -> str | None:
    """How the task's own jobs ended. None if it has none, or they are not all known to have."""
    own = [statuses.get(number) for number in own_job_ids(state)]
    if not own or not all(status and status.is_final for status in own):
        return None
    return str(next((status for status in own if status is not JobStatus.SUCCEEDED), JobStatus.SUCCEEDED))


def _fate_of(node: str, halt: Halt, plan: Plan) -> Fate:
    may_be_stranded = plan.idle_scripts and plan.idle_scripts.halts_without_head and not node.endswith("-head")
    return "stopped" if halt == "powered off" and not may_be_stranded else halt
