"""A cluster's usage in Prometheus's text format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from skyiac.client.usage import ClusterUsage

_Labels = Mapping[str, object]


class _Metric(NamedTuple):
    name: str
    value: Callable[[Any], float | None]
    help: str


def _ratio(percent: float | None) -> float | None:
    return None if percent is None else round(percent / 100, 4)


_NODE = (
    _Metric("up", lambda node: int(node.problem is None), "Whether the node gave its figures."),
    _Metric("cpus", lambda node: node.total_cpus, "CPUs that the node offers."),
    _Metric("used_cpus", lambda node: node.cpus, "CPUs that its jobs keep busy."),
    _Metric("memory_bytes", lambda node: node.total_memory_bytes, "Memory that the node offers."),
    _Metric("used_memory_bytes", lambda node: node.memory_bytes, "Memory that its jobs use."),
    _Metric("available_memory_bytes", lambda node: node.available_memory_bytes, "Memory that is left."),
)
_GPU = (
    _Metric("utilization_ratio", lambda gpu: _ratio(gpu.utilization), "Part of the time in which a kernel ran."),
    _Metric("memory_bytes", lambda gpu: gpu.total_memory_bytes, "Memory that the GPU has."),
    _Metric("used_memory_bytes", lambda gpu: gpu.memory_bytes, "Memory that is in use on the GPU."),
    _Metric("jobs", lambda gpu: len(gpu.jobs), "Jobs that hold the GPU."),
)
_JOB = (
    _Metric("cpu_seconds_total", lambda job: job.cpu_seconds, "CPU time over all ranks and attempts."),
    _Metric("requested_cpus", lambda job: job.requested_cpus, "CPUs that the job has reserved."),
    _Metric("used_memory_bytes", lambda job: job.memory_bytes, "Memory that the job uses."),
    _Metric("peak_memory_bytes", lambda job: job.peak_memory_bytes, "The most memory that the job has used."),
    _Metric("requested_memory_bytes", lambda job: job.requested_memory_bytes, "Memory that the job has reserved."),
    _Metric("requested_gpus", lambda job: job.requested_gpus, "GPUs that the job has reserved."),
    _Metric("gpu_utilization_ratio", lambda job: _ratio(job.gpu_utilization), "Mean utilization of the job's GPUs."),
    _Metric("gpu_memory_bytes", lambda job: job.gpu_memory_bytes, "GPU memory that the job uses."),
)


def render(usage: ClusterUsage) -> str:
    """The text. A figure that is not known has no sample. No label is named `job`, which is Prometheus's own."""
    cluster = {"cluster": usage.cluster}
    nodes = [({**cluster, "node": node.rank}, node) for node in usage.nodes]
    gpus = [({**labels, "gpu": gpu.id, "model": gpu.name}, gpu) for labels, node in nodes for gpu in node.gpus]
    jobs = [({**cluster, "job_id": job.id, "job_name": job.name, "user": job.user}, job) for job in usage.jobs]
    return "".join([*_lines("node", _NODE, nodes), *_lines("gpu", _GPU, gpus), *_lines("job", _JOB, jobs)])


def _lines(kind: str, metrics: Sequence[_Metric], subjects: Sequence[tuple[_Labels, object]]) -> Iterator[str]:
    for metric in metrics:
        name = f"skyiac_{kind}_{metric.name}"
        yield f"# HELP {name} {metric.help}\n# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        for labels, subject in subjects:
            if (value := metric.value(subject)) is not None:
                pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
                yield f"{name}{{{pairs}}} {value}\n"


def _escaped(value: object) -> str:
    text = "" if value is None else str(value).encode(errors="replace").decode()  # The format is strictly UTF-8.
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
