"""Detects the CPUs, memory and GPUs that this process may use."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any, Iterator, Mapping

from skyiac.runtime.directory import read_text

_GIB = 1 << 30
_BRANDS = re.compile(r"\b(NVIDIA|TESLA|GEFORCE|QUADRO|GRID)\b")
_DATA_CENTRE_MODEL = re.compile(r"(?:GH|GB|[ABHKLMPTV])\d+[GS]?(?=[ -]|$)")


def detect(environment: Mapping[str, str], root: str = "") -> dict[str, Any]:
    """The hardware that is available. `root` is a prefix for the paths under `/proc` and `/sys`."""
    cpus: float = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _control_groups(root):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if quota:
            cpus = min(cpus, quota[0] / quota[1])
        memory = min([memory, *_numbers(group / "memory.max"), *_numbers(group / "memory.limit_in_bytes")])
    return {"cpus": round(cpus, 3), "memory_gib": round(memory / _GIB, 3), "devices": _gpus(environment)}


def accelerator_name(product: str, memory_mib: float) -> str:
    """The registry's name for a product as nvidia-smi calls it: `NVIDIA H100 80GB HBM3` is `H100`."""
    words = _BRANDS.sub("", product.upper()).strip()
    if model := _DATA_CENTRE_MODEL.match(words.replace("V100S", "V100")):
        if model[0] == "A100" and memory_mib > 60_000:
            return "A100-80GB"
        return "V100-32GB" if model[0] == "V100" and memory_mib > 24_000 else model[0]
    if workstation := re.match(r"RTX (A[456]000)\b", words):
        return workstation[1]
    if professional := re.match(r"RTX PRO (\d+)\b", words):
        return f"RTXPRO{professional[1]}"
    return words.replace(" ADA GENERATION", "-Ada").replace(" ", "")


def _control_groups(root: str) -> Iterator[Path]:
    """Yield this process's cgroups and all their ancestors, since the tightest limit applies."""
    for line in (read_text(f"{root}/proc/self/cgroup") or "").splitlines():
        _, controllers, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents):
            yield Path(f"{root}/sys/fs/cgroup/{controllers}{group}")


def _numbers(*files: Path) -> list[int]:
    """The numbers in `files`, or an empty list if any word is not one: "no limit" is written as `max` or -1."""
    words = " ".join(read_text(str(file)) or "missing" for file in files).split()
    return list(map(int, words)) if all(map(str.isdigit, words)) else []


def _gpus(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    program = shutil.which("nvidia-smi", path=f"{environment.get('PATH', os.defpath)}:/usr/local/nvidia/bin")
    if program is None:
        return []
    query = [program, "--query-gpu=index,uuid,memory.total,name", "--format=csv,noheader,nounits"]
    listing = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100, check=False)
    rows = [row for row in (line.split(", ", 3) for line in listing.stdout.splitlines()) if len(row) == 4]
    gpus = [
        (index, uuid, accelerator_name(name, int(size) if size.isdigit() else 0)) for index, uuid, size, name in rows
    ]
    if "CUDA_VISIBLE_DEVICES" not in environment:
        return [(name, index) for index, _, name in gpus]
    visible = []
    for wanted in map(str.strip, environment["CUDA_VISIBLE_DEVICES"].split(",")):
        # By index even if it is asked for by UUID, so that two users' claims on one device collide.
        found = [(name, at) for at, uuid, name in gpus if wanted == at or (wanted[4:] and uuid.startswith(wanted))]
        if len(found) != 1:
            break  # As CUDA does, at the first entry that names no device.
        visible += found
    return list(dict.fromkeys(visible))
