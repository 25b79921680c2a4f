"""Turns the readings of one task into its current usage and its totals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

from skyiac.runtime.usage import procfs
from skyiac.runtime.usage.pressure import JobMemory
from skyiac.runtime.usage.procfs import ProcessUsage
from skyiac.runtime.wire import Message

if TYPE_CHECKING:
    from skyiac.runtime.usage.gpus import Reading

_NEGLIGIBLE = 8 << 20
_MIN_CPU_INTERVAL = 0.1
"""Over a shorter one, the kernel's ticks of 10 ms give no useful rate."""


class TaskUsage:
    """`task` is as `Task.describe` gives it. The totals go on from those of an earlier sampler."""

    def __init__(self, task: Message) -> None:
        self.task = task
        self.totals: Message = {"cpu_seconds": 0, **task.get("totals", {})}
        self.now: Message = dict.fromkeys(("cpus", "memory_bytes", "gpu_utilization", "gpu_memory_bytes"))
        self.processes: Sequence[ProcessUsage] = ()
        self.correction = 0
        """The proportional size minus the estimated one, when that was last read."""
        self.adjusted: dict[int, int] = {}
        """The `oom_score_adj` that each process was given."""
        self.others_at_start: dict[int, int] = {}
        """The first `pressure.held_by_others`, by the total that it is part of: the machine's, or a cgroup's limit."""
        self._cpu_before = (0, task["started"]) if "cpu_seconds" not in task.get("totals", ()) else None
        self._lost_cpu = 0.0
        self._was_cpu_missing = False
        self._gpu_read_at: float | None = None
        self._idle_since: float | None = None

    @property
    def shares_memory(self) -> bool:
        return len(self.processes) > 1 and procfs.possibly_shared(self.processes) > _NEGLIGIBLE

    def update_cpu(self, now: float) -> None:
        total = self.totals["cpu_seconds"]
        seen = self.task["cpu_seconds"] + sum(process.cpu_seconds for process in self.processes) + self._lost_cpu
        # A child's time passes to its parent, so one sample can miss it. If nobody waited for it, all later ones do.
        if seen < total and self._was_cpu_missing:
            self._lost_cpu += total - seen
        self._was_cpu_missing = seen < total and not self._was_cpu_missing
        total = self.totals["cpu_seconds"] = max(total, round(seen, 3))
        if self._cpu_before is None:
            self._cpu_before = total, now
        elif (interval := now - self._cpu_before[1]) >= _MIN_CPU_INTERVAL:
            self.now["cpus"], self._cpu_before = round((total - self._cpu_before[0]) / interval, 2), (total, now)

    def update_memory(self, counted_by_cgroup: int | None) -> JobMemory:
        sizes = [process.anonymous + process.shared for process in self.processes]
        if not self.shares_memory:
            self.correction = 0
        used = counted_by_cgroup or min(max(procfs.estimated_size(self.processes) + self.correction, 0), sum(sizes))
        self.now["memory_bytes"] = used
        self._keep_peak("peak_memory_bytes", used)
        self._keep_peak("peak_file_bytes", max((process.files for process in self.processes), default=0))
        is_exiting = self.task["is_killed"] or any(process.is_exiting for process in self.processes)
        return JobMemory(self.task["key"], self.task["requested"], used, max(sizes, default=0), is_exiting)

    def update_gpus(self, reading: Reading | None, max_gap: float) -> None:
        """Take a reading of the node's GPUs, or None if there is no recent one."""
        if reading and (reading.at == self._gpu_read_at or reading.at < self.task["started"]):
            return
        gpus = [gpu for device in self.task["devices"] if reading and (gpu := reading.find(device))]
        rates = [gpu.utilization for gpu in gpus if gpu.utilization is not None]
        if self.task["shares_device"]:
            sizes = [gpu.processes[each.pid] for gpu in gpus for each in self.processes if each.pid in gpu.processes]
        else:
            sizes = [gpu.memory_used for gpu in gpus if gpu.memory_used is not None]
        self.now["gpu_utilization"] = round(sum(rates) / len(rates), 1) if rates else None
        self.now["gpu_memory_bytes"] = sum(sizes) if sizes else None
        if sizes:
            self._keep_peak("peak_gpu_memory_bytes", sum(sizes))
        self.now.pop("gpu_idle_seconds", None)
        if reading is None:
            self._idle_since = None
            return
        gap, self._gpu_read_at = reading.at - (self._gpu_read_at or self.task["started"]), reading.at
        if rates:
            seconds = min(gap, max_gap)
            for name, amount in (("gpu_seconds", len(rates)), ("gpu_busy_seconds", sum(rates) / 100)):
                self.totals[name] = round(self.totals.get(name, 0) + amount * seconds, 4)
        self.now["has_unreadable_gpu"] = len(rates) < len(self.task["devices"])
        if self.now["has_unreadable_gpu"] or max(rates) >= self.task["idle_below"]:
            self._idle_since = None
            return
        if self._idle_since is None or gap > max_gap:
            self._idle_since = reading.at
        self.now["gpu_idle_seconds"] = reading.at - self._idle_since

    def _keep_peak(self, name: str, value: int) -> None:
        self.totals[name] = max(self.totals.get(name, 0), value)
