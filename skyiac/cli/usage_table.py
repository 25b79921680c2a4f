"""A cluster's usage as the tables of `top`."""

from collections.abc import Sequence

from skyiac.cli.job_text import shortened
from skyiac.client.usage import ClusterUsage, GpuUsage, NodeUsage, RunningJobUsage
from skyiac.text import printable

_MIN_NAME_WIDTH = 8
_MAX_JOB_IDS = 4


def tables(usage: ClusterUsage, width: int) -> list[list[str]]:
    """The lines of each table, its header first. Only a job's name is cut to fit `width`."""
    nodes = _align("NODE|ADDRESS|CPUS|MEMORY|AVAILABLE", [_node_row(node) for node in usage.nodes])
    nodes += [f"Node {node.rank}: {node.problem}." for node in usage.nodes if node.problem]
    gpus = [_gpu_row(node, gpu) for node in usage.nodes for gpu in node.gpus]
    found = [nodes, _align("NODE|GPU|MODEL|BUSY|MEMORY|JOBS", gpus)] if gpus else [nodes]
    return [*found, _job_table(usage.jobs, width, has_gpus=bool(gpus))] if usage.jobs else found


def _node_row(node: NodeUsage) -> list[str]:
    cpus = _of(_cpus(node.cpus), f"{node.total_cpus:g}")
    memory = _of(_size(node.memory_bytes), _size(node.total_memory_bytes))
    return [str(node.rank), node.ip, cpus, memory, _size(node.available_memory_bytes)]


def _gpu_row(node: NodeUsage, gpu: GpuUsage) -> list[str]:
    memory = _of(_size(gpu.memory_bytes), gpu.total_memory_bytes and _size(gpu.total_memory_bytes))
    return [str(node.rank), gpu.id[:12], gpu.name, _percent(gpu.utilization), memory, _ids(gpu.jobs)]


def _job_table(jobs: Sequence[RunningJobUsage], width: int, *, has_gpus: bool) -> list[str]:
    header = "JOB|NAME|CPUS|MEMORY|PEAK" + "|GPUS|BUSY|GPU MEM" * has_gpus
    rows = [
        [
            str(job.id),
            "",
            _of(_cpus(job.cpus), f"{job.requested_cpus:g}"),
            _of(_size(job.memory_bytes), job.requested_memory_bytes and _size(job.requested_memory_bytes)),
            _size(job.peak_memory_bytes),
            *[f"{job.requested_gpus:g}", _percent(job.gpu_utilization), _size(job.gpu_memory_bytes)] * has_gpus,
        ]
        for job in jobs
    ]
    room = max(width - max(map(len, _align(header, rows))) + len("NAME"), _MIN_NAME_WIDTH)
    for row, job in zip(rows, jobs, strict=True):
        row[1] = shortened(printable(job.name or "-"), room)
    return _align(header, rows)


def _align(header: str, rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [header.split("|"), *rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _of(used: str, total: str | int | None) -> str:
    return f"{used}/{total}" if total else used


def _cpus(count: float | None) -> str:
    return "-" if count is None else f"{count:.1f}"


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}%"


def _size(count: int | None) -> str:
    if count is None:
        return "-"
    return f"{count / (1 << 20):.0f}Mi" if count < 1 << 30 else f"{count / (1 << 30):.1f}Gi"


def _ids(ids: Sequence[int]) -> str:
    more = f" +{len(ids) - _MAX_JOB_IDS}" if len(ids) > _MAX_JOB_IDS else ""
    return ",".join(map(str, ids[:_MAX_JOB_IDS])) + more or "-"
