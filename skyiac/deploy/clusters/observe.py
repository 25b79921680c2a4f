"""Observes a cluster: it asks the agent, and the target if the agent's answer is not enough."""

import time
from dataclasses import replace

from skyiac.client.agent import AgentInfo
from skyiac.client.client import Client
from skyiac.client.heartbeats import LAUNCHING, WATCHING
from skyiac.client.status_report import StatusReport
from skyiac.components.targets import resources_for
from skyiac.deploy.clusters.agents import ask_agent, should_answer
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.refresh import preview_refresh
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import (
    Answer,
    Nodes,
    NodeState,
    Observation,
    needs_agent,
    needs_own_jobs,
    needs_report,
    needs_target,
)
from skyiac.lifecycle.phase import Launching, Phase, phase_of
from skyiac.state import queue_backups
from skyiac.state.backend import StackId
from skyiac.state.locks import is_locked
from skyiac.state.object_location import objects_of
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.tombstones import is_being_deleted
from skyiac.tokens import JOB

_unfinished_at: dict[StackId, object] = {}
"""How each cluster's queue stood when the task's jobs were last found unfinished. To ask again costs an `ssh`."""


def observe(store: Store, state: StackState) -> Observation:
    """Returns all that `decide` needs to know, for a caller that does not hold the stack's lock."""
    if is_locked(store.backend, state.id):
        return Observation(is_locked=True)
    if is_being_deleted(store.backend, state):
        return Observation(is_being_deleted=True)
    if not needs_agent(phase := phase_of(state), time.time()):
        return Observation()
    observation = _ask_agent(store, state, phase) if should_answer(state) else Observation()
    return _ask_target(store, state, observation) if needs_target(phase, observation.agent) else observation


def observe_after(store: Store, state: StackState, answer: Answer) -> Observation:
    """As `observe`, for a command that has asked the agent itself. The target is asked only if that was silent."""
    observation = Observation.of_agent(answer)
    return observation if observation.has_agent else _ask_target(store, state, observation)


def _ask_agent(store: Store, state: StackState, phase: Phase) -> Observation:
    connection = connection_of(store, state)
    # One that never gets its turn must stop itself: it bills, and may hold the quota that the launch ahead waits for.
    is_being_tried = isinstance(phase, Launching) and phase.is_being_tried(time.time())
    heartbeats = [WATCHING] * store.context.has_next_round + [LAUNCHING] * is_being_tried
    observation = Observation.of_agent(agent := ask_agent(connection, quick=False, heartbeats=heartbeats))
    # In a queue that a launch has made anew, the same ids would name other jobs.
    if not isinstance(agent, AgentInfo) or agent.database_id != state.inputs_of(JOB).get("database"):
        return observation
    if not needs_own_jobs(state.summary, phase, agent):
        return observation
    queue = agent.database_id, agent.position, agent.jobs, hash(state.own_jobs)
    if agent.position and _unfinished_at.get(state.id) == queue:
        return observation
    with Client(connection.nodes[0], state.id.name) as client:
        own_jobs = {job.id: job.status for job in client.jobs(state.own_jobs)}
    if not all(status.is_final for status in own_jobs.values()):
        _unfinished_at[state.id] = queue
    return replace(observation, own_jobs=own_jobs)


def _ask_target(store: Store, state: StackState, observation: Observation) -> Observation:
    phase = phase_of(state)
    try:
        nodes, report = _read_target(store, state, with_report=needs_report(phase, observation))
    except SkyiacError as error:
        store.context.interrupt.check()
        return replace(observation, nodes=error)
    observation = observation.with_target(state.summary, phase, nodes, report, time.time())
    return _with_backup(store, state, observation) if observation.is_queue_lost else observation


def _with_backup(store: Store, state: StackState, observation: Observation) -> Observation:
    backup = queue_backups.find(objects_of(store.backend), state)
    return replace(observation, backed_up_until=backup.last_id if backup and backup.other_jobs else 0)


def _read_target(store: Store, state: StackState, *, with_report: bool) -> tuple[Nodes, StatusReport | None]:
    target, texts = resources_for(state.summary.cloud), list[str | SkyiacError | None]()

    def read_report() -> None:
        """Runs as the Pulumi program, in which an error would reach the caller only as the engine's text."""
        try:
            if with_report and state.summary.stores_report:
                texts.append(target.read_status_report(state.cluster_plan, state.resources))
        except SkyiacError as error:
            texts.append(error)

    steps = preview_refresh(store, state, read_report).refreshed.values()
    if isinstance(text := texts[-1] if texts else None, SkyiacError):
        raise text
    nodes = [step for step in steps if target.is_node(step.type, step.old_inputs)]
    off = {step.name: NodeState(why) for step in steps if (why := target.why_off(step.type, step.new_outputs or {}))}
    lost = frozenset(step.name for step in nodes if step.new_outputs is None)
    return Nodes(frozenset(step.name for step in nodes), lost, off), StatusReport.parse(text)
