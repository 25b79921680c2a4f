"""The machines of an SSH pool. A node is a guest on one host, and claims its share of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from skyiac.compiler.container import Container, lower_container
from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError, Span, listed
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.needs import warn_of_missing
from skyiac.compiler.plan import Cost, Frozen, IdleScripts, Location, Offer, Placement, Plan
from skyiac.compiler.targets.base import BucketAccess, ClusterRequest, LoweredVolume, Target, VolumeRequest
from skyiac.compiler.targets.guest import Link, is_borrowed_directory, lower_links
from skyiac.compiler.work import asked_accelerators, reserved_memory

_FREE = Cost(hourly=0)
_NAMED_AT_MOST = 8


class Address(Frozen):
    """`skyiac.remote.openssh.SshAddress`. What is None comes from the SSH config of whoever connects."""

    host: str
    user: str | None = None
    port: int | None = None
    identity_file: str | None = None
    host_keys: tuple[str, ...] = ()

    @property
    def endpoint(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host


@dataclass(frozen=True)
class Claim:
    cluster: str
    user: str
    devices: Sequence[str]
    cpus: float
    memory_gib: float


@dataclass(frozen=True)
class HostFacts:
    address: Address
    span: Span
    problem: Diagnostic | None = None
    """Why it cannot be used. All that follows is then unknown."""
    user: str = ""
    cpus: float = 0
    memory_gib: float = 0
    devices: Mapping[str, str] = field(default_factory=dict)
    """The accelerator's name, by id."""
    claims: Sequence[Claim] = ()
    tools: frozenset[str] = frozenset()
    bubblewrap_problem: str | None = None


@dataclass(frozen=True)
class PoolFacts:
    pools: Mapping[str, Sequence[HostFacts]]
    diagnostics: tuple[Diagnostic, ...] = ()
    """Warnings and notes on the pool file."""


class Share(Frozen):
    """What a node claims of its host. CPUs and memory that no cluster claims are shared by all."""

    accelerator: str | None = None
    count: int = 0
    cpus: float = 0
    memory_gib: float = 0


class PoolNode(Frozen):
    share: Share = Share()
    cpus: float | None = None
    """What its queue hands out. None is all that the host has, as for `memory_gib`."""
    memory_gib: float | None = None
    links: tuple[Link, ...] = ()
    container: Container | None = None


class PoolNodes(Frozen):
    hosts: tuple[Address, ...]
    """By rank."""
    each: PoolNode


class PoolDirectory(Frozen):
    address: Address
    host_path: str | None = None


class SshPools(Target[PoolFacts]):
    honoured = frozenset({"ports", "image_id"})

    def bucket_access(self, request: ClusterRequest[PoolFacts]) -> BucketAccess:
        return BucketAccess(identity="the credential files of your account on each host")

    def offers(self, request: ClusterRequest[PoolFacts]) -> Sequence[Offer]:
        needs, count, refusals = request.resources, request.task.num_nodes, Diagnostics()
        if needs.disks:
            hint = "mount a `local-dir` volume under `volumes`"
            raise InvalidInputError.at(needs.span("disks"), "does-not-fit", "a pool has no cloud disks", hint)
        if needs.zone and count > 1:
            message = f"the cluster is pinned to the host {needs.zone}, and so can have only one node"
            raise InvalidInputError.at(
                request.task.span("num_nodes"), "does-not-fit", message, "share through a bucket"
            )
        offers = []
        for pool, hosts in request.facts.pools.items():
            if needs.region not in (None, pool):
                continue
            hosts = [host for host in hosts if needs.zone in (None, host.address.endpoint)]
            if chosen := _choose(request, pool, hosts):
                place = {"cloud": "ssh", "region": pool, "details": {"hosts": chosen}}
                placement = Placement(**place, accelerators=asked_accelerators(needs), num_nodes=count)
                offers.append(Offer(placement=placement, cost=_FREE))
            else:
                _explain_shortage(request, pool, hosts, refusals)
        if not offers:
            refusals.raise_errors()
        return offers

    def lower(self, request: ClusterRequest[PoolFacts], placement: Placement, diagnostics: Diagnostics) -> PoolNodes:
        needs, pool = (
            request.resources,
            {host.address.endpoint: host for host in request.facts.pools[placement.region or ""]},
        )
        hosts = [pool[name] for name in placement.details["hosts"]]
        diagnostics.add(*request.facts.diagnostics)
        for host in pool.values():
            if host.problem:
                diagnostics.warning(host.span, host.problem.code, host.problem.message, host.problem.hint)
        if needs.image_id and needs.image_id.machine:
            message = "a machine image has no effect on a pool, whose hosts stay as they are"
            diagnostics.warning(needs.span("image_id"), "ignored-key", message, "for a container, write `docker:IMAGE`")

        container, known = lower_container(request), [host for host in hosts if not host.problem]
        tools = frozenset.intersection(*(host.tools for host in known)) if known and not container else None
        warn_of_missing(request.task, tools, f"a host of {placement.region}", diagnostics)
        stuck = next((host for host in known if host.bubblewrap_problem and not container), None)
        problem = f"on {stuck.address.endpoint}, {stuck.bubblewrap_problem}" if stuck else None
        each = PoolNode(
            share=_share(needs),
            cpus=max(needs.cpus.amount, 1) if needs.cpus and not needs.cpus.at_least else None,
            memory_gib=reserved_memory(needs) if needs.memory and not needs.memory.for_cpus(1).at_least else None,
            links=lower_links(request, problem, diagnostics),
            container=container,
        )
        before = {address.endpoint: address for address in _previous_hosts(request, placement.region)}
        if list(before) != placement.details["hosts"]:
            message = f"the cluster goes on {listed(placement.details['hosts'], 'and')}"
            diagnostics.note(needs.span("cloud"), "chosen-hosts", message)
        return PoolNodes(
            hosts=tuple(_keeping(before.get(host.address.endpoint), host.address) for host in hosts), each=each
        )

    def why_no_autostop(self, plan: Plan) -> None:
        return None

    def idle_scripts(self, plan: Plan) -> IdleScripts | None:
        release = '"$SKYIAC_PYTHON" -I -S "$SKYIAC_AGENT_DIR/agent.pyz" pool-release "$SKYIAC_AGENT_DIR"'
        return IdleScripts(halt=release, wakes_at_boot=False) if plan.autostop else None

    def what_halting_leaves(self, plan: Plan) -> str:
        return "its processes end and its claims are released, and its directories stay on the hosts"

    def lower_volume(self, request: VolumeRequest[PoolFacts], diagnostics: Diagnostics) -> LoweredVolume:
        spec, previous = request.spec, request.previous
        pool = spec.infra.region or ""
        stays = previous is not None and previous.placement.infra.startswith(f"ssh/{pool}/")
        before = PoolDirectory.model_validate(previous.infrastructure).address if previous and stays else None
        hosts = request.facts.pools[pool]
        if before:  # Its data lies there, whatever has become of the pool.
            address = next((host.address for host in hosts if host.address.endpoint == before.endpoint), before)
        elif usable := [host for host in hosts if not host.problem]:
            address = usable[0].address
        else:
            raise InvalidInputError(host.problem for host in hosts if host.problem)
        diagnostics.add(*request.facts.diagnostics)
        directory = PoolDirectory(address=_keeping(before, address), host_path=spec.config.host_path)
        location = Location(cloud="ssh", region=pool, zone=address.endpoint)
        return LoweredVolume(location, _FREE, is_borrowed_directory(spec, diagnostics), directory)


def _choose(request: ClusterRequest[PoolFacts], pool: str, hosts: Sequence[HostFacts]) -> list[str] | None:
    """A node stays on its host while that fits, or cannot be asked: moving it would lose its files."""
    by_name = {host.address.endpoint: host for host in hosts}
    kept: list[str | None] = [None] * request.task.num_nodes
    for rank, address in enumerate(_previous_hosts(request, pool)[: len(kept)]):
        if (host := by_name.get(address.endpoint)) and (host.problem or not _shortfall(request, host)):
            kept[rank] = address.endpoint
    free = [
        host
        for host in hosts
        if host.address.endpoint not in kept and not host.problem and not _shortfall(request, host)
    ]
    if len(free) < kept.count(None):
        return None

    def waste(host: HostFacts) -> tuple[bool, int]:
        """A task that needs no GPU leaves GPU hosts for last, and none goes to a busy host before an idle one."""
        return bool(host.devices) and not request.resources.accelerators, len(_claims_of_others(request, host))

    order = iter(sorted(free, key=waste))
    return [name or next(order).address.endpoint for name in kept]


def _shortfall(request: ClusterRequest[PoolFacts], host: HostFacts) -> tuple[str, str] | None:
    """The key of `resources` that the host cannot meet, and what it has instead."""
    share, image = _share(request.resources), request.resources.image_id
    others = _claims_of_others(request, host)
    holders = "".join(f", beside cluster {claim.cluster} of {claim.user}" for claim in others[:3])
    taken = {device for claim in others for device in claim.devices}
    right_kind = {device for device, name in host.devices.items() if name.lower() == (share.accelerator or "").lower()}
    if share.count and not right_kind:
        return "accelerators", f"has {', '.join(sorted(set(host.devices.values()))) or 'no accelerator'}"
    if share.count > len(right_kind - taken):
        return "accelerators", f"has {len(right_kind - taken)} {share.accelerator} free{holders}"
    if share.cpus > (cpus := max(host.cpus - sum(claim.cpus for claim in others), 0)):
        return "cpus", f"has {cpus:g} of {host.cpus:g} CPUs free{holders}"
    if share.memory_gib > (gib := max(host.memory_gib - sum(claim.memory_gib for claim in others), 0)):
        return "memory", f"has {gib:.1f} of {host.memory_gib:.1f} GB free{holders}"
    return ("image_id", "has no Docker") if image and image.docker and "docker" not in host.tools else None


def _claims_of_others(request: ClusterRequest[PoolFacts], host: HostFacts) -> list[Claim]:
    """A claim in this cluster's name is its own, or was left by an `up` of it that was killed."""
    return [claim for claim in host.claims if (claim.cluster, claim.user) != (request.name, host.user)]


def _explain_shortage(
    request: ClusterRequest[PoolFacts], pool: str, hosts: Sequence[HostFacts], refusals: Diagnostics
) -> None:
    short = {host.address.endpoint: why for host in hosts if not host.problem and (why := _shortfall(request, host))}
    broken = [host.problem for host in hosts if host.problem]
    refusals.add(*broken)
    if broken and not short and len(hosts) >= request.task.num_nodes:
        return
    key = next((key for key, _ in short.values()), None)
    reasons = "".join(f"; {name} {has}" for name, (_, has) in list(short.items())[:_NAMED_AT_MOST])
    fitting, count = len(hosts) - len(short) - len(broken), request.task.num_nodes
    refusals.error(
        request.resources.span(key) if key else request.task.span("num_nodes"),
        "does-not-fit",
        f"the task needs {count} host{'s' * (count > 1)} of pool {pool}, and {fitting} of {len(hosts)} fit{reasons}",
        "ask for less, take a cluster down, or add hosts to the pool",
    )


def _share(needs: Resources) -> Share:
    asked = needs.accelerators
    return Share(
        accelerator=asked.name if asked else None,
        count=math.ceil(asked.count) if asked else 0,
        cpus=needs.cpus.amount if needs.cpus else 0,
        memory_gib=reserved_memory(needs),
    )


def _previous_hosts(request: ClusterRequest[PoolFacts], pool: str | None) -> tuple[Address, ...]:
    previous = request.previous
    if previous is None or (previous.placement.cloud, previous.placement.region) != ("ssh", pool):
        return ()
    return PoolNodes.model_validate(previous.infrastructure).hosts


def _keeping(before: Address | None, now: Address) -> Address:
    """The files are one account's, and the host's keys stay pinned, whoever runs `up`."""
    return before.model_copy(update={"identity_file": now.identity_file}) if before else now


TARGET = SshPools()
