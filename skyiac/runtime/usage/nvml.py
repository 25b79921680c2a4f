"""Reads GPUs through NVML, the driver's library. Unlike `nvidia-smi`, it needs no new process for each reading."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from ctypes import byref, c_uint, c_ulonglong, c_void_p
from typing import NamedTuple, Sequence

_LIBRARY = "libnvidia-ml.so.1"
_SUCCESS = 0
_UUID_SIZE = 96
_MAX_PROCESSES = 1024
_NOT_AVAILABLE = c_ulonglong(-1).value


class Gpu(NamedTuple):
    """One reading of a GPU. What the driver does not tell, such as the utilisation under MIG, is None."""

    id: str
    uuid: str
    utilization: float | None
    memory_used: int | None
    memory_total: int | None
    processes: dict[int, int]
    """Bytes by pid, as the machine's first pid namespace has it."""


class _Utilization(ctypes.Structure):
    _fields_ = (("gpu", c_uint), ("memory", c_uint))


class _Memory(ctypes.Structure):
    _fields_ = (("total", c_ulonglong), ("free", c_ulonglong), ("used", c_ulonglong))


class _MemoryV2(ctypes.Structure):
    _fields_ = (("version", c_uint), *((name, c_ulonglong) for name in ("total", "reserved", "free", "used")))


class _Process(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("used", c_ulonglong), ("gpu_instance", c_uint), ("compute_instance", c_uint))


class Nvml:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    @classmethod
    def load(cls, directories: Sequence[str]) -> Nvml | None:
        """The library, from `directories` or the system's own. None if it is missing, or does not fit the driver."""
        for path in (*(f"{directory}/{_LIBRARY}" for directory in directories), _LIBRARY):
            with suppress(OSError):
                if (nvml := cls(ctypes.CDLL(path)))._call("nvmlInit_v2"):
                    return nvml
        return None

    def read(self, *, with_processes: bool) -> list[Gpu]:
        count, gpus = c_uint(), []
        for index in range(count.value if self._call("nvmlDeviceGetCount_v2", byref(count)) else 0):
            device, uuid, rates = c_void_p(), ctypes.create_string_buffer(_UUID_SIZE), _Utilization()
            if self._call("nvmlDeviceGetHandleByIndex_v2", index, byref(device)):
                self._call("nvmlDeviceGetUUID", device, uuid, _UUID_SIZE)
                utilization = rates.gpu if self._call("nvmlDeviceGetUtilizationRates", device, byref(rates)) else None
                processes = self._processes(device) if with_processes else {}
                gpus.append(Gpu(str(index), uuid.value.decode(), utilization, *self._memory(device), processes))
        return gpus

    def _memory(self, device: c_void_p) -> tuple[int | None, int | None]:
        # The first version counts what the driver reserves as used, which nvidia-smi does not.
        newer = _MemoryV2(version=2 << 24 | ctypes.sizeof(_MemoryV2))
        for function, memory in (("nvmlDeviceGetMemoryInfo_v2", newer), ("nvmlDeviceGetMemoryInfo", _Memory())):
            if self._call(function, device, byref(memory)):
                return memory.used, memory.total
        return None, None

    def _processes(self, device: c_void_p) -> dict[int, int]:
        count, found = c_uint(_MAX_PROCESSES), (_Process * _MAX_PROCESSES)()
        if not self._call("nvmlDeviceGetComputeRunningProcesses_v3", device, byref(count), found):
            return {}
        return {each.pid: each.used for each in found[: count.value] if each.used != _NOT_AVAILABLE}

    def _call(self, name: str, *arguments: object) -> bool:
        function = getattr(self._library, name, None)  # An older driver lacks some.
        return function is not None and function(*arguments) == _SUCCESS
