"""What a cluster's nodes, GPUs and jobs use. A figure that is not known is None, never 0."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Value = TypeVar("_Value", bound="DataclassInstance")


@dataclass(frozen=True)
class GpuUsage:
    id: str
    name: str
    utilization: float | None
    """In percent."""
    memory_bytes: int | None
    total_memory_bytes: int | None
    jobs: list[int]
    """The ids of the jobs that hold it."""


@dataclass(frozen=True)
class NodeUsage:
    rank: int
    ip: str
    problem: str | None
    """Why it has no figures."""
    cpus: float | None
    """The cores that its jobs keep busy."""
    total_cpus: float
    memory_bytes: int | None
    """The memory that its jobs use."""
    total_memory_bytes: int
    available_memory_bytes: int | None
    """What is left on its machine, or under its cgroup's limit, whoever uses the rest."""
    gpus: list[GpuUsage]


@dataclass(frozen=True)
class RunningJobUsage:
    """A running job. Its figures and requests are over all its nodes."""

    id: int
    name: str | None
    user: str
    nodes: list[int]
    cpus: float | None
    requested_cpus: float
    cpu_seconds: float | None
    memory_bytes: int | None
    requested_memory_bytes: int | None
    peak_memory_bytes: int | None
    requested_gpus: float
    gpu_utilization: float | None
    gpu_memory_bytes: int | None


@dataclass(frozen=True)
class ClusterUsage:
    cluster: str | None
    at: datetime
    nodes: list[NodeUsage]
    jobs: list[RunningJobUsage]

    @classmethod
    def from_json(cls, cluster: str | None, data: Mapping[str, Any]) -> "ClusterUsage":
        nodes = [
            _build(NodeUsage, node, gpus=[_build(GpuUsage, gpu) for gpu in node["gpus"]]) for node in data["nodes"]
        ]
        jobs = [_build(RunningJobUsage, job) for job in data["jobs"]]
        return cls(cluster, datetime.fromtimestamp(data["at"], timezone.utc), nodes, jobs)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "at": self.at.isoformat(timespec="microseconds")}


@dataclass(frozen=True)
class UsagePoint:
    """A job's usage over the `seconds` up to `at`: the means of the rates, and the peaks of the sizes."""

    at: datetime
    seconds: float
    cpus: float | None
    memory_bytes: int | None
    gpu_utilization: float | None
    gpu_memory_bytes: int | None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "UsagePoint":
        sizes = {name: None if data[name] is None else int(data[name]) for name in data if name.endswith("_bytes")}
        return _build(cls, data, at=datetime.fromtimestamp(data["at"], timezone.utc), **sizes)


def _build(kind: type[_Value], data: Mapping[str, Any], **converted: object) -> _Value:
    """An instance from the keys that it knows, since a later agent may send more."""
    return kind(**{field.name: data[field.name] for field in fields(kind)} | converted)
