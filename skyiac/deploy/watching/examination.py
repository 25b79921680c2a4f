"""Looks at one cluster, does for it whatever takes no capacity, and says whether it needs nodes."""

import time
from dataclasses import replace

from skyiac.client.agent import AgentInfo
from skyiac.client.client import Client
from skyiac.client.install import revive
from skyiac.client.marks import Mark
from skyiac.compiler.plan import Plan
from skyiac.deploy.amending import locked_as_seen, record_of, write_record
from skyiac.deploy.answers import ask_agent
from skyiac.deploy.caller import Event
from skyiac.deploy.clusters import connection_of
from skyiac.deploy.keepsakes import save_logs
from skyiac.deploy.locks import is_locked
from skyiac.deploy.resting import finish_removal, settle
from skyiac.deploy.sighting import Sighting, outcome_of, own_job_ids, sight
from skyiac.deploy.state import StackState
from skyiac.deploy.store import Store
from skyiac.deploy.teardown import is_being_deleted
from skyiac.deploy.watching.needs import Launch, Report


def examine(store: Store, state: StackState) -> Report | Launch:
    name, record = state.id.name, state.record
    if is_locked(store.backend, state.id):
        return Report(name, "waiting", "another command is at work on it")
    if record is None or is_being_deleted(store, state):
        return Report(name, "at-rest", "its last `up` or `down` has not finished, so it is left alone")
    plan = Plan.model_validate(state.plan)
    if state.is_removed:
        return _after_removal(finish_removal(store, state) if state.has_leftovers else state, plan)
    if plan.stopped:
        return Report(name, "at-rest", "it is stopped")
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
    if not record_of(state).attempts:
        return Report(state.id.name, "at-rest", "its last `up` has not finished, so it is left alone")
    return Launch(state, plan, "the last attempt to launch it failed")


def _while_running(store: Store, state: StackState, plan: Plan, agent: AgentInfo) -> Report | Launch:
    """Once the task's job has ended, a stage gives its cluster up. Any other cluster has that written down."""
    is_known = record_of(state).outcome or (plan.idle_scripts and plan.idle_scripts.is_mark_lasting)
    is_due = not (agent.unfinished_jobs or agent.is_kept_awake) if plan.stages else not is_known
    if not (is_due and own_job_ids(state)):
        return Report(state.id.name, "well")
    with Client(connection_of(store, state).nodes[0], state.id.name) as client:
        statuses = {job.id: job.status for job in client.jobs(own_job_ids(state))}
        if plan.stages:
            saved = f"the log of stage {plan.stage + 1} is in {save_logs(client, state)}"
            store.caller.on_event(Event("note", state.id.name, message=saved))
    if plan.stages:
        return _after_removal(settle(store, state, Mark("down", time.time(), statuses)), plan)
    if outcome := outcome_of(state, statuses):
        with locked_as_seen(store, state) as (latest, locks):
            write_record(store, latest, locks, replace(record_of(latest), outcome=outcome))
    return Report(state.id.name, "well")


def _while_down(store: Store, state: StackState, plan: Plan, sighting: Sighting, *, head_runs: bool) -> Report | Launch:
    name, mark = state.id.name, sighting.mark
    what = sighting.describe_fates() or "its agent's files were lost"
    has_finished = not head_runs and _has_finished(state, sighting)
    if mark and (sighting.rest or (has_finished and _would_have_halted(plan, mark))):
        return examine(store, settle(store, state, mark))
    if "stopped" in sighting.fates.values():
        return Report(name, "at-rest", f"{what} outside skyiac, so it is left alone")
    if has_finished:
        return Report(name, "at-rest", f"{what} after its jobs had ended")
    if plan.recovery == "NONE":
        return Report(name, "at-rest", f"{what}, and its `job_recovery` is none")
    return Launch(state, plan, what)


def _would_have_halted(plan: Plan, mark: Mark) -> bool:
    """A cluster that was preempted while it counted its idle time cannot go on counting."""
    is_overdue = plan.autostop is not None and time.time() > mark.at + 60 * plan.autostop.idle_minutes
    return is_overdue or bool(plan.stages)


def _has_finished(state: StackState, sighting: Sighting) -> bool:
    """A cluster that has never had a job, such as one to log in to, has not."""
    mark = sighting.mark
    if mark is None or (sighting.is_gone and record_of(state).outcome):
        return record_of(state).outcome is not None
    return mark.state != "busy" and max(mark.jobs, default=0) >= max(own_job_ids(state), default=1)
