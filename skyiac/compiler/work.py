"""Lowers a task's files and its job, which do not depend on where it runs."""

from collections.abc import Iterator, Mapping

from skyiac.compiler.diagnostics import Span
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.tpus import hosts_of, on_each_host
from skyiac.compiler.model.values import plain_number
from skyiac.compiler.plan import JobPlan, Upload

WORKDIR = "~/sky_workdir"


def local_sources(task: Task) -> Iterator[tuple[str, str, Span]]:
    """Yield the source, destination and place of each local path that the task sends to its nodes."""
    if isinstance(task.workdir, str):
        yield task.workdir, WORKDIR, task.span("workdir")
    for copy in task.copies:
        yield copy.source, copy.path, task.span("file_mounts", copy.path)
    for disk in task.candidates[0].disks:  # One with a source is a file mount, and so the same in every candidate.
        if disk.source:
            yield disk.source, f"{disk.path}/data", disk.span("source")


def lower_uploads(task: Task, digests: Mapping[str, str]) -> tuple[Upload, ...]:
    """Return the task's uploads. `digests` has the digest of each by its destination."""
    return tuple(
        Upload(
            source=source,
            destination=destination,
            digest=digests[destination],
            is_workdir=(source, destination) == (task.workdir, WORKDIR),
        )
        for source, destination, _ in local_sources(task)
    )


def lower_job(task: Task, resources: Resources, name: str | None) -> JobPlan:
    recovery, accelerator = resources.job_recovery, resources.accelerators and on_each_host(resources.accelerators)
    idle = task.job.min_gpu_utilization
    return JobPlan(
        name=task.name or name,
        setup=task.setup or None,
        run=task.run or "",
        envs=dict(sorted(task.envs.items())),
        secrets=task.secrets,
        cpus=resources.cpus.amount if resources.cpus else None,
        memory_gib=reserved_memory(resources),
        accelerator=accelerator.name if accelerator else None,
        accelerator_count=accelerator.count if accelerator else None,
        num_nodes=task.num_nodes * hosts_of(resources.accelerators),
        priority=task.job.priority,
        preemptible=task.job.preemptible,
        max_runtime=task.job.max_runtime,
        grace=task.job.grace,
        max_restarts=recovery.max_restarts_on_errors if recovery else 0,
        recover_on_exit_codes=recovery.recover_on_exit_codes if recovery else (),
        setup_inputs=task.job.setup_inputs,
        depends_on=task.depends_on,
        min_gpu_utilization={"percent": idle.percent, "window": idle.window} if idle else None,
    )


def reserved_memory(resources: Resources) -> float:
    """Return the memory that a job reserves, in GiB."""
    if resources.memory is None:
        return 0
    return resources.memory.for_cpus(resources.cpus.amount if resources.cpus else 1).amount


def asked_accelerators(resources: Resources) -> dict[str, int | float] | None:
    asked = resources.accelerators and on_each_host(resources.accelerators)
    return {asked.name: plain_number(asked.count)} if asked else None
