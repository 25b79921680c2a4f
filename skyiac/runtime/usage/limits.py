"""Reads how much memory is left: on the machine, and under each cgroup limit that applies to this process."""

from __future__ import annotations

import re
from typing import Iterator

from skyiac.runtime.directory import read_text
from skyiac.runtime.usage.oom import memory_cgroups
from skyiac.runtime.usage.pressure import Memory

_MEMINFO = re.compile(r"^(MemTotal|MemAvailable|SwapFree): +(\d+)", re.MULTILINE)
_RECLAIMABLE_V2 = re.compile(r"^(?:active_file|inactive_file|slab_reclaimable) (\d+)", re.MULTILINE)
_RECLAIMABLE_V1 = re.compile(r"^total_(?:active_file|inactive_file) (\d+)", re.MULTILINE)
_ANONYMOUS_ON_MACHINE = re.compile(r"^AnonPages: +(\d+)", re.MULTILINE)
_ANONYMOUS_IN_CGROUP = re.compile(r"^(?:anon|total_rss) (\d+)", re.MULTILINE)
_UNLIMITED = 1 << 62


class Limits:
    """`root` is a prefix for the paths under `/proc` and `/sys`."""

    def __init__(self, root: str = "") -> None:
        self._root = root
        self._limits: dict[str, int] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the limits again, which can change at any time."""
        names = ("memory.max", "memory.high", "memory.limit_in_bytes")
        limits = {group: min(_limit(f"{group}/{name}") for name in names) for group in memory_cgroups(self._root)}
        self._limits = {group: limit for group, limit in limits.items() if limit < _UNLIMITED}

    def tightest(self) -> Memory | None:
        """The memory that is closest to running out. None where `/proc` does not tell."""
        return min(self._read(), key=lambda memory: memory.headroom, default=None)

    def _read(self) -> Iterator[Memory]:
        meminfo = read_text(f"{self._root}/proc/meminfo") or ""
        machine = {name: int(kib) << 10 for name, kib in _MEMINFO.findall(meminfo)}
        if len(machine) < 3:
            return
        total, swap = machine["MemTotal"], machine["SwapFree"]
        yield Memory(total, machine["MemAvailable"] + swap, _sum_of(_ANONYMOUS_ON_MACHINE, meminfo) << 10)
        for group, limit in self._limits.items():
            if limit < total:
                stat = read_text(f"{group}/memory.stat") or ""
                if (left := _available(group, stat, limit, swap)) is not None:
                    yield Memory(limit, max(left, 0), _sum_of(_ANONYMOUS_IN_CGROUP, stat))


def _available(group: str, stat: str, limit: int, free_swap: int) -> int | None:
    if (used := _number(f"{group}/memory.current")) is not None:
        swap = free_swap and _limit(f"{group}/memory.swap.max") - (_number(f"{group}/memory.swap.current") or 0)
        return limit - used + _sum_of(_RECLAIMABLE_V2, stat) + max(min(swap, free_swap), 0)
    # A sandbox such as gVisor gives a usage that includes the page cache, and no way to take that off.
    if (used := _number(f"{group}/memory.usage_in_bytes")) is None or not (cache := _RECLAIMABLE_V1.findall(stat)):
        return None
    # Version 1 does not say which part of the kernel's memory is cache. Most is.
    reclaimable = sum(map(int, cache)) + (_number(f"{group}/memory.kmem.usage_in_bytes") or 0)
    if not free_swap:
        return limit - used + reclaimable
    with_swap = _limit(f"{group}/memory.memsw.limit_in_bytes") - (_number(f"{group}/memory.memsw.usage_in_bytes") or 0)
    return min(limit - used + free_swap, with_swap) + reclaimable


def _sum_of(pattern: re.Pattern[str], text: str) -> int:
    return sum(map(int, pattern.findall(text)))


def _limit(path: str) -> int:
    limit = _number(path)
    return _UNLIMITED if limit is None else limit


def _number(path: str) -> int | None:
    text = (read_text(path) or "").strip()
    return int(text) if text.isdigit() else None
