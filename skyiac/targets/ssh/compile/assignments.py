"""Where the nodes and directories of an earlier plan are now, though the pool file or the SSH config has changed."""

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
    """By their present endpoints, in the order of ranks."""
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
    """Only the way there changes: the files are one account's, and the host's keys stay pinned, whoever runs `up`."""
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
    """A node's claim is in the name of the account that made it, which need not be the one that asked."""
    if assigned is None or assigned.address.user in (None, host.address.user):
        return host
    return replace(host, user=assigned.address.user or "")
