"""Chooses the hosts of a pool for a cluster, or explains why none fits."""

import math
from collections.abc import Iterator, Sequence

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.targets import ClusterRequest
from skyiac.compiler.work import reserved_memory
from skyiac.targets.ssh.compile.facts import Claim, HostFacts, PoolFacts
from skyiac.targets.ssh.compile.layout import Share
from skyiac.text import plural

Request = ClusterRequest[PoolFacts]

_MAX_HOSTS_NAMED = 8


def choose_hosts(request: Request, before: Sequence[str], hosts: Sequence[HostFacts]) -> list[str] | None:
    """Return a host for each rank, or None.

    A node stays on its host while that fits or is unreachable, since moving it would lose its files.
    """
    by_name = {host.address.endpoint: host for host in hosts}
    kept: list[str | None] = [None] * request.task.num_nodes
    for rank, endpoint in enumerate(before[: len(kept)]):
        if (host := by_name.get(endpoint)) and (host.problem or not _shortfall(request, host)):
            kept[rank] = endpoint
    free = [
        host
        for host in hosts
        if host.address.endpoint not in kept and not host.problem and not _shortfall(request, host)
    ]
    if len(free) < kept.count(None):
        return None

    def preference(host: HostFacts) -> tuple[bool, int]:
        """Order idle hosts first, and GPU hosts last for a task that needs no GPU."""
        return bool(host.devices) and not request.resources.accelerators, len(_claims_of_others(request, host))

    order = iter(sorted(free, key=preference))
    return [name or next(order).address.endpoint for name in kept]


def kept_hosts(request: Request, pool: str) -> Sequence[str]:
    """Return the hosts of the placement to keep. A Pulumi program has that, and no earlier plan."""
    kept = request.kept
    return kept.details.get("hosts", ()) if kept and (kept.cloud, kept.region) == ("ssh", pool) else ()


def choose_for_replicas(request: Request, pool: str, hosts: Sequence[HostFacts]) -> Iterator[list[str]]:
    """Yield hosts for as many replicas as fit with none in common, starting from those that are kept."""
    while chosen := choose_hosts(request, kept_hosts(request, pool), hosts):
        yield chosen
        hosts = [host for host in hosts if host.address.endpoint not in chosen]


def _shortfall(request: Request, host: HostFacts) -> tuple[str, str] | None:
    """Return the key of `resources` that the host cannot meet, and what it has instead."""
    share, image = share_of(request.resources), request.resources.image_id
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


def _claims_of_others(request: Request, host: HostFacts) -> list[Claim]:
    """Return the other clusters' claims.

    One in this cluster's name is its own, or was left by an `up` that was killed.
    """
    return [claim for claim in host.claims if not (request.is_own(claim.cluster) and claim.user == host.user)]


def explain_shortage(request: Request, pool: str, hosts: Sequence[HostFacts], refusals: Diagnostics) -> None:
    short = {host.address.endpoint: why for host in hosts if not host.problem and (why := _shortfall(request, host))}
    broken = [host.problem for host in hosts if host.problem]
    refusals.add(*broken)
    if broken and not short and len(hosts) >= request.task.num_nodes:
        return
    key = next((key for key, _ in short.values()), None)
    reasons = "".join(f"; {name} {has}" for name, (_, has) in list(short.items())[:_MAX_HOSTS_NAMED])
    fitting, count = len(hosts) - len(short) - len(broken), request.task.num_nodes
    refusals.error(
        request.resources.span(key) if key else request.task.span("num_nodes"),
        "does-not-fit",
        f"the task needs {plural(count, 'host')} of pool {pool}, and {fitting} of {len(hosts)} fit{reasons}",
        "ask for less, take a cluster down, or add hosts to the pool",
    )


def share_of(needs: Resources) -> Share:
    asked = needs.accelerators
    return Share(
        accelerator=asked.name if asked else None,
        count=math.ceil(asked.count) if asked else 0,
        cpus=needs.cpus.amount if needs.cpus else 0,
        memory_gib=reserved_memory(needs),
    )
