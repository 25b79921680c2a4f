"""Finds out how the jobs that a change has submitted start."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from skyiac.client.jobs import Job, JobStatus
from skyiac.deploy.apply.update import UpResult
from skyiac.deploy.clusters.connection import client_for
from skyiac.deploy.preview.proposal import Proposal
from skyiac.errors import SkyiacError
from skyiac.tokens import JOB

_POLL_SECONDS = 0.5
_FIRST_SECONDS = 5
"""A job is watched for this long in any case, since most that fail do so at once."""


class StartedJob(NamedTuple):
    cluster: str
    id: int | None
    status: str
    details: str | None

    @property
    def has_failed(self) -> bool:
        return self.status in (JobStatus.FAILED.value, JobStatus.FAILED_SETUP.value)


def await_starts(proposal: Proposal, result: UpResult, seconds: float) -> Iterator[StartedJob]:
    """Yields each new job once its setup is over, or after `seconds`. One that waits for its turn is not awaited."""
    began = time.monotonic()

    def is_starting(job: Job) -> bool:
        elapsed, is_setting_up = time.monotonic() - began, job.status in (JobStatus.STARTING, JobStatus.SETTING_UP)
        return not job.status.is_final and elapsed < (seconds if is_setting_up else min(seconds, _FIRST_SECONDS))

    yield from (StartedJob(name, None, "PENDING", reason) for name, reason in result.pending.items())
    for each in proposal.stacks:
        name, earlier = each.desired.stack.name, each.state.outputs_of(JOB).get("ids", ())
        is_new_head = any(change.op != "update" and change.type == JOB for change in each.preview.changes)
        if not (ids := [number for number in result.jobs.get(name, ()) if is_new_head or number not in earlier]):
            continue
        try:
            with client_for(proposal.store, name) as client:
                while any(map(is_starting, jobs := client.jobs(ids))):
                    time.sleep(_POLL_SECONDS)
        except SkyiacError as error:
            yield StartedJob(name, ids[0], "UNKNOWN", error.message)
        else:
            yield from (StartedJob(name, job.id, job.status.value, job.details) for job in jobs)
