"""What `up` makes of clusters that have halted themselves, and of pipelines that are under way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from skyiac.client.agent import AgentInfo
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.stages import is_same_task
from skyiac.compiler.wording import summarise
from skyiac.deploy.changes import StackPreview
from skyiac.deploy.clusters.agents import ask_agents, should_answer
from skyiac.deploy.clusters.sighting import is_removed, outcome_of, sight
from skyiac.deploy.clusters.status import is_half_stopped
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.explanation import GONE
from skyiac.deploy.preview.sources import after_removal
from skyiac.state.backend import StackId
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import JOB

_SUCCEEDED = "SUCCEEDED"


@dataclass(frozen=True)
class Rest:
    """A cluster that is at rest, whether or not its state says so yet."""

    state: StackState
    record: Record
    is_removed: bool
    outcome: str | None
    autostopped_at: float | None = None
    """Set if its state does not say so yet."""

    @property
    def plan(self) -> Plan:
        return Plan.model_validate(self.state.plan)

    def goes_on(self, desired: DesiredStack) -> DesiredStack:
        """What an autodown left is used again, and yet the job runs as it would on a new cluster."""
        desired = replace(desired, record=replace(desired.record, autostopped_at=self.autostopped_at))
        has_leftovers = self.is_removed and self.state.inputs_of(JOB)
        return replace(desired, reruns=desired.reruns + 1) if has_leftovers else desired

    def is_left_alone(self, plan: Plan | VolumePlan, *, in_directory: bool) -> bool:
        is_unchanged = isinstance(plan, Plan) and is_same_task(plan, self.plan)
        is_unchanged &= plan.name == self.state.id.name and (self.state.is_complete or is_half_stopped(self.state))
        return is_unchanged and (in_directory or (bool(self.plan.stages) and self.outcome == _SUCCEEDED))

    def preview_of_nothing(self, file: str) -> StackPreview:
        plan = self.plan
        past = "it has finished" if self.is_removed else "it is stopped"
        past += f" (its job {self.outcome})" if self.outcome else ""
        way_back = "--rerun runs it again" if plan.stages else f"`skyiac up {file}` brings it back"
        note = f"{past}, and is left alone until its file changes; {way_back}"
        return StackPreview(
            plan.name, plan.kind, file, summarise(plan), (), plan.cost.hourly, plan.cost.hourly, (note,)
        )

    def explained(self, preview: StackPreview) -> StackPreview:
        """Autodown has already given up whatever is left on the nodes."""
        changes = (
            replace(
                change,
                reasons=tuple("it is brought back" if reason == GONE else reason for reason in change.reasons),
                loss=None if self.is_removed else change.loss,
            )
            for change in preview.changes
        )
        # A halted agent cannot be asked, so what is said of its jobs dates from before they ended.
        notes = tuple(note for note in preview.notes if not (self.outcome and note.startswith("job ")))
        return replace(preview, changes=tuple(changes), notes=notes)


def find_rests(store: Store, states: Mapping[StackId, StackState]) -> dict[StackId, Rest]:
    def rest_of(state: StackState) -> Rest | None:
        if state.record is None:
            return None
        if state.record.rest or state.plan.get("stopped"):
            return Rest(state, state.record, state.is_removed, state.record.outcome)
        answer = answers.get(state.id.name)
        if state.id.name not in answers or (isinstance(answer, AgentInfo) and not answer.rest):
            return None
        if (mark := sight(store, state, answer).rest) is None:
            return None
        plan = Plan.model_validate(state.plan)
        return Rest(state, state.record, is_removed(plan, mark), outcome_of(state, mark.jobs), mark.at)

    may_rest = [each for each in states.values() if each.plan.get("autostop") and should_answer(each)]
    answers = ask_agents(store, [state for state in may_rest if state.is_complete])
    found = store.context.in_parallel(rest_of, list(states.values()))
    return {stack: rest for stack, rest in zip(states, found, strict=True) if rest}


def where_to_resume(plan: Plan | VolumePlan, rest: Rest | None, *, rerun: bool) -> Plan | VolumePlan:
    """The stored plan, with the first stage that is still to run as its `stage`."""
    if rest and rest.is_removed:
        plan = after_removal(plan)
    if not isinstance(plan, Plan) or not plan.stages:
        return plan
    is_done = rest is not None and rest.is_removed and rest.outcome == _SUCCEEDED
    return plan.model_copy(update={"stage": 0 if rerun else plan.stage + is_done})
