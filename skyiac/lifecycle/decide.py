"""Decides the next action for one cluster."""

import math
from collections.abc import Iterable, Mapping

from skyiac.client.agent import AgentInfo
from skyiac.client.jobs import JobStatus
from skyiac.client.status_report import StatusReport
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import (
    Action,
    Cause,
    FinishShutdown,
    Health,
    Launch,
    RecordProgress,
    Remove,
    RepairState,
    StartAgents,
    Stop,
    Wait,
)
from skyiac.lifecycle.backoff import backoff_left
from skyiac.lifecycle.observation import Nodes, NodeState, Observation, is_waiting_for_workers
from skyiac.lifecycle.phase import Incomplete, Launching, Pending, Phase, Removed, Removing, Stopped, Stopping, Up
from skyiac.state.plan_summary import PlanSummary

LOCKED = Wait(Health.WAITING, "another command is at work on it")
UNFINISHED = Wait(Health.INACTIVE, "its last `up` or `down` has not finished, so it is left alone")
_REPORT_EXPIRED = "it has powered itself off, and only its disk still has its status report"
_BEST_TO_WORST = (JobStatus.SUCCEEDED, JobStatus.CANCELLED, JobStatus.FAILED_SETUP, JobStatus.FAILED)


def decide(plan: PlanSummary, phase: Phase, observation: Observation, now: float) -> Action:
    """Returns one step. The caller executes it, observes again, and asks again until the answer is `Wait`."""
    if observation.is_locked:
        return LOCKED
    if observation.is_being_deleted:
        return UNFINISHED
    match phase:
        case Incomplete():
            return RepairState() if phase.is_repairable else UNFINISHED
        case Pending():
            return _while_pending(plan, phase, now)
        case Launching():
            return _while_launching(plan, phase, observation, now)
        case Up():
            return _while_up(plan, phase, observation, now)
        case Stopping() | Removing():
            return FinishShutdown()
        case Stopped():
            return Wait(Health.INACTIVE, "it is stopped")
        case Removed(outcome):
            return Wait(Health.INACTIVE, f"its job {outcome}, and it is removed" if outcome else "it is removed")


def decide_after_launch(plan: PlanSummary, before: Phase, after: Phase, agent: AgentInfo) -> Stop | Remove | None:
    """Undoes the launch of a cluster that had autostopped, and looked preempted because its report was unreadable."""
    report = agent.last_autostop
    if not (isinstance(after, Up) and report) or agent.unfinished_jobs:
        return None
    is_known = report.at == (before.last_autostop_at if isinstance(before, Up | Launching) else None)
    return None if is_known else _shut_down(plan, after, report, Cause.AUTOSTOP, report.at)


def _while_pending(plan: PlanSummary, phase: Pending, now: float) -> Action:
    """Whether it is the cluster's turn is for `launch_order` to say."""
    if phase.has_leftovers:
        return FinishShutdown()
    if phase.is_given_up:
        return Wait(Health.STUCK, why_pending(plan, phase))
    if left := backoff_left(phase, now):
        return Wait(Health.WAITING, why_pending(plan, phase), retry_in=left)
    return Launch("it is its turn in the launch queue", phase.attempts)


def why_pending(plan: PlanSummary, phase: Pending) -> str:
    if phase.is_given_up:
        bills = "; what was made may bill" * phase.is_begun
        fix = f"its `skyiac up` tries again, and `skyiac down {plan.name}` withdraws it"
        return f"it is not tried again, since {phase.errors} attempts failed: {phase.reason}{bills}; {fix}"
    return f"its last attempt failed: {phase.reason}" if phase.errors else phase.reason


def _while_launching(plan: PlanSummary, phase: Launching, observation: Observation, now: float) -> Action:
    if left := backoff_left(phase, now):
        return Wait(Health.WAITING, f"attempt {phase.attempts} failed", retry_in=left)
    if report := observation.autostop:
        return _after_autostop(plan, phase, observation, report, now)
    if not isinstance(nodes := observation.nodes, Nodes):
        return _without_target(nodes)
    if observation.has_expired_report:
        return Launch(_REPORT_EXPIRED, phase.attempts, phase.outcome, in_place=True)
    if nodes.have(NodeState.STOPPED):
        return _leave(plan, nodes, _stopped_outside(nodes))
    outcome = _outcome_of(phase, observation.report.jobs if observation.report else observation.own_jobs)
    if observation.is_queue_lost and outcome and not observation.has_jobs_to_restore(phase.own_jobs):
        return _leave(plan, nodes, _queue_is_gone(nodes))
    return Launch("the last attempt to launch it failed", phase.attempts, outcome)


def _while_up(plan: PlanSummary, phase: Up, observation: Observation, now: float) -> Action:
    agent, nodes = observation.agent, observation.nodes
    if report := observation.autostop:
        return _after_autostop(plan, phase, observation, report, now)
    if isinstance(agent, AgentInfo) and (action := _by_agent(plan, phase, agent, observation.own_jobs, now)):
        return action
    if not isinstance(nodes, Nodes):
        return _without_target(nodes)
    if observation.has_expired_report:
        return Launch(_REPORT_EXPIRED, outcome=phase.outcome, in_place=True)
    if nodes.not_running or agent is None:
        return _with_nodes_down(plan, phase, observation, nodes, now)
    if isinstance(agent, SkyiacError):
        return Wait(Health.WAITING, f"its nodes are there, but do not answer: {agent.message}")
    return StartAgents(tuple(rank for rank, node in enumerate(agent.nodes) if not node.joined))


def _by_agent(
    plan: PlanSummary, phase: Up, agent: AgentInfo, statuses: Mapping[int, JobStatus], now: float
) -> Action | None:
    """Returns None if the agent's word is not enough."""
    if not agent.takes_requests:
        return StartAgents((0,))
    outcome = _outcome_of(phase, statuses)
    if plan.ends_with_job and phase.own_jobs and not agent.unfinished_jobs:
        return Wait() if agent.is_autostop_deferred else Remove(Cause.JOB_ENDED, now, outcome)
    if offline := agent.offline:
        return Wait(Health.WAITING if offline.is_pending else Health.INACTIVE, offline.reason)
    progress = RecordProgress(outcome, bool(outcome and plan.use_spot and agent.unfinished_jobs))
    # As the job ends, the `up --down` that follows it needs the lock, to delete the cluster.
    is_about_to_be_deleted = phase.has_down_flag and agent.is_autostop_deferred
    if (
        progress != RecordProgress(phase.outcome, phase.has_other_jobs, phase.queue_lost_at)
        and not is_about_to_be_deleted
    ):
        return progress
    return None if is_waiting_for_workers(agent) else Wait()


def _with_nodes_down(plan: PlanSummary, phase: Up, observation: Observation, nodes: Nodes, now: float) -> Action:
    if plan.replica:
        return Wait(Health.WAITING, f"{_what_happened(nodes)}, so its service replaces it")
    if plan.halting_deletes_nodes and (action := _of_self_deleting(plan, phase, observation, nodes, now)):
        return action
    if _has_finished(phase, observation):
        return _after_last_job(plan, phase, observation, nodes, now)
    if nodes.have(NodeState.STOPPED):
        return _leave(plan, nodes, _stopped_outside(nodes))
    what = _what_happened(nodes)
    if plan.recovery != "NONE":
        stopped_at = observation.stall.at if observation.stall else None
        return Launch(what, outcome=_outcome_of(phase, observation.own_jobs), stopped_at=stopped_at)
    if plan.group:  # The other tasks wait for it to end.
        return Remove(Cause.NODES_OFF, now, JobStatus.FAILED, f"{what}, and its `job_recovery` is none")
    if nodes.are_all_off:
        return Wait(Health.INACTIVE, f"{what}, and its `job_recovery` is none")
    # Not every cluster can stop itself for that.
    fix = f"`skyiac up` with its file repairs it, and `skyiac down {plan.name}` ends it"
    return Wait(Health.STUCK, f"{what}, its `job_recovery` is none, and the rest of it bills on; {fix}")


def _of_self_deleting(
    plan: PlanSummary, phase: Up, observation: Observation, nodes: Nodes, now: float
) -> Action | None:
    """Decides what differs for nodes whose autodown deletes them, if they have the permission."""
    assert plan.autostop
    has_finished = _has_finished(phase, observation)
    outcome = _outcome_of(phase, observation.report.jobs if observation.report else {})
    if observation.stall and plan.recovery == "NONE":
        return Remove(
            Cause.NODES_OFF, observation.stall.at, JobStatus.FAILED, f"{nodes}, and its `job_recovery` is none"
        )
    if nodes.is_head_lost and not (observation.stall or has_finished):  # A preempted one would still be there.
        return _leave(plan, nodes, "its head was deleted and left no report, so its job may have ended; `up` runs it")
    if not (nodes.has_only_workers and (has_finished or plan.recovery == "NONE")):
        return None
    if phase.queue_lost_at is None:
        return RecordProgress(outcome, phase.has_other_jobs, queue_lost_at=now)
    if now < phase.queue_lost_at + 60 * plan.autostop.idle_minutes:
        return Wait(Health.WAITING, f"{nodes}, and its workers bill until its autodown is due")
    return Remove(Cause.NODES_OFF, now, outcome, f"{nodes}, and its workers have no work")


def _after_last_job(plan: PlanSummary, phase: Up, observation: Observation, nodes: Nodes, now: float) -> Action:
    """Does what the head would have done, had it gone on."""
    report, is_stopped = observation.report, nodes.have(NodeState.STOPPED)
    idle = report if report and report.state != "busy" else None
    if is_stopped and (plan.ends_with_job or not idle):
        return _leave(plan, nodes, _stopped_outside(nodes))
    may_have_lost_jobs = observation.is_queue_lost and not idle
    reason = _queue_is_gone(nodes) if may_have_lost_jobs else f"{_what_happened(nodes)} after its jobs had ended"
    if may_have_lost_jobs and plan.autostop and not plan.ends_with_job:
        if phase.queue_lost_at is None:
            return RecordProgress(phase.outcome, has_other_jobs=False, queue_lost_at=now)
        idle = StatusReport("idle", phase.queue_lost_at, {})
    due = idle.at + 60 * plan.autostop.idle_minutes if idle and plan.autostop else math.inf
    at = min(due, now) if nodes.are_all_off else now
    if plan.ends_with_job:
        return Remove(Cause.NODES_OFF, at, _outcome_of(phase, idle.jobs if idle else {}), reason)
    if idle and due <= now:
        return _shut_down(plan, phase, idle, Cause.NODES_OFF, at, reason)
    if idle and nodes.are_all_off and not (plan.autostop or is_stopped or nodes.have(NodeState.LOST)):
        return Stop(Cause.NODES_OFF, now, _outcome_of(phase, idle.jobs), reason)  # Or it counts as running for ever.
    return _leave(plan, nodes, _stopped_outside(nodes) if is_stopped else reason)


def _without_target(error: SkyiacError | None) -> Wait:
    """Nodes that cannot be asked about may well be running."""
    return Wait(Health.FAILED, error.message) if error else Wait(Health.WAITING)


def _what_happened(nodes: Nodes) -> str:
    return str(nodes) or "its agent's files were lost"


def _queue_is_gone(nodes: Nodes) -> str:
    return f"{_what_happened(nodes)} after the task's job had ended, and the rest of the queue is gone"


def _stopped_outside(nodes: Nodes) -> str:
    stopped = ", ".join(name for name, state in nodes.not_running.items() if state is NodeState.STOPPED)
    return f"{stopped} was stopped outside skyiac, so the cluster is left alone"


def _leave(plan: PlanSummary, nodes: Nodes, message: str) -> Wait:
    if nodes.are_all_off:
        return Wait(Health.INACTIVE, message)
    return Wait(Health.INACTIVE, f"{message}; its remaining nodes still bill, and `skyiac down {plan.name}` ends that")


def _after_autostop(
    plan: PlanSummary, phase: Up | Launching, observation: Observation, report: StatusReport, now: float
) -> Stop | Remove:
    if plan.halting_deletes_nodes:  # Even if a full disk has left the report empty, which reads as a stop.
        billed_until = now if observation.has_agent else report.at  # A head that answers has not deleted itself.
        return Remove(Cause.AUTOSTOP, billed_until, _outcome_of(phase, report.jobs))
    return _shut_down(plan, phase, report, Cause.AUTOSTOP, report.at)


def _shut_down(
    plan: PlanSummary, phase: Up | Launching, report: StatusReport, cause: Cause, at: float, reason: str | None = None
) -> Stop | Remove:
    """Jobs can write a report, so only the plan can have anything deleted."""
    is_removed = plan.ends_with_job or (plan.autostop and plan.autostop.down and report.state != "stop")
    return (Remove if is_removed else Stop)(cause, at, _outcome_of(phase, report.jobs), reason)


def _has_finished(phase: Up, observation: Observation) -> bool:
    """Whether no work is left to recover. A cluster that never had a job, such as one to log in to, has some."""
    if observation.has_agent:
        return False
    if phase.outcome and observation.is_queue_lost:
        return not observation.has_jobs_to_restore(phase.own_jobs)  # An empty queue would only run its job again.
    if (report := observation.report) is None:
        return phase.outcome is not None and not phase.has_other_jobs
    return report.state != "busy" and max(report.jobs, default=0) >= max(phase.own_jobs, default=1)


def _outcome_of(phase: Up | Launching, statuses: Mapping[int, JobStatus]) -> JobStatus | None:
    """Returns how the task's own jobs ended, or None unless that is recorded or all of `statuses` say it."""
    own = [statuses.get(number) for number in phase.own_jobs]
    if not own or not all(status and status.is_final for status in own):
        return phase.outcome
    return worst_of(filter(None, own))


def worst_of(outcomes: Iterable[JobStatus]) -> JobStatus:
    return max(outcomes, key=_BEST_TO_WORST.index)
