"""Slurm's reasons why a job is pending."""

from __future__ import annotations

import re
import time

from skyiac.runtime.slurm.commands import Job

_NEVER = {
    "PartitionNodeLimit": "the partition does not allow that number of nodes",
    "PartitionTimeLimit": "the partition does not allow that much time",
    "PartitionConfig": "the partition has no such nodes, or not that many",
    "BadConstraints": "no node meets its constraints",
    "InvalidAccount": "its account is not valid",
    "InvalidQOS": "its QOS is not valid",
    "AccountNotAllowed": "the partition does not admit its account",
    "QOSNotAllowed": "the partition does not admit its QOS",
    "DependencyNeverSatisfied": "its dependency can no longer be met",
    "JobHoldMaxRequeue": "Slurm holds it, since it was queued again too often",
    "launch_failed_requeued_held": "Slurm holds it, since a node failed to start it",
}
_LIMIT_OF_ONE_JOB = re.compile(r"(QOS|Assoc)(Max\w+Per(Job|Node)(Limit)?|Min\w+)")


def why_never(reason: str) -> str | None:
    """Why a job with this reason cannot start however long it waits, if it cannot."""
    if _LIMIT_OF_ONE_JOB.fullmatch(reason):
        return "it breaks a limit of its QOS or account"
    return _NEVER.get(reason.replace(" ", "_"))


def is_stuck(job: Job) -> bool:
    return job.state == "PENDING" and bool(why_never(job.reason))


def describe(job: Job, now: float) -> str:
    """What a job that runs no agent is doing."""
    if job.state != "PENDING":
        doing = {"RUNNING": "starting", "CONFIGURING": "starting", "COMPLETING": "ending"}.get(job.state)
        return f"Slurm job {job.id} is {doing or job.state.lower()}"
    text = f"Slurm job {job.id} is pending" + (f" ({job.reason})" if job.reason != "None" else "")
    if never := why_never(job.reason):
        return f"{text}, and cannot start: {never}"
    if job.starts_at and job.starts_at > now:
        return f"{text}; Slurm expects it to start by {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(job.starts_at))}"
    return text
