"""Adds the usage of ranks and attempts up to that of a job. Pure."""

from __future__ import annotations

from typing import Iterable

from skyiac.runtime.wire import Message


def job_usage(earlier: Message | None, ranks: Iterable[Message]) -> Message:
    """A job's usage, from that of its `earlier` phases and attempts, and the totals of the ranks that run now.

    Times add up. Peaks add up over ranks, which run at once, and not over attempts. The result is stored, with
    `gpu_seconds` as the weight of its mean utilisation.
    """
    usage = dict(earlier or ())
    sums: dict[str, float] = {}
    for totals in ranks:
        for name, value in totals.items():
            if value is not None:
                sums[name] = sums.get(name, 0) + value
    usage["cpu_seconds"] = round(usage.get("cpu_seconds", 0) + sums.get("cpu_seconds", 0), 3)
    for name in ("peak_memory_bytes", "peak_gpu_memory_bytes"):
        if name in sums:
            usage[name] = max(usage.get(name, 0), sums[name])
    if sums.get("gpu_seconds"):
        busy = usage.get("gpu_utilization", 0) * usage.get("gpu_seconds", 0) + 100 * sums["gpu_busy_seconds"]
        seconds = usage.get("gpu_seconds", 0) + sums["gpu_seconds"]
        usage.update(gpu_utilization=round(busy / seconds, 1), gpu_seconds=round(seconds, 4))
    return usage
