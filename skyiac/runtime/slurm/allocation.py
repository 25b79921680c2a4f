"""Submits and cancels a cluster's allocation. The client calls these through `admin`, and may repeat any."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any, Callable, Mapping

from skyiac.runtime import guest
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import remove
from skyiac.runtime.machine import login
from skyiac.runtime.slurm import reasons, site, tickets
from skyiac.runtime.slurm.cluster import Cluster, write_json
from skyiac.runtime.slurm.commands import Job, Slurm
from skyiac.runtime.wire import AgentError, Message

_FRESH_SECONDS = 1
_VERDICT_PAUSES = (0.5, 1, 2)
"""Between the looks at a new job, until the scheduler has started it or given its reason."""
_START_SECONDS = 10
_END_SECONDS = 300
_MAX_PAUSE = 5


def describe(cluster: Cluster) -> Message:
    job = cluster.current_job(_FRESH_SECONDS)
    if job is None:
        return {"job": None, "problem": cluster.why_ended()}
    if reasons.is_stuck(job):
        return {"job": job.id, "problem": reasons.describe(job, time.time())}
    is_halting = job.state != "PENDING" and AutostopState(cluster.agent(0)).report
    is_over = job.state == "COMPLETING" or is_halting
    return {"job": job.id, "problem": f"Slurm job {job.id} is ending" if is_over else None}


def submit(path: str) -> Message:
    """Give the cluster an allocation, unless it has one. Returns its `job`, and why it is `waiting`."""
    cluster = Cluster(path)
    slurm = cluster.slurm
    if AutostopState(cluster.agent(0)).report:
        cancel(cluster, slurm)
    jobs = _poll(cluster, slurm, lambda jobs: all(job.state != "COMPLETING" for job in jobs))
    if jobs and reasons.is_stuck(jobs[0]):
        cancel(cluster, slurm)
        jobs = []
    if is_new := not jobs:
        for rank in range(cluster.request["num_nodes"]):
            AutostopState(cluster.agent(rank)).resume()
        _set_job(cluster, _sbatch(cluster, slurm))
    job = _await_verdict(cluster, slurm) if is_new else _keep_one(cluster, slurm, jobs)
    if job is None:
        raise AgentError("allocation-failed", cluster.why_ended())
    if job.state == "PENDING" and (never := reasons.why_never(job.reason)):
        cancel(cluster, slurm)
        hint = "ask for less, or name another partition; `skyiac check slurm` lists their limits"
        raise AgentError("does-not-fit", f"Slurm would never start the allocation ({job.reason}): {never}", hint)
    deadline = time.monotonic() + _START_SECONDS
    while job.state == "RUNNING" and not _is_serving(cluster) and time.monotonic() < deadline:
        time.sleep(0.05)
    return {"job": job.id, "waiting": None if _is_serving(cluster) else reasons.describe(job, time.time())}


def give_back(path: str) -> None:
    cancel(cluster := Cluster(path), cluster.slurm)


def cancel(cluster: Cluster, slurm: Slurm) -> None:
    """Cancel the allocation, and wait until none of its processes is left."""

    def is_gone(jobs: list[Job]) -> bool:
        if alive := [job.id for job in jobs if job.state != "COMPLETING"]:  # Also one that has queued itself again.
            slurm.run("scancel", *alive)
        return not jobs

    with suppress(OSError):  # A full disk must not keep an allocation.
        _set_job(cluster, None)
    _poll(cluster, slurm, is_gone)


def delete(where: Mapping[str, Any], path: str) -> None:
    cluster, env = Cluster(path), login.environment()
    site.require(where, env)
    remove(cluster.request_file)
    cancel(cluster, Slurm(env))
    holders = [each.content for each in tickets.all_of(cluster) if not each.is_allocation]
    guest.remove_tree(cluster.tickets)
    deadline = time.monotonic() + _START_SECONDS
    while any(tickets.is_running_here(cluster, each) for each in holders) and time.monotonic() < deadline:
        time.sleep(0.05)
    guest.remove_tree(cluster.path)
    site.tidy(where["root"])


def _sbatch(cluster: Cluster, slurm: Slurm) -> str:
    options = ["--parsable", f"--job-name={cluster.job_name}", f"--chdir={cluster.path}"]
    try:
        return slurm.run("sbatch", *options, stdin=cluster.request["script"]).split()[-1].partition(";")[0]
    except AgentError as error:
        if jobs := cluster.own(slurm.jobs()):  # A busy controller can take a job, and answer too late.
            return jobs[0].id
        hint = "check the task's `resources`, and `slurm.sbatch_options` for the account and QOS that the site wants"
        raise AgentError("allocation-refused", str(error), hint) from None


def _await_verdict(cluster: Cluster, slurm: Slurm) -> Job | None:
    """A reason that would be final must be given twice, since the first is only that of the submission."""
    job = None
    for pause in _VERDICT_PAUSES:
        time.sleep(pause)
        before, job = job, _keep_one(cluster, slurm, cluster.own(slurm.jobs()))
        if job is None or job.state != "PENDING":
            break
        if job.reason != "None" and (not reasons.why_never(job.reason) or (before and before.reason == job.reason)):
            break
    return job


def _keep_one(cluster: Cluster, slurm: Slurm, jobs: list[Job]) -> Job | None:
    """An `up` that was killed may have submitted one too. One that runs is kept, or else the oldest."""
    if not jobs:
        return None
    kept, *others = sorted(jobs, key=lambda job: job.state != "RUNNING")
    if others:
        slurm.run("scancel", *(job.id for job in others))
    _set_job(cluster, kept.id)
    return kept


def _poll(cluster: Cluster, slurm: Slurm, is_done: Callable[[list[Job]], bool]) -> list[Job]:
    deadline, pause = time.monotonic() + _END_SECONDS, 0.5
    while not is_done(jobs := cluster.own(slurm.jobs())):
        if time.monotonic() > deadline:
            message = f"Slurm job {jobs[0].id} is still {jobs[0].state.lower()} after {_END_SECONDS} s"
            raise AgentError("allocation-stuck", message, "try again later, or tell the site's administrators")
        time.sleep(pause)
        pause = min(pause * 1.5, _MAX_PAUSE)
    return jobs


def _set_job(cluster: Cluster, job_id: str | None) -> None:
    if (request := cluster.request) and request.get("job") != job_id:
        write_json(cluster.request_file, {**request, "job": job_id, "changed_at": time.time()})


def _is_serving(cluster: Cluster) -> bool:
    return any(ticket.is_allocation and "nodes" in ticket.content for ticket in tickets.all_of(cluster))
