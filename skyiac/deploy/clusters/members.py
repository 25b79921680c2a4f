"""Observes the members of a job group."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from skyiac.client.agent import AgentInfo
from skyiac.client.jobs import JobStatus
from skyiac.client.peers import read_peers
from skyiac.deploy.clusters.agents import ask_agent, should_answer
from skyiac.deploy.clusters.connection import Connection, connection_of
from skyiac.errors import SkyiacError
from skyiac.lifecycle.decide import worst_of
from skyiac.lifecycle.group import Member
from skyiac.lifecycle.observation import is_serving
from skyiac.lifecycle.phase import phase_of
from skyiac.state.backend import Kind, StackId
from skyiac.state.group_summary import GroupSummary
from skyiac.state.locks import is_locked
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT, JOB


def stack_of(group: GroupSummary, task: str) -> StackId:
    return StackId(Kind.CLUSTER, f"{group.name}.{task}")


def read_members(store: Store, group: GroupSummary) -> dict[str, StackState]:
    """Returns the state of each task that has a stack."""
    states = store.context.in_parallel(store.read, [stack_of(group, task) for task in group.tasks])
    return {task: state for task, state in zip(group.tasks, states, strict=True) if is_member(state, group.name)}


def is_primary_being_made(store: Store, group: GroupSummary, states: Mapping[str, StackState]) -> bool:
    """Whether a primary task lacks its stack only because an `up` is between two attempts."""
    return any(task not in states and is_locked(store.backend, stack_of(group, task)) for task in group.primaries)


def is_member(state: StackState, group: str) -> bool:
    return state.record is not None and state.summary.group is not None and state.summary.group.name == group


def observe_members(store: Store, states: Mapping[str, StackState], *, holds_locks: bool = False) -> dict[str, Member]:
    """A head that does not answer is for its cluster's own round to deal with."""

    def observe(state: StackState) -> Member:
        record = state.required_record
        member = Member(
            state.summary,
            phase_of(state),
            is_locked=not holds_locks and is_locked(store.backend, state.id),
            outcome=JobStatus(record.outcome) if record.outcome else None,
            ended_at=datetime.fromisoformat(record.since).timestamp() if record.since and record.rest else None,
        )
        if member.is_removed or not state.outputs_of(AGENT):
            return member
        connection = connection_of(store, state)
        member = replace(member, addresses=tuple(node.ip for node in connection.nodes))
        with suppress(SkyiacError):
            return _with_answers(member, state, connection) if should_answer(state) else member
        return member

    return dict(zip(states, store.context.in_parallel(observe, list(states.values())), strict=True))


def _with_answers(member: Member, state: StackState, connection: Connection) -> Member:
    agent = ask_agent(connection, quick=False)
    if not isinstance(agent, AgentInfo) or agent.database_id != state.inputs_of(JOB).get("database"):
        return member
    if agent.autostop:
        statuses, times = [agent.autostop.jobs.get(number) for number in state.own_jobs], [agent.autostop.at]
    elif is_serving(agent):
        with connection.client() as client:
            member, jobs = replace(member, peers=read_peers(client)), client.jobs(state.own_jobs)
        statuses, times = [job.status for job in jobs], [job.ended_at.timestamp() for job in jobs if job.ended_at]
    else:
        return member
    if not (statuses and all(status and status.is_final for status in statuses)):
        return member
    return replace(member, outcome=worst_of(filter(None, statuses)), ended_at=max(times, default=None))
