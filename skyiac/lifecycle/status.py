"""A cluster's phase and observation, in the words of `skyiac status`."""

from typing import Literal

from skyiac.client.agent import AgentInfo
from skyiac.client.status_report import StatusReport
from skyiac.errors import NOT_ADMITTED, SkyiacError
from skyiac.lifecycle.decide import why_pending
from skyiac.lifecycle.observation import NOT_ASKED, Answer, Nodes, Observation, is_serving
from skyiac.lifecycle.phase import (
    Inactive,
    Incomplete,
    Launching,
    Pending,
    Phase,
    Removed,
    Removing,
    Stopped,
    Stopping,
    Up,
)
from skyiac.lifecycle.pipeline import next_stage
from skyiac.state.plan_summary import PlanSummary

Status = Literal["PENDING", "INIT", "UP", "STOPPED", "GONE", "UNKNOWN"]

_AGENT_IS_DOWN = "the agent is not running; the next command restarts it"


def describe(plan: PlanSummary | None, phase: Phase, observation: Observation) -> tuple[Status, str | None]:
    """Returns the status, and the details for people."""
    nodes = observation.nodes
    if isinstance(nodes, SkyiacError):
        return "UNKNOWN", nodes.message
    if nodes and nodes.are_all_lost and not (isinstance(phase, Up) and observation.autostop):
        return "GONE", "its nodes were deleted outside skyiac"
    if isinstance(phase, Pending):
        return _while_pending(plan, phase)
    if plan and (stage := next_stage(plan, phase)):
        return "PENDING", f"{stage} is due"
    return _by_phase(plan, phase, observation)


def describe_in_program(
    stack: str, plan: PlanSummary | None, status: Status, details: str | None, observation: Observation
) -> tuple[Status, str]:
    """Returns `describe`'s result for a cluster of a Pulumi program, which no command or controller tends."""
    if plan is None and observation.agent is not NOT_ASKED:
        status, details = _while_up(observation)[0], "its next `pulumi up` records its size and cost"
    elif status == "INIT":
        details = "its last `pulumi up` or `pulumi destroy` has not finished"
    elif status in ("STOPPED", "GONE"):
        details = "it stopped itself, and any disks of its own still bill; `pulumi up --refresh` brings it back"
    return status, "; ".join(filter(None, (f"managed by {stack}", details)))


def _while_pending(plan: PlanSummary | None, phase: Pending) -> tuple[Status, str]:
    assert plan
    if phase.is_begun and not phase.errors:
        return "INIT", "it is being launched from the launch queue"
    return "PENDING", why_pending(plan, phase)


def _by_phase(
    plan: PlanSummary | None, phase: Incomplete | Launching | Up | Inactive, observation: Observation
) -> tuple[Status, str | None]:
    match phase:
        case Incomplete():
            return "INIT", "its last `up` or `down` has not finished"
        case Launching():
            return "INIT", f"the controller is launching it (attempt {phase.attempts})"
        case Up():
            status, details = _while_up(observation)
            return status, (_of_resize(phase, observation.agent) if status == "UP" else None) or details
        case Stopping():
            return "UNKNOWN", "it was idle, but some of its nodes may still run; --refresh stops them"
        case Stopped(by="user"):
            return "STOPPED", "only its disks bill"
        case Stopped():
            return "STOPPED", f"it was idle, and was stopped{_outcome(phase)}"
        case Removing():
            return "UNKNOWN", "its deletion has not finished, so its nodes may still bill; --refresh finishes it"
        case Removed():
            cause = f"{plan.stage} has given up its cluster" if plan and plan.stage else "it was idle, and was removed"
            cause = "its task has ended" if plan and plan.group else cause
            return "GONE", f"{cause}{_outcome(phase)}"


def _while_up(observation: Observation) -> tuple[Status, str | None]:
    agent, nodes = observation.agent, observation.nodes
    if observation.stall and not (isinstance(nodes, Nodes) and not nodes.are_all_off):
        return "STOPPED", _after_stall(observation.stall)
    if observation.autostop:
        if isinstance(agent, AgentInfo) and agent.pid:
            return "UP", "it was idle, and autostop is stopping it"
        return _after_autostop(observation.autostop)
    if isinstance(nodes, Nodes) and nodes.not_running:
        return ("STOPPED", str(nodes)) if nodes.are_all_off else ("UNKNOWN", f"{nodes}; its other nodes run, and bill")
    return _by_agent(agent)


def _of_resize(phase: Up, agent: Answer) -> str | None:
    if phase.resize is None:
        return None
    if phase.resize.run:
        return "it is being resized"
    is_short = isinstance(agent, AgentInfo) and agent.pool and agent.pool.missing_nodes
    if phase.resize.was_growing and not is_short:
        return None
    return f"it could not {'grow' if phase.resize.was_growing else 'shrink'}, and tries again: {phase.resize.problem}"


def _after_autostop(report: StatusReport) -> tuple[Status, str]:
    if report.state == "down":
        return "GONE", "autodown has stopped it; its disks bill until --refresh or the controller deletes them"
    return "STOPPED", "it was idle, and autostop has stopped it"


def _after_stall(report: StatusReport) -> str:
    workers = f"worker{'s' * (len(report.missing_workers) > 1)} {', '.join(map(str, report.missing_workers))}"
    return f"it stopped itself, since its jobs waited for {workers} in vain; a controller or `skyiac up` resumes it"


def _by_agent(agent: Answer) -> tuple[Status, str | None]:
    if agent is None:
        return "UNKNOWN", "the agent is not on its node; --refresh asks the target"
    if isinstance(agent, SkyiacError):
        if agent.code == "agent-stopped":
            return "UP", _AGENT_IS_DOWN
        if agent.code == NOT_ADMITTED:
            return "INIT", agent.message
        return "UP" if agent is NOT_ASKED else "UNKNOWN", agent.message
    if offline := agent.offline:
        return ("PENDING", offline.reason) if offline.is_pending else ("STOPPED", f"{offline.reason}; `up` resumes it")
    if not is_serving(agent):
        return "UP", _AGENT_IS_DOWN
    absent = sum(not node.joined for node in agent.nodes)
    return "UP", f"{absent} of its {len(agent.nodes)} nodes cannot be reached by the head" if absent else None


def _outcome(phase: Stopped | Removed) -> str:
    return f"; its job {phase.outcome}" if phase.outcome else ""
