"""This machine, as a target. A node is a directory and an agent, which share the machine with its owner."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from skyiac.compiler.diagnostics import Diagnostics, Span
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.task import Task
from skyiac.compiler.plan import Cost, Frozen, Location, Offer, Placement
from skyiac.compiler.targets.base import ClusterRequest, LoweredVolume, Target, VolumeRequest
from skyiac.compiler.work import asked_accelerators, reserved_memory

MOST_NODES = 64
_FREE = Cost(hourly=0)


@dataclass(frozen=True)
class LocalFacts:
    cpus: float
    memory_gib: float
    accelerators: Mapping[str, int]
    bubblewrap_problem: str | None = None


class Link(Frozen):
    """A path at which jobs find a volume, or a directory of the node's own."""

    path: str
    """Absolute, or under `~`."""
    volume: str | None = None
    """The volume's physical name."""
    sub_path: str | None = None
    is_upload: bool = False
    """The upload makes it, as a file or a directory."""


class LocalNodes(Frozen):
    """Hardware that is None is detected on the node, so that a plan does not depend on the machine that made it."""

    cpus: float | None = None
    memory_gib: float | None = None
    accelerators: dict[str, int] | None = None
    links: tuple[Link, ...] = ()


class LocalDirectory(Frozen):
    host_path: str | None = None
    """As it was written. None is skyiac's own place for the volume."""


class Local(Target[LocalFacts]):
    honoured = frozenset({"ports"})
    is_last_resort = True

    def offers(self, request: ClusterRequest[LocalFacts]) -> Sequence[Offer]:
        problems = Diagnostics()
        for span, message, hint in _shortfalls(request):
            problems.error(span, "does-not-fit", message, hint)
        problems.raise_errors()
        accelerators = asked_accelerators(request.resources)
        placement = Placement(cloud="local", accelerators=accelerators, num_nodes=request.task.num_nodes)
        return [Offer(placement=placement, cost=_FREE)]

    def lower(self, request: ClusterRequest[LocalFacts], placement: Placement, diagnostics: Diagnostics) -> LocalNodes:
        if placement.num_nodes > 1 and placement.accelerators:
            message = "every local node offers all of this machine's accelerators, so the ranks share them"
            diagnostics.note(request.task.span("num_nodes"), "shared-hardware", message)
        links = dict(_links(request, diagnostics))
        for link, span in links.items():
            if link.path.startswith("/") and request.facts.bubblewrap_problem:
                diagnostics.error(
                    span,
                    "needs-bubblewrap",
                    f"`{link.path}` cannot be given to a local node: {request.facts.bubblewrap_problem}",
                    f"write `~{link.path}` instead, or install bubblewrap and allow user namespaces",
                )
        declared = request.config.local
        return LocalNodes(
            cpus=declared.cpus,
            memory_gib=declared.memory,
            accelerators=declared_accelerators(request.config),
            links=tuple(sorted(links, key=lambda link: link.path)),
        )

    def lower_volume(self, request: VolumeRequest[LocalFacts], diagnostics: Diagnostics) -> LoweredVolume:
        spec = request.spec
        ignored = [("config", key) for key in spec.config.given if key != "host_path"] + [("labels",)] * bool(
            spec.labels
        )
        for path in ignored:
            diagnostics.warning(
                spec.span(*path), "ignored-key", f"`{'.'.join(path)}` has no effect on a local directory"
            )
        borrowed = spec.use_existing or spec.config.host_path is not None
        return LoweredVolume(Location(cloud="local"), _FREE, borrowed, LocalDirectory(host_path=spec.config.host_path))


def declared_accelerators(config: Config) -> dict[str, int] | None:
    offered = config.local.accelerators
    return None if offered is None else {each.name: int(each.count) for each in offered}


def _shortfalls(request: ClusterRequest[LocalFacts]) -> Iterator[tuple[Span, str, str]]:
    needs, facts = request.resources, request.facts
    fix = "ask for less, or say what a node offers under `local:` in .skyiac.yaml"
    if needs.cpus and needs.cpus.amount > facts.cpus:
        yield needs.span("cpus"), f"the task needs {needs.cpus} CPUs, and this machine has {facts.cpus:g}", fix
    if (memory := reserved_memory(needs)) > facts.memory_gib:
        yield needs.span("memory"), f"the task needs {memory:g} GB, and this machine has {facts.memory_gib:.1f}", fix
    if asked := needs.accelerators:
        at_hand = sum(count for name, count in facts.accelerators.items() if name.lower() == asked.name.lower())
        if asked.count > at_hand:
            has = ", ".join(f"{name}:{count}" for name, count in facts.accelerators.items()) or "no accelerator"
            hint = "pass `--gpus none`, or say what a node offers under `local:` in .skyiac.yaml"
            yield needs.span("accelerators"), f"the task needs {asked}, and this machine has {has}", hint
    if request.task.num_nodes > MOST_NODES:
        yield request.task.span("num_nodes"), f"a local cluster has at most {MOST_NODES} nodes", "ask for fewer"
    if needs.disks:
        yield needs.span("disks"), "this machine has no cloud disks", "mount a `local-dir` volume under `volumes`"


def _links(request: ClusterRequest[LocalFacts], diagnostics: Diagnostics) -> Iterator[tuple[Link, Span]]:
    task = request.task
    for volume in task.volumes:
        path, span = posixpath.normpath(volume.path), task.span("volumes", volume.path)
        if isinstance(volume, NamedVolume):
            yield Link(path=path, volume=request.volumes[volume.name].physical_name, sub_path=volume.sub_path), span
        elif task.num_nodes > 1:
            message = "local nodes cannot share an inline volume"
            diagnostics.error(span, "does-not-fit", message, "make a `local-dir` volume, and mount it by name")
        else:
            diagnostics.note(span, "ignored-key", "this is a plain directory of the node, whose size is not enforced")
            yield Link(path=path), span
    for copy in task.copies:
        if copy.path.startswith("/") and not _lies_in_another_mount(copy.path, task):
            yield Link(path=posixpath.normpath(copy.path), is_upload=True), task.span("file_mounts", copy.path)


def _lies_in_another_mount(path: str, task: Task) -> bool:
    mounts = [copy.path for copy in task.copies] + [volume.path for volume in task.volumes]
    return any(posixpath.normpath(path).startswith(posixpath.normpath(other) + "/") for other in mounts)


TARGET = Local()
