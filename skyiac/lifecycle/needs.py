"""Which clusters need a controller. One that runs looks after the others too."""

from skyiac.client.jobs import JobStatus
from skyiac.compiler.hosted import HOSTED_CONTROLLER
from skyiac.lifecycle.phase import Incomplete, Launching, Pending, Phase, Removed, Removing, Stopping, Up
from skyiac.state.plan_summary import PlanSummary


def why_controller_is_needed(plan: PlanSummary, phase: Phase) -> str | None:
    """Returns what a controller may have to do for the cluster, as a phrase that starts with a verb."""
    if plan.name == HOSTED_CONTROLLER:
        return None
    match phase:
        case Incomplete(is_repairable=True) | Stopping() | Removing():
            return f"finish the last change of {plan.name}"
        case Pending():
            return None if phase.is_given_up else f"launch {plan.name} in its turn"
        case Launching():
            return f"launch {plan.name}"
        case Removed(JobStatus.SUCCEEDED) if plan.stage and not plan.stage.is_last:
            return f"start the next stage of {plan.name}"
        case Up():
            return _while_up(plan)
    return None


def _while_up(plan: PlanSummary) -> str | None:
    if plan.stage and not plan.stage.is_last:
        return f"start the next stage of {plan.name}"
    if plan.service:
        return f"replace and scale the replicas of {plan.name}"
    if plan.group:
        return f"see job group {plan.group.name} to its end"
    if plan.pool and plan.pool.is_elastic:
        return f"add and remove the workers of {plan.name}"
    if plan.use_spot and plan.recovery != "NONE":
        return f"recover {plan.name} from a preemption"
    if not (plan.stage or plan.autostop_needs_controller):
        return None
    if plan.stage or (plan.autostop and plan.autostop.down):
        return f"save the logs of {plan.name} and delete its disks"
    if plan.autostop:
        return f"record the autostop of {plan.name}"
    return None
