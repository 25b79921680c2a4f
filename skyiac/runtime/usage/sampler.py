"""Samples a node's tasks, and watches its memory. Its command is `sample AGENT_DIR`, with the supervisor on stdin.

It is a process of its own, so that no daemon waits for `/proc` or a driver, and an idle node has none of its code.
"""

from __future__ import annotations

import math
import os
import signal
import socket
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Sequence

from skyiac.runtime import processes
from skyiac.runtime.channel import Channel
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop, Timer, cancel, clock
from skyiac.runtime.usage import cgroups, oom, pressure, procfs
from skyiac.runtime.usage.limits import Limits
from skyiac.runtime.usage.pressure import JobMemory, Memory
from skyiac.runtime.usage.task_usage import TaskUsage
from skyiac.runtime.wire import Message

if TYPE_CHECKING:
    from skyiac.runtime.usage.gpus import GpuReader, Reading

_MIN_PERIOD, _PERIOD, _MAX_PERIOD = 0.25, 2, 10
"""The shortest is for a task that has just started, and the longest for a thousand tasks."""
_CPU_SHARE, _CPU_SHARE_UNDER_PRESSURE, _CPU_SHARE_OF_PSS = 1 / 100, 1 / 10, 1 / 200
"""The parts of a core that sampling may take. It becomes less frequent before it takes more."""
_FASTEST_ALLOCATION = 16 << 30
"""Bytes a second. Free memory is read again before it could have run out at this rate."""
_MIN_WATCH_PERIOD = 0.02
_PSS_WAIT, _GPU_WAIT, _EXIT_WAIT = 0.05, 3, 10


def main(path: str) -> None:
    os.setsid()  # Linux shares CPU time out by session.
    loop = Loop()
    Sampler(loop, AgentDirectory(path), socket.socket(fileno=0))
    loop.run()
    os.killpg(0, signal.SIGKILL)  # With an nvidia-smi that hangs.


class Sampler:
    def __init__(self, loop: Loop, directory: AgentDirectory, stream: socket.socket) -> None:
        self._loop = loop
        self._settings = directory.read_settings()
        self._supervisor = Channel(loop, stream, self._on_message, loop.stop)
        self._finder = procfs.ProcessFinder(processes.Marks(directory.path))
        self._limits = Limits()
        self._own_adjustment = oom.own_adjustment()
        self._tasks: dict[str, TaskUsage] = {}
        self._gpus: GpuReader | None = None
        self._pss_reader: threading.Thread | None = None
        self._sample_timer: Timer | None = None
        self._watch_timer: Timer | None = None
        self._is_asking = self._awaits_gpus = False
        self._request: Message = {}
        """A client's request that is not answered yet."""
        self._cost = self._last_cost = 0.0
        """The CPU time of a sample, as the lesser of the last two, since one may have had to import code."""
        self._sampled_at = self._next_pss = self._gpus_wanted_until = 0.0
        self._exiting_since = math.inf
        self._headroom = math.inf
        """The headroom at the last sample."""

    def _on_message(self, message: Message, _: bytes) -> None:
        if message["op"] == "tasks":
            self._is_asking = False
            self._sample(message["tasks"])
        elif "request" in message:
            self._request = {"request": message["request"], "at": self._request.get("at", clock())}
            self._gpus_wanted_until = clock() + 2 * _GPU_WAIT
            self._ask_for_tasks()
        else:
            self._sample_after(_MIN_PERIOD, _CPU_SHARE)

    def _sample_after(self, pause: float, cpu_share: float) -> None:
        self._sample_at(self._sampled_at + min(max(pause, self._cost / cpu_share), _MAX_PERIOD))

    def _sample_at(self, moment: float) -> None:
        if self._sample_timer is None or moment < self._sample_timer.due:
            cancel(self._sample_timer)
            self._sample_timer = self._loop.later(moment - clock(), self._ask_for_tasks)

    def _ask_for_tasks(self) -> None:
        cancel(self._sample_timer)
        self._sample_timer = None
        if not self._is_asking:
            self._is_asking = True
            self._supervisor.send({"op": "tasks"})

    def _sample(self, tasks: Sequence[Message]) -> None:
        spent = time.thread_time()
        self._limits.refresh()
        before = self._limits.tightest()
        jobs = self._read_tasks(tasks, is_urgent=bool(before and before.headroom <= 0))
        memory = self._limits.tightest()  # Again, since a job that has ended meanwhile may have made room.
        level = self._protect(memory, jobs) if memory else 0
        reading = self._read_gpus()
        event = {
            "op": "usage",
            "tasks": {key: {**usage.now, "totals": usage.totals} for key, usage in self._tasks.items()},
            "oom_level": level,
            "oom_total": memory.total if memory else 0,
        }
        if self._request and self._awaits_gpus and clock() < self._request["at"] + _GPU_WAIT:
            self._sample_at(self._request["at"] + _GPU_WAIT)
        elif self._request:
            event.update(request=self._request["request"], node=self._describe_node(memory, reading))
            self._request = {}
        self._supervisor.send(event)
        cost = time.thread_time() - spent
        self._sampled_at, self._cost, self._last_cost = clock(), min(cost, self._last_cost), cost
        self._headroom = memory.headroom if memory else math.inf
        if tasks:
            youngest = self._sampled_at - max(task["started"] for task in tasks)
            self._sample_after(min(max(youngest, _MIN_PERIOD), _PERIOD), _CPU_SHARE)
        self._watch_memory()

    def _read_tasks(self, tasks: Sequence[Message], *, is_urgent: bool) -> list[JobMemory]:
        self._tasks = {task["key"]: self._tasks.get(task["key"]) or TaskUsage(task) for task in tasks}
        pids = self._finder.find({task["pid"]: task["serial"] for task in tasks}) if tasks else {}
        for task, usage in zip(tasks, self._tasks.values()):
            own = [pid for pid in pids.get(task["serial"], ()) if not (task["in_container"] and pid == task["pid"])]
            usage.task, usage.processes = task, procfs.read(own)
            usage.update_cpu(clock())
        if is_urgent or self._request or clock() >= self._next_pss:
            self._correct_for_sharing()
        return [usage.update_memory(_memory_in(usage.task["cgroup"])) for usage in self._tasks.values()]

    def _correct_for_sharing(self) -> None:
        """Read proportional sizes in a thread. If that is slow, the last corrections hold meanwhile."""
        due = [
            (usage, usage.processes)
            for usage in self._tasks.values()
            if not usage.task["cgroup"] and usage.shares_memory
        ]

        def correct() -> None:
            for usage, table in due:
                if (size := procfs.proportional_size(table)) is not None:
                    usage.correction = size - procfs.estimated_size(table)
            self._next_pss = clock() + time.thread_time() / _CPU_SHARE_OF_PSS

        if due and not (self._pss_reader and self._pss_reader.is_alive()):
            self._pss_reader = threading.Thread(target=correct, daemon=True)
            self._pss_reader.start()
            self._pss_reader.join(_PSS_WAIT)

    def _protect(self, memory: Memory, jobs: Sequence[JobMemory]) -> int:
        """End a job if one must end, and rank all for the kernel. Returns the level of that ranking."""
        others = pressure.held_by_others(memory, jobs)
        jobs = [
            job._replace(others_at_start=self._tasks[job.key].others_at_start.setdefault(memory.total, others))
            for job in jobs
        ]
        self._exiting_since = min(self._exiting_since, clock()) if any(job.is_exiting for job in jobs) else math.inf
        if clock() - self._exiting_since > _EXIT_WAIT:  # It is stuck, as in a driver.
            jobs = [job._replace(used=0, is_exiting=False) if job.is_exiting else job for job in jobs]
        offered = int(self._settings.members[self._settings.rank].memory_gib * (1 << 30))
        share = pressure.default_share(memory, offered, jobs)
        if victim := pressure.choose_victim(memory, jobs, share):
            cause = {"by": "sampler", "used": victim.used, "share": share, **memory._asdict()}
            totals = self._tasks[victim.key].totals
            self._supervisor.send({"op": "kill", "task": victim.key, "cause": cause, "totals": totals})
            self._supervisor.flush()
        level, offsets = pressure.kernel_ranking(memory, jobs, share)
        for usage, offset in zip(self._tasks.values(), offsets):
            value = oom.adjustment(self._own_adjustment, offset, memory.total)
            for process in usage.processes:
                if usage.adjusted.get(process.pid) != value:
                    _set_adjustment(process.pid, value)
            usage.adjusted = {process.pid: value for process in usage.processes}
        return level

    def _watch_memory(self) -> None:
        """Read only the free memory, which is cheap, and sample whenever a third of the headroom has gone."""
        cancel(self._watch_timer)
        if not self._tasks or (memory := self._limits.tightest()) is None:
            return
        if memory.headroom < self._headroom * 2 / 3 and self._headroom > 0:
            self._ask_for_tasks()
        elif memory.headroom <= 0:
            self._sample_after(_MIN_WATCH_PERIOD, _CPU_SHARE_UNDER_PRESSURE)
        self._headroom = max(self._headroom, memory.headroom)
        pause = max(memory.headroom / _FASTEST_ALLOCATION, _MIN_WATCH_PERIOD)
        self._watch_timer = self._loop.later(pause, self._watch_memory)

    def _read_gpus(self) -> Reading | None:
        users = [usage for usage in self._tasks.values() if usage.task["devices"]]
        is_asked = clock() < self._gpus_wanted_until and self._settings.members[self._settings.rank].devices
        self._awaits_gpus = False
        if not (users or is_asked):
            if self._gpus is not None:
                self._gpus.is_wanted.clear()
            return None
        from skyiac.runtime.usage.gpus import MAX_AGE

        reader = self._gpus or self._start_gpu_reader()
        reader.needs_processes = any(usage.task["shares_device"] for usage in users)
        reader.is_wanted.set()
        reading = reader.latest if reader.latest and clock() - reader.latest.at < MAX_AGE else None
        self._awaits_gpus = reading is None or any(reading.at < usage.task["started"] for usage in users)
        for usage in users:
            usage.update_gpus(reading, MAX_AGE)
        return reading

    def _start_gpu_reader(self) -> GpuReader:
        from skyiac.runtime.usage.gpus import GpuReader

        def on_reading() -> None:
            os.read(readings, 4096)
            if self._awaits_gpus:
                self._ask_for_tasks()
            elif self._gpus is not None:
                self._read_gpus()

        readings, signal_reading = os.pipe()
        self._loop.watch(readings, on_reading)
        self._gpus = GpuReader({**os.environ, **self._settings.env}, lambda: os.write(signal_reading, b"."))
        return self._gpus

    def _describe_node(self, memory: Memory | None, reading: Reading | None) -> Message:
        devices = [device for _, device in self._settings.members[self._settings.rank].devices]
        gpus = {device: gpu for device in devices if reading and (gpu := reading.find(device))}
        return {
            "memory_available_bytes": memory and memory.available,
            "gpus": {device: (gpu.utilization, gpu.memory_used, gpu.memory_total) for device, gpu in gpus.items()},
        }


def _memory_in(cgroup: str | None) -> int | None:
    stat = cgroups.counters(f"{cgroup}/memory.stat") if cgroup else {}
    return stat["anon"] + stat["shmem"] if stat else None


def _set_adjustment(pid: int, value: int) -> None:
    with suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "wb", buffering=0) as file:
        file.write(b"%d" % value)
