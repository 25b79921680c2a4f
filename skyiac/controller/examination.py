"""Looks at one cluster, does for it whatever takes no capacity, and says whether it needs nodes."""

import math
import time
from contextlib import ExitStack
from dataclasses import replace

from skyiac.client.agent import AgentInfo
from skyiac.client.client import Client
from skyiac.client.install import revive
from skyiac.client.jobs import JobStatus
from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import Plan
from skyiac.controller.needs import Launch, Report
from skyiac.deploy.apply.destroy import is_being_deleted
from skyiac.deploy.apply.resting import finish_settling, settle
from skyiac.deploy.apply.stored_update import locked_as_seen, record_of, write_record
from skyiac.deploy.clusters.agents import ask_agent
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.clusters.log_archive import save_logs
from skyiac.deploy.clusters.sighting import Sighting, outcome_of, own_job_ids, sight
from skyiac.deploy.clusters.status import is_half_stopped, unfinished_attempts
from skyiac.deploy.preview.draft import DOWN_FLAG
from skyiac.state.context import Event
from skyiac.state.locks import Locks, is_locked
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import RECORD


def examine(store: Store, state: StackState) -> Report | Launch:
    name, record = state.id.name, state.record
    if is_locked(store.backend, state.id):
        return Report(name, "waiting", "another command is at work on it")
    if record is None or is_being_deleted(store, state):
        return Report(name, "at-rest", "its last `up` or `down` has not finished, so it is left alone")
    plan = Plan.model_validate(state.plan)
    if state.is_removed:
        return _after_removal(finish_settling(store, state) if state.has_leftovers else state, plan)
    if is_half_stopped(state):
        finish_settling(store, state)
    if plan.stopped:
        return Report(name, "at-rest", "it is stopped")
    if state.pending and all(each.resource.type == RECORD for each in state.pending):
        with ExitStack() as held:  # It was killed while it wrote something down, which the lock repairs.
            state = Locks(store, held).read(state.id)
        return examine(store, state)
    if not state.is_complete:
        return _after_failure(state, plan)
    return _examine_nodes(store, state, plan)


def _examine_nodes(store: Store, state: StackState, plan: Plan) -> Report | Launch:
    name = state.id.name
    nodes = connection_of(store, state)
    answer = ask_agent(nodes, quick=False)
    if isinstance(answer, AgentInfo) and not answer.rest:
        if answer.pid is None:
            revive(nodes.nodes[0])
            return Report(name, "well", "its agent was not running, and was started")
        if all(node.joined for node in answer.nodes) or not answer.unfinished_jobs:
            return _while_running(store, state, plan, answer)
        state = _note_progress(store, state, plan, answer)  # A move would run the task's job again.
    sighting = sight(store, state, answer)
    if sighting.rest or sighting.fates or answer is None:
        return _while_down(store, state, plan, sighting, head_runs=isinstance(answer, AgentInfo))
    if not isinstance(answer, AgentInfo):
        return Report(name, "waiting", f"its nodes are there, but do not answer: {answer.message}")
    for node, member in zip(nodes.nodes, answer.nodes, strict=False):
        if not member.joined:
            revive(node)
    return Report(name, "well", "a worker had not joined, and its agent was started")


def _after_removal(state: StackState, plan: Plan) -> Report | Launch:
    outcome, later = record_of(state).outcome, plan.stages[plan.stage + 1 :]
    if later and outcome == "SUCCEEDED":
        return Launch(state, later[0].among(plan.stages), f"stage {plan.stage + 2} of {len(plan.stages)} is due")
    subject = f"stage {plan.stage + 1} of {len(plan.stages)}" if plan.stages else "its job"
    return Report(state.id.name, "at-rest", f"{subject} {outcome}, and it is removed" if outcome else "it is removed")


def _after_failure(state: StackState, plan: Plan) -> Report | Launch:
    if not unfinished_attempts(state):
        return Report(state.id.name, "at-rest", "its last `up` or `down` has not finished, so it is left alone")
    return Launch(state, plan, "the last attempt to launch it failed")


def _while_running(store: Store, state: StackState, plan: Plan, agent: AgentInfo) -> Report | Launch:
    """Once the task's job has ended, a stage gives its cluster up. Any other cluster has that written down."""
    if not plan.stages:
        _note_progress(store, state, plan, agent)
    elif own_job_ids(state) and not (agent.unfinished_jobs or agent.is_kept_awake):
        with _client(store, state) as client:
            statuses = _own_statuses(client, state)
            saved = f"the log of stage {plan.stage + 1} is in {save_logs(client, state)}"
        store.context.on_event(Event("note", state.id.name, message=saved))
        return _after_removal(settle(store, state, StatusReport("down", time.time(), statuses)), plan)
    return Report(state.id.name, "well")


def _note_progress(store: Store, state: StackState, plan: Plan, agent: AgentInfo) -> StackState:
    """For the day when the head is gone, and its mark with it."""
    record = record_of(state)
    if plan.stages or not own_job_ids(state) or (plan.idle_scripts and plan.idle_scripts.is_mark_lasting):
        return state
    if agent.is_kept_awake and DOWN_FLAG in record.flags:
        return state  # As the job ends, the `up` that follows it needs the lock, to remove the cluster.
    if (outcome := record.outcome) is None:
        with _client(store, state) as client:
            outcome = outcome_of(state, _own_statuses(client, state))
    has_other_jobs = bool(outcome and plan.placement.use_spot and agent.unfinished_jobs)
    if (noted := replace(record, outcome=outcome, has_other_jobs=has_other_jobs)) == record:
        return state
    with locked_as_seen(store, state) as (latest, locks):
        return write_record(store, latest, locks, noted)


def _client(store: Store, state: StackState) -> Client:
    return Client(connection_of(store, state).nodes[0], state.id.name)


def _own_statuses(client: Client, state: StackState) -> dict[int, JobStatus]:
    return {job.id: job.status for job in client.jobs(own_job_ids(state))}


def _while_down(store: Store, state: StackState, plan: Plan, sighting: Sighting, *, head_runs: bool) -> Report | Launch:
    name, mark = state.id.name, sighting.mark
    what = sighting.describe_fates() or "its agent's files were lost"
    has_finished = not head_runs and _has_finished(state, sighting)
    if mark and sighting.rest:
        return examine(store, settle(store, state, mark))
    if mark and has_finished and (halts_at := _when_it_would_halt(plan, mark)) <= time.time():
        return examine(store, settle(store, state, replace(mark, at=halts_at)))
    if "stopped" in sighting.fates.values():
        return Report(name, "at-rest", f"{what} outside skyiac, so it is left alone")
    if has_finished and mark and sighting.is_off and not (plan.autostop or "lost" in sighting.fates.values()):
        settle(store, state, replace(mark, state="stop", at=time.time()))  # Or it would count as running for ever.
    if has_finished:
        return Report(name, "at-rest", f"{what} after its jobs had ended")
    if plan.recovery == "NONE" and sighting.is_off:
        return Report(name, "at-rest", f"{what}, and its `job_recovery` is none")
    if plan.recovery == "NONE":  # Its jobs wait for the node, so autostop does not fire either.
        way_out = f"`skyiac up {record_of(state).file}` repairs it, and `skyiac down {name}` ends it"
        return Report(name, "stuck", f"{what}, its `job_recovery` is none, and the rest of it bills on; {way_out}")
    return Launch(state, plan, what)


def _when_it_would_halt(plan: Plan, mark: StatusReport) -> float:
    """A cluster that was preempted while it counted its idle time cannot go on counting. A stage need not wait."""
    due = mark.at + 60 * plan.autostop.idle_minutes if plan.autostop else math.inf
    return min(due, time.time()) if plan.stages else due


def _has_finished(state: StackState, sighting: Sighting) -> bool:
    """A cluster that has never had a job, such as one to log in to, has not."""
    mark, record = sighting.mark, record_of(state)
    if mark is None or (sighting.is_gone and record.outcome):
        has_work = record.has_other_jobs and "lost" not in sighting.fates.values()
        return record.outcome is not None and not has_work
    return mark.state != "busy" and max(mark.jobs, default=0) >= max(own_job_ids(state), default=1)
