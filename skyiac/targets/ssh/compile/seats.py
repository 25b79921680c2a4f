"""Where the nodes and directories of an earlier plan are now, though the pool file or the SSH config has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skyiac.compiler.plan import Plan
from skyiac.targets.ssh.compile.facts import HostFacts
from skyiac.targets.ssh.compile.layout import Address, PoolNodes


@dataclass(frozen=True)
class Seat:
    """The host of a node or directory."""

    address: Address
    machine: str | None


def seats_of(previous: Plan | None, pool: str, hosts: Sequence[HostFacts]) -> dict[str, Seat]:
    """By their present endpoints, in the order of ranks."""
    if previous is None or (previous.placement.cloud, previous.placement.region) != ("ssh", pool):
        return {}
    nodes = PoolNodes.model_validate(previous.infrastructure)
    endpoints = {address.endpoint for address in nodes.hosts}
    seats = []
    for address in nodes.hosts:
        others = endpoints - {address.endpoint}
        candidates = [host for host in hosts if host.address.endpoint not in others]
        seats.append(follow(Seat(address, nodes.machines.get(address.endpoint)), candidates))
    return {seat.address.endpoint: seat for seat in seats}


def follow(seat: Seat, hosts: Sequence[HostFacts]) -> Seat:
    """Only the way there changes: the files are one account's, and the host's keys stay pinned, whoever runs `up`."""
    matches = [host for host in hosts if host.address.endpoint == seat.address.endpoint]
    matches += [host for host in hosts if seat.machine and host.machine == seat.machine]
    if not matches:
        return seat
    host = matches[0]
    way = {name: getattr(host.address, name) for name in ("host", "port", "identity_file")}
    if host.problem:
        return replace(seat, address=seat.address.model_copy(update=way))
    return Seat(seat.address.model_copy(update=way | {"jump": host.address.jump}), host.machine)


def as_its_account(host: HostFacts, seat: Seat | None) -> HostFacts:
    """A node's claim is in the name of the account that made it, which need not be the one that asked."""
    if seat is None or seat.address.user in (None, host.address.user):
        return host
    return replace(host, user=seat.address.user or "")
