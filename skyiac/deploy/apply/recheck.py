"""Checks for losses again before an apply: since the preview, a job may have started or written files."""

from collections.abc import Iterator

from skyiac.client.agent import AgentInfo
from skyiac.client.client import Client
from skyiac.deploy.changes import Change, Loss
from skyiac.deploy.clusters.agents import ask_agents
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.losses import WHILE_A_JOB_IS_UNFINISHED
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.overwrites import find_overwrites
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.preview.removal import has_run_jobs
from skyiac.lifecycle.observation import Answer
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import JOB


def losses_since_preview(proposal: Proposal) -> Iterator[Change]:
    store, risky = proposal.store, [(each, changes) for each in proposal.stacks if (changes := _not_shown(each))]
    answers = ask_agents(store, [each.state for each, _ in risky])
    for each, changes in risky:
        answer = answers.get(each.state.id.name)
        yield from (
            one for one in changes if one.loss is not Loss.OVERWRITTEN and _is_lost(store, each.state, answer, one.loss)
        )
        if places := {one.name for one in changes if one.loss is Loss.OVERWRITTEN}:
            yield from find_overwrites(store, each, proposal.stacks, only=places)


def _not_shown(each: StackProposal) -> list[Change]:
    shown = {(change.name, change.loss) for change in each.preview.changes}
    return [change for change in each.at_risk if (change.name, change.loss) not in shown]


def _is_lost(store: Store, state: StackState, answer: Answer, loss: Loss | None) -> bool:
    if loss not in (*WHILE_A_JOB_IS_UNFINISHED, Loss.CANCELLED):
        return has_run_jobs(state, answer)
    if not isinstance(answer, AgentInfo) or not answer.unfinished_jobs:
        return False
    return loss is not Loss.CANCELLED or (not answer.autostop and _runs_own_job(store, state))


def _runs_own_job(store: Store, state: StackState) -> bool:
    submitted = state.outputs_of(JOB)
    numbers = [int(number) for key in ("earlier", "ids") for number in submitted.get(key, ())]
    with Client(connection_of(store, state).nodes[0]) as client:
        return any(job.attempts and not job.status.is_final for job in client.jobs(numbers))
