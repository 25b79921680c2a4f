"""Decides what a task asks of a partition, and refuses what could never start there."""

import math
from collections.abc import Callable, Mapping, Sequence

from skyiac.compiler.diagnostics import InvalidInputError, Span, listed
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.targets import ClusterRequest
from skyiac.targets.slurm.compile.facts import NodeFacts, Partition, SlurmFacts, as_time, minutes_of
from skyiac.targets.slurm.compile.gpus import GpuKind, accelerator_on, kinds_for
from skyiac.targets.slurm.compile.layout import Shape
from skyiac.targets.slurm.compile.options import Option

Request = ClusterRequest[SlurmFacts]
Nodes = Sequence[NodeFacts]

_CPUS, _CPUS_PER_GPU, _MB_PER_CPU = 2, 4, 4096
"""What a task gets that does not say, unless that is more than its share of a node."""
_LIFTS_LIMITS = ("qos", "reservation")
"""With these a site may allow more than the partition does, so Slurm is left to decide."""


def shape_in(request: Request, partition: Partition, where: str, *, is_mapped: bool) -> Shape:
    """Return what each node asks for. With `is_mapped`, the config vouches for the partition's GPUs."""
    wanted = request.resources.accelerators
    if wanted is None:
        return _shape(request, partition, where, None)
    kinds = kinds_for(wanted.name, partition.nodes) or [GpuKind("")] * is_mapped
    if not kinds:
        has = sorted({accelerator_on(node, kind) for node in partition.nodes for kind in node.gpus})
        hint = f"it has {listed(has, 'and')}" if has else "it has no GPUs"
        hint += "; if its GPUs have no type, map the name to it in `slurm.gpu_partition_map`" * ("GPU" in has)
        raise _refusal(request.resources.span("accelerators"), f"{where} has no {wanted.name}", hint)
    refusals = []
    for kind in kinds:
        try:
            return _shape(request, partition, where, kind)
        except InvalidInputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def check_limits(request: Request, partition: Partition, where: str, options: Mapping[str, Option]) -> None:
    count, time = request.task.num_nodes, options.get("time")
    if not partition.is_open:
        raise _refusal(request.resources.span("cloud"), f"{where} takes no jobs now", "name another partition")
    if any(name in options for name in _LIFTS_LIMITS):
        return
    if not partition.min_nodes <= count <= (partition.max_nodes or count):
        allowed = f"at least {partition.min_nodes}" if count < partition.min_nodes else f"at most {partition.max_nodes}"
        raise _refusal(request.task.span("num_nodes"), f"{where} gives a job {allowed} nodes", "change `num_nodes`")
    if time and partition.max_minutes and (minutes_of(time.value or "") or 0) > partition.max_minutes:
        hint = "ask for less: at the limit, jobs are stopped and go on in a new allocation"
        raise _refusal(time.span, f"{where} gives a job at most {as_time(partition.max_minutes)}", hint)


def _shape(request: Request, partition: Partition, where: str, kind: GpuKind | None) -> Shape:
    needs, count = request.resources, request.task.num_nodes
    gpus = math.ceil(needs.accelerators.count) if needs.accelerators else 0
    cpus = math.ceil(needs.cpus.amount) if needs.cpus else 1

    def cpus_of(node: NodeFacts) -> int:
        return min(node.cpus, partition.max_cpus or node.cpus)

    def memory_of(node: NodeFacts) -> int:
        return min(node.memory_mb, partition.max_memory_mb or node.memory_mb)

    def narrowed(nodes: Nodes, key: str, asked: int, size: Callable[[NodeFacts], int], unit: str) -> Nodes:
        if len(fitting := [node for node in nodes if size(node) >= asked]) >= count:
            return fitting
        most = sorted(map(size, nodes), reverse=True)[count - 1]
        which = "a node" if count == 1 else f"{count} nodes"
        message = f"{where} cannot give {which} {asked:,} {unit}{' each' * (count > 1)}"
        raise _refusal(needs.span(key), message, f"ask for at most {most:,} {unit}")

    nodes: Nodes = [node for node in partition.nodes if kind is None or kind.count_on(node)]
    if len(nodes) < count:
        what = f"node{'s' * (len(nodes) != 1)}" + (f" with {needs.accelerators.name}" if needs.accelerators else "")
        raise _refusal(request.task.span("num_nodes"), f"{where} has {len(nodes)} {what}", "lower `num_nodes`")
    if kind:
        nodes = narrowed(nodes, "accelerators", gpus, kind.count_on, "GPUs")
    nodes = narrowed(nodes, "cpus", cpus, cpus_of, "CPUs")
    if not needs.cpus or needs.cpus.at_least:
        shares = (cpus_of(node) * gpus // kind.count_on(node) if kind else cpus_of(node) for node in nodes)
        cpus = max(cpus, min(_CPUS_PER_GPU * gpus or _CPUS, *shares))
    asked = _asked_megabytes(needs, cpus)
    if asks_memory := any(node.memory_mb > 1 for node in nodes):  # Slurm's default, where memory is not scheduled.
        nodes = narrowed(nodes, "memory", asked, memory_of, "MB of memory")
    is_exact = needs.memory and not needs.memory.for_cpus(cpus).at_least
    shares = (memory_of(node) * cpus // cpus_of(node) for node in nodes if asks_memory)
    return Shape(
        cpus=cpus,
        memory_mb=asked if is_exact else max(asked, min([_MB_PER_CPU * cpus, *shares])),
        gpus=gpus,
        accelerator=needs.accelerators.name if needs.accelerators else None,
        gres_type=(kind and kind.gres_type) or None,
        feature=kind.feature if kind else None,
        asks_memory=asks_memory,
    )


def _asked_megabytes(needs: Resources, cpus: int) -> int:
    return math.ceil(needs.memory.for_cpus(cpus).amount * 1024) if needs.memory else 0


def _refusal(span: Span, message: str, hint: str) -> InvalidInputError:
    return InvalidInputError.at(span, "does-not-fit", message, hint)
