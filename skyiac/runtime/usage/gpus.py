"""Reads the node's GPUs in a thread, since a driver that is in trouble blocks its callers, at times for ever."""

from __future__ import annotations

import os
import shutil
import threading
import time
from typing import Callable, Mapping, NamedTuple, Sequence

from skyiac.runtime import programs
from skyiac.runtime.launch import SYSTEM_PATH
from skyiac.runtime.loop import clock
from skyiac.runtime.usage.nvml import Gpu, Nvml

MAX_AGE = 15
"""Seconds after which a reading counts as missing."""
_PERIOD, _MAX_PERIOD, _TIMEOUT = 1, 5, 20
_MOUNTED_DRIVER = "/usr/local/nvidia"  # Where GKE puts it.


class Reading(NamedTuple):
    at: float
    gpus: Sequence[Gpu]

    def find(self, device: str) -> Gpu | None:
        """The GPU that this entry of `CUDA_VISIBLE_DEVICES` names: an index, or the start of a UUID."""
        return next(
            (gpu for gpu in self.gpus if device == gpu.id or (device[4:] and gpu.uuid.startswith(device))), None
        )


class GpuReader:
    def __init__(self, environment: Mapping[str, str], on_reading: Callable[[], object]) -> None:
        self.latest: Reading | None = None
        self.needs_processes = False
        self.is_wanted = threading.Event()
        self._environment = environment
        self._on_reading = on_reading
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        directories = [
            *filter(None, self._environment.get("LD_LIBRARY_PATH", "").split(":")),
            f"{_MOUNTED_DRIVER}/lib64",
        ]
        nvml = None
        while self.is_wanted.wait():
            began, spent = clock(), _cpu_time()
            nvml = nvml or Nvml.load(directories)
            gpus = nvml.read(with_processes=self.needs_processes) if nvml else self._ask_nvidia_smi()
            self.latest = Reading(began, gpus)
            self._on_reading()
            time.sleep(min(max(_PERIOD, 50 * (_cpu_time() - spent)), _MAX_PERIOD))

    def _ask_nvidia_smi(self) -> list[Gpu]:
        path = f"{self._environment.get('PATH', SYSTEM_PATH)}:{SYSTEM_PATH}:{_MOUNTED_DRIVER}/bin"
        if (program := shutil.which("nvidia-smi", path=path)) is None:
            return []

        def query(option: str) -> str:
            return programs.run(
                [program, option, "--format=csv,noheader,nounits"], self._environment, timeout=_TIMEOUT
            ).stdout

        gpus = query("--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total")
        return parse(gpus, query("--query-compute-apps=gpu_uuid,pid,used_memory") if self.needs_processes else "")


def parse(gpus: str, processes: str) -> list[Gpu]:
    """The GPUs in the output of nvidia-smi's two queries.

    A value that it lacks is a phrase such as `[N/A]`, and its errors stand between the rows.
    """
    by_uuid: dict[str, dict[int, int]] = {}
    for uuid, pid, used in _rows(processes, 3):
        if pid.isdigit() and used.isdigit():
            by_uuid.setdefault(uuid, {})[int(pid)] = int(used) << 20
    return [
        Gpu(index, uuid, _number(busy, 1), _number(used, 1 << 20), _number(total, 1 << 20), by_uuid.get(uuid, {}))
        for index, uuid, busy, used, total in _rows(gpus, 5)
        if index.isdigit()
    ]


def _rows(text: str, width: int) -> list[list[str]]:
    rows = ([cell.strip() for cell in line.split(",")] for line in text.splitlines())
    return [row for row in rows if len(row) == width]


def _number(text: str, unit: int) -> int | None:
    return int(text) * unit if text.isdigit() else None


def _cpu_time() -> float:
    times = os.times()
    return time.thread_time() + times.children_user + times.children_system
