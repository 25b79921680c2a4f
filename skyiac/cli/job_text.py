"""Jobs and sweeps in words."""

import shlex
import textwrap
from collections.abc import Mapping

from skyiac.client.jobs import Job, JobStatus
from skyiac.text import printable

_COUNTED_AS = {
    JobStatus.SUCCEEDED: "succeeded",
    JobStatus.FAILED: "failed",
    JobStatus.FAILED_SETUP: "failed",
    JobStatus.CANCELLED: "cancelled",
    JobStatus.RUNNING: "running",
    JobStatus.STARTING: "running",
    JobStatus.SETTING_UP: "running",
    JobStatus.CANCELLING: "cancelling",
    JobStatus.RECOVERING: "recovering",
    JobStatus.PENDING: "waiting",
}


def summary(job: Job) -> str:
    about = ", ".join(filter(None, (job.name, params(job))))
    name, details = f" ({about})" if about else "", f": {job.details}" if job.details else ""
    return printable(f"Job {job.id}{name} {job.status}{details}")


def params(job: Job) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in job.sweep.params.items()) if job.sweep else ""


def usage(job: Job) -> str:
    """What an ended job used, such as `2m 3s, CPU time 8m 0s, peak memory 1.2 GiB`, if that was measured."""
    used = job.usage
    if not (job.started_at and job.ended_at) or used.cpu_seconds is None:
        return ""
    elapsed = (job.ended_at - job.started_at).total_seconds()
    parts = [
        duration(elapsed),
        f"CPU time {duration(used.cpu_seconds)}",
        used.peak_memory_bytes and f"peak memory {size(used.peak_memory_bytes)}",
        used.gpu_utilization is not None and f"GPUs {used.gpu_utilization:.0f}% busy",
        used.peak_gpu_memory_bytes and f"peak GPU memory {size(used.peak_gpu_memory_bytes)}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def source(job: Job) -> str:
    """The command that submitted a job, with its YAML indented below."""
    yaml = textwrap.indent("\n".join(map(printable, (job.yaml or "").splitlines())), "    ")
    return printable(job.entrypoint or "submitted from Python") + (f"\n{yaml}" if job.yaml else "")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def counts(by_status: Mapping[JobStatus, int]) -> str:
    """Such as `18 succeeded, 3 failed, 3 running`."""
    totals = dict.fromkeys(_COUNTED_AS.values(), 0)
    for status, count in by_status.items():
        totals[_COUNTED_AS[status]] += count
    return ", ".join(f"{count} {word}" for word, count in totals.items() if count)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d {hours}h" if days else f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"
