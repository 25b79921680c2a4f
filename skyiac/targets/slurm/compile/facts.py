"""The facts that a login node reports, parsed from Slurm's own text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.targets.slurm.compile.layout import Runtime, Site

_GPUS = re.compile(r"(?:^|,)gpu(?::([^:,]+))?:(\d+)(?=,|$)")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
_USABLE = ("idle", "mixed")


@dataclass(frozen=True)
class NodeFacts:
    name: str
    cpus: int
    free_cpus: int
    memory_mb: int
    gpus: Mapping[str, int]
    """By GRES type, which is empty if the site gives none."""
    free_gpus: Mapping[str, int]
    features: tuple[str, ...] = ()


@dataclass(frozen=True)
class Partition:
    name: str
    nodes: tuple[NodeFacts, ...]
    is_default: bool = False
    is_open: bool = True
    is_preemptible: bool = False
    max_minutes: int | None = None
    default_minutes: int | None = None
    min_nodes: int = 0
    max_nodes: int | None = None
    max_cpus: int | None = None
    """Of each node, as is `max_memory_mb`."""
    max_memory_mb: int | None = None


@dataclass(frozen=True)
class SiteFacts:
    site: Site
    partitions: tuple[Partition, ...]
    is_here: bool = False
    """Whether skyiac runs on its login node."""
    tools: frozenset[str] = frozenset()
    container_runtime: Runtime | None = None
    bubblewrap_problem: str | None = None

    @classmethod
    def from_survey(cls, name: str, found: Mapping[str, Any], *, is_here: bool) -> "SiteFacts":
        nodes: dict[str, list[NodeFacts]] = {}
        for row in found["nodes"]:
            nodes.setdefault(row[1], []).append(_node(row))
        settings = (dict(re.findall(r"(\w+)=(\S*)", line)) for line in found["partitions"])
        return cls(
            Site(name=name, slurm_name=found["name"], user=found["user"], root=found["root"], python=found["python"]),
            tuple(
                _partition(each, nodes.get(each["PartitionName"], ())) for each in settings if "PartitionName" in each
            ),
            is_here,
            frozenset(found["tools"]),
            found["container_runtime"],
            found["bubblewrap_problem"],
        )


@dataclass(frozen=True)
class SlurmFacts:
    sites: Mapping[str, SiteFacts | SkyiacError]
    """Each Slurm cluster by its name in `infra`, or why it cannot be used."""


def minutes_of(text: str) -> int | None:
    """Return a Slurm time in minutes, rounded up as Slurm does, or None if it is no finite time."""
    if not (found := _TIME.fullmatch(text)):
        return None
    days, *parts = found.groups()
    numbers = [int(part) for part in parts if part is not None]
    units = (3600, 60, 1) if days or len(numbers) == 3 else (60, 1)
    seconds = int(days or 0) * 86400 + sum(number * unit for number, unit in zip(numbers, units, strict=False))
    return -(-seconds // 60) or None


def as_time(minutes: int) -> str:
    days, rest = divmod(minutes, 1440)
    return f"{f'{days}-' if days else ''}{rest // 60:02}:{rest % 60:02}:00"


def _node(row: Sequence[str]) -> NodeFacts:
    name, _, state, cpus, memory, gres, used, features = row
    _, idle, _, total = map(int, cpus.split("/"))
    gpus, taken, is_usable = _gpus(gres), _gpus(used), state.rstrip("~#-") in _USABLE
    free = {kind: max(count - taken.get(kind, 0), 0) * is_usable for kind, count in gpus.items()}
    tags = () if features == "(null)" else tuple(features.split(","))
    return NodeFacts(name, total, idle * is_usable, int(memory.rstrip("+")), gpus, free, tags)


def _gpus(gres: str) -> dict[str, int]:
    """Parse `gpu:a100:4(S:0-1),gpu:2,shard:8`. The type `(null)` goes with the remarks in brackets."""
    counts: dict[str, int] = {}
    for kind, count in _GPUS.findall(re.sub(r":\(null\)|:no_consume|\([^)]*\)", "", gres)):
        counts[kind] = counts.get(kind, 0) + int(count)
    return counts


def _partition(settings: Mapping[str, str], nodes: Sequence[NodeFacts]) -> Partition:
    def number(key: str) -> int | None:
        return int(text) if (text := settings.get(key, "")).isdigit() else None

    return Partition(
        name=settings["PartitionName"],
        nodes=tuple(nodes),
        is_default=settings.get("Default") == "YES",
        is_open=settings.get("State") not in ("DRAIN", "INACTIVE"),
        is_preemptible=settings.get("PreemptMode", "OFF") != "OFF",
        max_minutes=minutes_of(settings.get("MaxTime", "")),
        default_minutes=minutes_of(settings.get("DefaultTime", "")),
        min_nodes=number("MinNodes") or 0,
        max_nodes=number("MaxNodes"),
        max_cpus=number("MaxCPUsPerNode"),
        max_memory_mb=number("MaxMemPerNode"),
    )
