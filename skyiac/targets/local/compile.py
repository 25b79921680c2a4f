"""The compiler for this machine. A node is a directory and an agent, which share the machine with its user."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from skyiac.compiler.diagnostics import Diagnostics, Span
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import Cost, Frozen, IdleScripts, Location, Offer, Placement, Plan
from skyiac.compiler.script_tools import warn_of_missing
from skyiac.compiler.targets import BucketAccess, ClusterRequest, LoweredVolume, Target, VolumeRequest
from skyiac.compiler.work import asked_accelerators, reserved_memory
from skyiac.targets.common.compile.shared_host import Link, is_borrowed_directory, lower_links
from skyiac.targets.common.compile.volumes import check_host_path, host_path_of
from skyiac.targets.local.config import LocalConfig

MAX_NODES = 64
STATUS_DIRECTORY = "marks"
"""The directory beside that of the nodes, in which each head stores its status report under its own name."""
_WRITE_STATUS = f"""\
node=${{SKYIAC_AGENT_DIR%/*}}
marks=${{node%/*/*}}/{STATUS_DIRECTORY}
mkdir -p "$marks"
printf %s "$SKYIAC_MARK" >"$SKYIAC_AGENT_DIR/mark"
mv "$SKYIAC_AGENT_DIR/mark" "$marks/${{node##*/}}"
"""
_RELEASE = '"$SKYIAC_PYTHON" -I -S "$SKYIAC_AGENT_DIR/agent.pyz" pool-release "$SKYIAC_AGENT_DIR"'
_FREE = Cost(hourly=0)


@dataclass(frozen=True)
class GpuClaim:
    cluster: str
    user: str
    accelerators: Mapping[str, int]
    is_in_this_home: bool


@dataclass(frozen=True)
class LocalFacts:
    cpus: float
    memory_gib: float
    accelerators: Mapping[str, int]
    bubblewrap_problem: str | None = None
    claims: Sequence[GpuClaim] = ()


class LocalNodes(Frozen):
    """A plan's local nodes.

    Hardware that is None is detected on the node, so that a plan does not depend on the machine that made it.
    """

    cpus: float | None = None
    memory_gib: float | None = None
    accelerators: dict[str, int] | None = None
    """The accelerators that the config declares for each node. With None, each node claims those of the placement."""
    links: tuple[Link, ...] = ()


class LocalDirectory(Frozen):
    host_path: str | None = None
    """A directory to borrow. None is skyiac's own place for the volume."""


class Local(Target[LocalFacts]):
    honoured = frozenset({"ports"})
    shares_hosts = True
    front_size: ClassVar = {}
    connects_clusters = True

    def bucket_access(self, request: ClusterRequest[LocalFacts]) -> BucketAccess:
        return BucketAccess(identity="your credential files, which they read in place", is_here=True)

    def offers(self, request: ClusterRequest[LocalFacts]) -> Sequence[Offer]:
        problems = Diagnostics()
        for span, message, hint in _shortfalls(request):
            problems.error(span, "does-not-fit", message, hint)
        problems.raise_errors()
        accelerators = asked_accelerators(request.resources)
        placement = Placement(cloud="local", accelerators=accelerators, num_nodes=request.task.num_nodes)
        return [Offer(placement=placement, cost=_FREE)]

    def lower(self, request: ClusterRequest[LocalFacts], placement: Placement, diagnostics: Diagnostics) -> LocalNodes:
        if (
            placement.num_nodes > 1
            and placement.accelerators
            and request.config.section(LocalConfig).accelerators is not None
        ):
            message = "every local node offers all the accelerators that `local:` declares, so the ranks share them"
            diagnostics.note(request.task.span("num_nodes"), "shared-hardware", message)
        warn_of_missing(request.task, None, "this machine", diagnostics)
        declared = request.config.section(LocalConfig)
        return LocalNodes(
            cpus=declared.cpus,
            memory_gib=declared.memory,
            accelerators=declared_accelerators(request.config),
            links=lower_links(request, request.facts.bubblewrap_problem, diagnostics),
        )

    def room_for(self, template: Plan, facts: LocalFacts) -> int | None:
        """Return the replicas that the machine's GPUs hold. Others' claims do not count, since they come and go."""
        for name, each in claimed_gpus(template).items():
            return _count_of(name, facts) // (each * template.placement.num_nodes)
        return None

    def why_no_peers(self, request: ClusterRequest[LocalFacts], placement: Placement) -> str | None:
        return request.facts.bubblewrap_problem

    def why_no_autostop(self, plan: Plan) -> None:
        return None

    def idle_scripts(self, plan: Plan) -> IdleScripts:
        scripts = IdleScripts(mark=_WRITE_STATUS, is_mark_lasting=True)
        return scripts.model_copy(update={"halt": _RELEASE}) if plan.autostop and claimed_gpus(plan) else scripts

    def what_halting_leaves(self, plan: Plan) -> str:
        return "its processes end, and its directories stay, at no cost,"

    def check_volume(self, volume: VolumeSpec, diagnostics: Diagnostics) -> None:
        check_host_path(volume, diagnostics, is_required=volume.use_existing, allows_home=True)

    def lower_volume(self, request: VolumeRequest[LocalFacts], diagnostics: Diagnostics) -> LoweredVolume:
        spec = request.spec
        borrowed = is_borrowed_directory(spec, diagnostics)
        return LoweredVolume(Location(cloud="local"), _FREE, borrowed, LocalDirectory(host_path=host_path_of(spec)))


def declared_accelerators(config: Config) -> dict[str, int] | None:
    offered = config.section(LocalConfig).accelerators
    return None if offered is None else {each.name: int(each.count) for each in offered}


def claimed_gpus(plan: Plan) -> dict[str, int]:
    """Return what each node claims of the machine's own GPUs, which are handed out whole."""
    if plan.infrastructure.get("accelerators") is not None:
        return {}
    return {name: math.ceil(count) for name, count in (plan.placement.accelerators or {}).items()}


def _count_of(accelerator: str, facts: LocalFacts) -> int:
    return sum(count for name, count in facts.accelerators.items() if name.lower() == accelerator.lower())


def _shortfalls(request: ClusterRequest[LocalFacts]) -> Iterator[tuple[Span, str, str]]:
    needs, facts = request.resources, request.facts
    fix = "ask for less, or say what a node offers under `local:` in .skyiac.yaml"
    if needs.cpus and needs.cpus.amount > facts.cpus:
        yield needs.span("cpus"), f"the task needs {needs.cpus} CPUs, and this machine has {facts.cpus:g}", fix
    if (memory := reserved_memory(needs)) > facts.memory_gib:
        yield needs.span("memory"), f"the task needs {memory:g} GB, and this machine has {facts.memory_gib:.1f}", fix
    if asked := needs.accelerators:
        at_hand = _count_of(asked.name, facts)
        if asked.count > at_hand:
            has = ", ".join(f"{name}:{count}" for name, count in facts.accelerators.items()) or "no accelerator"
            hint = "pass `--gpus none`, or say what a node offers under `local:` in .skyiac.yaml"
            yield needs.span("accelerators"), f"the task needs {asked}, and this machine has {has}", hint
        elif request.config.section(LocalConfig).accelerators is None:
            yield from _claim_shortfall(request, asked.name, math.ceil(asked.count), at_hand)
    if request.task.num_nodes > MAX_NODES:
        yield request.task.span("num_nodes"), f"a local cluster has at most {MAX_NODES} nodes", "ask for fewer"
    if needs.disks:
        yield needs.span("disks"), "this machine has no cloud disks", "mount a `local-dir` volume under `volumes`"


def _claim_shortfall(
    request: ClusterRequest[LocalFacts], name: str, each: int, total: int
) -> Iterator[tuple[Span, str, str]]:
    held = [
        (claim, count)
        for claim in request.facts.claims
        for kind, count in claim.accelerators.items()
        if kind.lower() == name.lower() and not (claim.is_in_this_home and request.is_own(claim.cluster))
    ]
    nodes, free = request.task.num_nodes, total - sum(count for _, count in held)
    if each * nodes <= free:
        return
    needs = f"{name}:{each}" if nodes == 1 else f"{name}:{each} for each of its {nodes} nodes"
    message = f"the task needs {needs}, and this machine has {free} free"
    if holders := dict.fromkeys(f"cluster {claim.cluster} of {claim.user}" for claim, _ in held):
        hint = "queue it on that cluster with `skyiac exec`, end that with `skyiac down`, or ask for fewer"
        yield request.resources.span("accelerators"), f"{message}, beside {', '.join(holders)}", hint
    else:
        hint = "ask for fewer, or let the nodes share GPUs by declaring them under `local:` in .skyiac.yaml"
        yield request.resources.span("accelerators"), message, hint


TARGET = Local()
