"""Asks the queue how the task's own jobs stand."""

from collections.abc import Sequence

from skyiac.client.client import Client
from skyiac.client.jobs import Job, JobStatus
from skyiac.provider.job_properties import JobOutputs


def with_jobs(client: Client, known: JobOutputs, ids: list[int], task_ids: Sequence[str] = ()) -> JobOutputs:
    """Return the outputs with `ids` as the task's own jobs. One that it had already keeps its task id."""
    if not task_ids:
        had = dict(zip(known.ids, known.task_ids, strict=False))
        task_ids = [had.get(number, new) for number, new in zip(ids, client.task_ids(ids), strict=True)]
    return observe(client, known.model_copy(update={"ids": ids, "task_ids": list(task_ids)}))


def observe(client: Client, known: JobOutputs) -> JobOutputs:
    own, earlier = _latest_retries(client, known.ids), client.jobs(known.earlier) if known.earlier else []
    live = [job for job in (*earlier, *own) if not job.status.is_final and job.status is not JobStatus.CANCELLING]
    succeeded = {job.id: job.nodes or range(job.num_nodes) for job in own if job.status is JobStatus.SUCCEEDED}
    return JobOutputs(
        ids=known.ids,
        task_ids=known.task_ids,
        last_submitted=known.last_submitted or max(known.ids, default=0),
        done_before=known.done_before,
        setup_digests=known.setup_digests,
        latest=[job.id for job in own],
        earlier=sorted({job.id for job in live}.intersection(known.earlier)),
        waiting=[job.id for job in live if job.attempts == 0],
        running=[job.id for job in live if job.attempts > 0],
        succeeded=list(succeeded),
        ranks=[[rank for rank in ranks if rank] for ranks in succeeded.values()],
        lost=[number for number in known.lost if number in succeeded],
        has_failed=all(job.status.is_final for job in own) and len(succeeded) < len(own),
        setup_failed=any(job.status is JobStatus.FAILED_SETUP for job in own),
    )


def _latest_retries(client: Client, ids: Sequence[int]) -> list[Job]:
    jobs = client.jobs(ids) if ids else []
    while retries := [job.retried_by for job in jobs if job.retried_by]:
        found = {job.id: job for job in client.jobs(retries)}
        jobs = [found[job.retried_by] if job.retried_by else job for job in jobs]
    return jobs
