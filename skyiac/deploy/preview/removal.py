"""Previews the deletion of stacks, from their states and their agents. The engine runs only for a silent head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skyiac.client.agent import AgentInfo
from skyiac.compiler.wording import summarise
from skyiac.deploy.changes import Change, Loss, StackPreview
from skyiac.deploy.clusters.agents import ask_agents, should_answer
from skyiac.deploy.job_records.outlook import (
    Halted,
    Lost,
    Outlook,
    Saved,
    describe_loss,
    outlook_for,
)
from skyiac.deploy.losses import loss_from
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import NOT_ASKED, Answer
from skyiac.state.job_catalog import queue_of
from skyiac.state.lost_secrets import needs_secrets
from skyiac.state.state import StackState, is_bookkeeping
from skyiac.state.store import Store
from skyiac.tokens import AGENT, BUCKET, RECORD


@dataclass(frozen=True)
class Removal:
    state: StackState
    preview: StackPreview
    outlook: Outlook
    """How its jobs and logs are saved first."""


def plan_removals(
    store: Store,
    states: Sequence[StackState],
    pruned_from: str | None = None,
    *,
    saves_jobs: bool = True,
    reason: str | None = None,
) -> list[Removal]:
    answers = ask_agents(store, states)
    reason = f"no file in {pruned_from} names it, and --prune is given" if pruned_from else reason
    reasons = (reason,) if reason else ()

    def plan(state: StackState) -> Removal:
        answer = answers.get(state.id.name, NOT_ASKED)
        outlook = outlook_for(store, state, answer) if saves_jobs else _given_up(state, "--no-save is given")
        if isinstance(outlook, Halted) and is_disposable(state):
            outlook = Lost("it is off")
        return _removal(store, state, _preview(state, answers.get(state.id.name), reasons), outlook)

    return store.context.in_parallel(plan, states)


def plan_removal_without_key(store: Store, state: StackState) -> Removal:
    answer = SkyiacError("no-passphrase", "that takes the passphrase") if should_answer(state) else None
    preview = _preview(state, answer, ())
    left = [each for each in state.resources if each.type == BUCKET and needs_secrets(each, state)]
    names = {each.name for each in left}
    notes = [
        f"the bucket {each.inputs['url']} is left, since its keys cannot be read: delete it yourself"
        for each in left
        if not each.inputs.get("persistent", True)
    ]
    changes = tuple(change for change in preview.changes if change.name not in names)
    preview = replace(preview, changes=changes, notes=(*preview.notes, *notes))
    return _removal(store, state, preview, _given_up(state, "to save them takes the passphrase"))


def is_disposable(state: StackState) -> bool:
    """Whether it is neither started nor kept for the sake of its logs. A service's clusters hold no results."""
    return state.is_replica or state.is_front


def has_run_jobs(state: StackState, answer: Answer) -> bool:
    """Whether the cluster has run a job. If its agent cannot be asked, this assumes that it has."""
    return answer.ever_started if isinstance(answer, AgentInfo) else bool(state.outputs_of(AGENT))


def _given_up(state: StackState, reason: str) -> Outlook:
    return Lost(reason) if queue_of(state) else Saved()


def _removal(store: Store, state: StackState, preview: StackPreview, outlook: Outlook) -> Removal:
    notes = []
    if isinstance(outlook, Lost):
        notes.append(f"it loses {describe_loss(store, state)}: {outlook.reason}")
    elif isinstance(outlook, Halted):
        notes.append("its head is started first, to save its jobs and logs, and bills for some minutes")
    return Removal(state, replace(preview, notes=(*preview.notes, *notes)), outlook)


def _preview(state: StackState, answer: Answer, reasons: tuple[str, ...]) -> StackPreview:
    made = [resource for resource in state.resources if not is_bookkeeping(resource.type)]
    records = [resource for resource in state.resources if resource.type == RECORD]
    changes = []
    for resource in made or records:  # A cluster that removed itself has only its record left.
        loss = loss_from(state, resource.type, "delete", (), resource.inputs)
        if state.is_replica or (loss is Loss.RESULTS and not has_run_jobs(state, answer)):
            loss = None
        changes.append(Change(state.id.name, "delete", resource.type, resource.name, reasons, loss))
    notes = []
    if is_disposable(state):
        notes += ["its endpoint stops answering"] * state.is_front
    elif isinstance(answer, AgentInfo) and (count := answer.unfinished_jobs):
        notes.append(f"{count} unfinished job{'s are' if count > 1 else ' is'} ended")
    elif isinstance(answer, SkyiacError):
        notes.append(f"jobs may be running; the agent could not be asked: {answer.message}")
    if state.queued:
        notes.append("it is taken out of the launch queue")
    if state.is_borrowed:
        notes.append("it was borrowed, so it is only forgotten: its data stays")
    plan = state.plan
    summary, cost = (summarise(plan), plan.cost.hourly) if plan else ("nothing was made", 0)
    return StackPreview(state.id.name, state.id.kind.value, None, summary, tuple(changes), cost, 0, tuple(notes))
