"""The record that each action writes. It is written first, so that an action which is interrupted can be finished."""

from dataclasses import replace
from datetime import datetime, timezone

from skyiac.compiler.plan import Cost, Plan
from skyiac.lifecycle.actions import Cause, Launch, RecordProgress, Remove, Shutdown
from skyiac.state.queued_launch import QueuedLaunch
from skyiac.state.record import Record

SAVE_RETRY_SECONDS = 600
"""How long an unattended removal tries to save a cluster that bills meanwhile."""
_SPACED_RETRIES = 2


def after_progress(record: Record, action: RecordProgress) -> Record:
    outcome = action.outcome and action.outcome.value
    return replace(
        record, outcome=outcome, has_other_jobs=action.has_other_jobs, queued=None, queue_lost_at=action.queue_lost_at
    )


def after_shutdown(record: Record, action: Shutdown) -> Record:
    plan = Plan.model_validate(record.plan).switched(stopped=True)
    if action.cause is Cause.JOB_ENDED:  # Its nodes run until they are deleted.
        plan = plan.model_copy(update={"cost": plan.cost.model_copy(update={"hourly": record.summary.hourly})})
    return replace(
        record,
        plan=plan.to_json(),
        since=datetime.fromtimestamp(action.at, timezone.utc).isoformat(),
        outcome=action.outcome and action.outcome.value,
        rest="down" if isinstance(action, Remove) else "stop",
        attempts=0,
        failed_saves=0,
        queued=None,
    )


def after_failed_save(record: Record, now: float) -> Record:
    """Counts only failures that are minutes apart, so that neither quick rounds nor one late round use up the time."""
    is_counted = not record.failed_saves or abs(now - record.save_failed_at) >= SAVE_RETRY_SECONDS / _SPACED_RETRIES
    return replace(record, failed_saves=record.failed_saves + 1, save_failed_at=now) if is_counted else record


def is_save_given_up(record: Record) -> bool:
    return record.failed_saves > _SPACED_RETRIES


def after_deletion(record: Record) -> Record:
    """Returns the record of a removed cluster once its resources are deleted: it costs nothing, and holds no volume."""
    plan = Plan.model_validate(record.plan).model_copy(update={"cost": Cost(hourly=0), "mounts": ()})
    return replace(record, plan=plan.to_json())


def for_launch(record: Record, action: Launch, now: float) -> Record:
    outcome = action.outcome and action.outcome.value
    record = replace(record, autostopped_at=action.stopped_at or record.autostopped_at)
    return replace(record, attempts=action.failures + 1, tried_at=now, outcome=outcome, rest=None)


def for_attempt(launch: QueuedLaunch, plan: Plan, run: str, now: float) -> Record:
    """Returns the record of an attempt at a queued launch. It counts as failed until it has succeeded."""
    begun = replace(launch, attempt=run, failures=launch.failures + 1, tried_at=now)
    changes = {"run": run, "plan": plan.to_json(), "attempts": begun.failures, "tried_at": now}
    return Record.from_json(launch.record | changes | {"voids": None, "autostopped_at": None}).with_queued(begun)


def after_failure(launch: QueuedLaunch, reason: str, now: float, *, is_shortage: bool) -> QueuedLaunch:
    errors = 0 if is_shortage else launch.errors + 1
    return replace(launch, reason=reason, failures=launch.failures + 1, errors=errors, tried_at=now, attempt=None)


def while_pending(launch: QueuedLaunch, existing: Record | None, run: str) -> Record:
    """Returns the record of a cluster that waits. `existing` describes its resources, if it has any."""
    asked = Record.from_json(launch.record)
    if existing is None:
        plan = Plan.model_validate(asked.plan).model_copy(update={"stopped": True, "cost": Cost(hourly=0)})
        record = replace(asked, plan=plan.to_json(), fallbacks=[], autostopped_at=None)
    else:  # It belongs to whoever queued it, who is then also the one that a limit for each user counts.
        whose = {name: getattr(asked, name) for name in ("owner", "file", "folder", "remotes", "last_up")}
        record = replace(existing, **whose)
    return replace(record, run=run, attempts=0, voids=None).with_queued(replace(launch, attempt=None))
