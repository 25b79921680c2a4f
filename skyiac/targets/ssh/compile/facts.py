"""The facts that the hosts of the pools report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from skyiac.compiler.diagnostics import Diagnostic, Span
from skyiac.targets.ssh.compile.layout import Address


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
    """Why the host cannot be used. The fields that follow are then unknown."""
    user: str = ""
    machine: str | None = None
    """An id that tells the host from the pool's others, under any address. None for copies of one system."""
    cpus: float = 0
    memory_gib: float = 0
    devices: Mapping[str, str] = field(default_factory=dict)
    """The accelerator's name, by id."""
    claims: Sequence[Claim] = ()
    tools: frozenset[str] = frozenset()
    bubblewrap_problem: str | None = None
    caller_ip: str | None = None
    """The address from which the host saw the connection come."""


@dataclass(frozen=True)
class PoolFacts:
    pools: Mapping[str, Sequence[HostFacts]]
    diagnostics: tuple[Diagnostic, ...] = ()
    """Warnings and notes on the pool file."""
