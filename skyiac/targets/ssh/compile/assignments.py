"""Finds the hosts of an earlier plan's nodes and directories, after the pool file or the SSH config has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skyiac.compiler.plan import Plan
from skyiac.targets.ssh.compile.facts import HostFacts
from skyiac.targets.ssh.compile.layout import Address, PoolNodes


@dataclass(frozen=True)
class AssignedHost:
    """The host of a node or directory."""

    address: Address
    machine: str | None


def previous_hosts(previous: Plan | None, pool: str, hosts: Sequence[HostFacts]) -> dict[str, AssignedHost]:
    """Return the hosts of the previous plan, by their current endpoints, in the order of ranks."""
    if previous is None or (previous.placement.cloud, previous.placement.region) != ("ssh", pool):
        return {}
    nodes = PoolNodes.model_validate(previous.infrastructure)
    endpoints = {address.endpoint for address in nodes.hosts}
    assignments = []
    for address in nodes.hosts:
        others = endpoints - {address.endpoint}
        candidates = [host for host in hosts if host.address.endpoint not in others]
        assignments.append(with_current_route(AssignedHost(address, nodes.machines.get(address.endpoint)), candidates))
    return {assigned.address.endpoint: assigned for assigned in assignments}


def with_current_route(assigned: AssignedHost, hosts: Sequence[HostFacts]) -> AssignedHost:
    """Return an assigned host with its current route. The account and the pinned host keys stay, whoever runs `up`."""
    matches = [host for host in hosts if host.address.endpoint == assigned.address.endpoint]
    matches += [host for host in hosts if assigned.machine and host.machine == assigned.machine]
    if not matches:
        return assigned
    host = matches[0]
    route = {name: getattr(host.address, name) for name in ("host", "port", "identity_file")}
    if host.problem:
        return replace(assigned, address=assigned.address.model_copy(update=route))
    return AssignedHost(assigned.address.model_copy(update=route | {"jump": host.address.jump}), host.machine)


def with_owning_user(host: HostFacts, assigned: AssignedHost | None) -> HostFacts:
    """Return a host's facts as the account that owns the node sees them. The claim is in its name, whoever asks."""
    if assigned is None or assigned.address.user in (None, host.address.user):
        return host
    return replace(host, user=assigned.address.user or "")
