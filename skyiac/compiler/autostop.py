"""Puts autostop into a plan. It needs only the plan, so that `skyiac autostop` can do without the file."""

from skyiac.compiler.diagnostics import Diagnostics, Span
from skyiac.compiler.model.resources import Autostop, Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.overrides import DOWN_FLAG, IDLE_FLAG
from skyiac.compiler.pipeline import Candidate
from skyiac.compiler.plan import AutostopPlan, Plan
from skyiac.compiler.targets import target_named
from skyiac.compiler.wording import describe_autostop

CHOICE = "resources.autostop"
_MINUTES_TO_SAVE = 2
"""The time that the controller has to save the log of a cluster that ends with its job, before autodown stops it."""


def with_autodown(resources: Resources) -> Resources:
    """Return the resources of a pipeline's stage or a job group's member, which must not outlast its job."""
    asked = resources.autostop or Autostop.model_construct(idle_minutes=_MINUTES_TO_SAVE)
    return resources.but(autostop=asked.but(down=True))


def with_replica_autodown(front: Plan) -> Plan:
    """Return a service whose replicas end their bill once their jobs are cancelled, where nobody can delete them."""
    assert front.service
    # One that an update left with no job must stay on, since a plain `pulumi up` starts no node.
    autodown = AutostopPlan(idle_minutes=1, down=True, wait_for="jobs", needs_job=True)
    templates = tuple(
        each
        if target_named(each.placement.cloud).shares_hosts
        else with_autostop(each, autodown, DOWN_FLAG, Diagnostics())
        for each in front.service.templates
    )
    return front.model_copy(update={"service": front.service.model_copy(update={"templates": templates})})


def lower_autostop(
    plan: Plan, task: Task, candidate: Candidate, previous: Plan | None, diagnostics: Diagnostics
) -> Plan:
    """Return the plan with the autostop that the file or a flag asks for.

    If neither mentions one, a manual one stays.
    """
    asked, asked_at = _asked_for(candidate.node), candidate.node.span("autostop")
    is_mentioned = any(each.node.get("autostop") for each in candidate.per_task)
    if not is_mentioned and (kept := _set_by_hand(previous, is_stage=asked is not None)):
        return with_autostop(plan, kept, task.span(), diagnostics)
    if not (is_mentioned or asked):
        asked = target_named(plan.placement.cloud).default_autostop
    return with_autostop(plan, asked, asked_at, diagnostics, from_file=asked_at not in (IDLE_FLAG, DOWN_FLAG))


def _set_by_hand(previous: Plan | None, *, is_stage: bool) -> AutostopPlan | None:
    """Return the manual autostop to keep, if any.

    A pipeline's stage must end in autodown, and no other cluster may inherit that from a stage.
    """
    if previous is None or previous.autostop is None or previous.autostop_from_file:
        return None
    fits = previous.autostop.down if is_stage else not (previous.stages or previous.group)
    return previous.autostop if fits else None


def _asked_for(resources: Resources) -> AutostopPlan | None:
    if (asked := resources.autostop) is None:
        return None
    return AutostopPlan(idle_minutes=asked.idle_minutes, down=asked.down, wait_for=asked.wait_for)


def with_autostop(
    plan: Plan, autostop: AutostopPlan | None, asked_at: Span, diagnostics: Diagnostics, *, from_file: bool = False
) -> Plan:
    """Return the plan with `autostop`.

    If the target cannot do it, a file gets a warning, since it may serve many targets, and a flag gets an error.
    """
    target = target_named(plan.placement.cloud)
    has_no_idle_time = autostop is not None and (not autostop.idle_minutes or autostop.wait_for == "none")
    is_done_by_up = has_no_idle_time and asked_at == DOWN_FLAG
    if autostop and (why := target.why_no_autostop(plan.model_copy(update={"autostop": autostop}))):
        report = diagnostics.warning if asked_at.file or is_done_by_up else diagnostics.error
        message = f"the cluster cannot end by itself, since {why}: it bills until `skyiac down`"
        hint = "`up --down` removes it when its job has ended"
        report(asked_at, "no-autostop", message, hint)
        autostop = None
    choices = {key: value for key, value in plan.choices.items() if key != CHOICE}
    choices |= {CHOICE: describe_autostop(autostop)} if autostop else {}
    from_file &= autostop is not None
    plan = plan.model_copy(update={"autostop": autostop, "autostop_from_file": from_file, "choices": choices})
    plan = plan.model_copy(update={"idle_scripts": target.idle_scripts(plan)})
    if autostop:
        _explain(plan, autostop, asked_at, diagnostics)
    if is_done_by_up or (autostop and autostop.down):
        _warn_of_loss(plan, asked_at, diagnostics)
    return plan


def _explain(plan: Plan, autostop: AutostopPlan, asked_at: Span, diagnostics: Diagnostics) -> None:
    leftovers = target_named(plan.placement.cloud).what_halting_leaves(plan)
    is_seen = plan.idle_scripts and (plan.idle_scripts.mark or not plan.idle_scripts.wakes_at_boot)
    until = "the controller or `down` removes that" if autostop.down and is_seen else "`skyiac down`"
    diagnostics.note(asked_at, "autostop", f"{describe_autostop(autostop)}: {leftovers} until {until}")


def _warn_of_loss(plan: Plan, asked_at: Span, diagnostics: Diagnostics) -> None:
    if plan.jobs and not _mounts_something_durable(plan):
        message = "the cluster will be removed, and mounts no volume or bucket: whatever its jobs write is lost"
        hint = "write results to a volume or a mounted bucket, or upload them at the end of `run`"
        diagnostics.warning(asked_at, "nothing-durable", message, hint)


def _mounts_something_durable(plan: Plan) -> bool:
    buckets = plan.sources.buckets if plan.sources else ()
    return bool(plan.mounts) or any(
        each.persistent and each.mode != "COPY" and not each.is_read_only for each in buckets
    )
