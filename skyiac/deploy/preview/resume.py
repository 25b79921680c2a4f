"""How `up` treats stopped and removed clusters, and pipelines in progress."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.stages import is_same_task
from skyiac.compiler.wording import summarise
from skyiac.deploy.changes import StackPreview
from skyiac.deploy.clusters.agents import ask_agents, may_have_autostopped
from skyiac.deploy.clusters.observe import observe_after
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.sources import after_removal
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Cause, Remove, Stop
from skyiac.lifecycle.decide import decide
from skyiac.lifecycle.phase import Inactive, Incomplete, Pending, Removed, Removing, Stopped, phase_of
from skyiac.lifecycle.pipeline import has_finished, stage_due
from skyiac.state.backend import StackId
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT, JOB


@dataclass(frozen=True)
class InactiveCluster:
    """A cluster that is stopped or removed, whether or not its state says so yet."""

    state: StackState
    phase: Inactive
    autostopped_at: float | None = None
    """When it autostopped, if its state does not record that yet."""

    @property
    def is_removed(self) -> bool:
        return isinstance(self.phase, Removing | Removed)

    def resumed(self, desired: DesiredStack) -> DesiredStack:
        """Returns the stack that resumes it. An autodown's leftovers are reused, but the job runs again."""
        has_leftovers = self.is_removed and bool(self.state.inputs_of(JOB))
        record = replace(desired.record, autostopped_at=self.autostopped_at)
        return replace(desired, record=record, reruns=desired.reruns + has_leftovers, resumes=self.phase)

    def is_left_alone(self, plan: Plan | VolumePlan, *, in_directory: bool) -> bool:
        if isinstance(phase_of(self.state), Incomplete | Pending) or plan.name != self.state.id.name:
            return False
        is_unchanged = isinstance(plan, Plan) and is_same_task(plan, self.state.cluster_plan)
        return is_unchanged and (in_directory or has_finished(self.state.summary, self.phase))

    def empty_preview(self, file: str) -> StackPreview:
        plan = self.state.cluster_plan
        past = "it has finished" if self.is_removed else "it is stopped"
        past += f" (its job {self.phase.outcome})" if self.phase.outcome else ""
        hint = "--rerun runs it again" if self.state.summary.ends_with_job else f"`skyiac up {file}` brings it back"
        note = f"{past}, and is left alone until its file changes; {hint}"
        hourly = plan.cost.hourly
        return StackPreview(plan.name, plan.kind, file, summarise(plan), (), hourly, hourly, (note,))


def find_inactive(store: Store, states: Mapping[StackId, StackState]) -> dict[StackId, InactiveCluster]:
    answers = ask_agents(store, [state for state in states.values() if may_have_autostopped(state)])

    def check(state: StackState) -> InactiveCluster | None:
        if isinstance(phase := phase_of(state), Inactive):
            return InactiveCluster(state, phase)
        if state.queued and not state.outputs_of(AGENT):
            return None
        if state.queued and state.is_removed:
            return InactiveCluster(state, Removing())
        if state.is_stopped:  # By a `stop` that did not finish, or while it is queued.
            return InactiveCluster(state, Stopped("user"))
        if not may_have_autostopped(state) or state.id.name not in answers:
            return None
        observation = observe_after(store, state, answers[state.id.name])
        if isinstance(observation.nodes, SkyiacError):
            raise observation.nodes
        match decide(state.summary, phase, observation, time.time()):
            case Stop(Cause.AUTOSTOP, at, outcome):
                return InactiveCluster(state, Stopped("autostop", outcome), at)
            case Remove(Cause.AUTOSTOP, at, outcome):
                return InactiveCluster(state, Removing(outcome), at)
        return None

    found = store.context.in_parallel(check, list(states.values()))
    return {stack: cluster for stack, cluster in zip(states, found, strict=True) if cluster}


def where_to_resume(plan: Plan | VolumePlan, inactive: InactiveCluster | None, *, rerun: bool) -> Plan | VolumePlan:
    """Returns the stored plan, with the first stage that is still to run as its `stage`."""
    if inactive and inactive.is_removed:
        plan = after_removal(plan)
    if rerun and isinstance(plan, Plan):
        return plan.model_copy(update={"stage": 0})
    if inactive and (stage := inactive.state.summary.stage):
        return plan.model_copy(update={"stage": stage_due(stage, inactive.phase)})
    return plan
