"""What the hosts of the pools said of themselves."""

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
    """Why it cannot be used. All that follows is then unknown."""
    user: str = ""
    machine: str | None = None
    """Tells it from the pool's other hosts, under whatever address. None for copies of one system."""
    cpus: float = 0
    memory_gib: float = 0
    devices: Mapping[str, str] = field(default_factory=dict)
    """The accelerator's name, by id."""
    claims: Sequence[Claim] = ()
    tools: frozenset[str] = frozenset()
    bubblewrap_problem: str | None = None
    caller_ip: str | None = None
    """Where it saw the connection come from."""


@dataclass(frozen=True)
class PoolFacts:
    pools: Mapping[str, Sequence[HostFacts]]
    diagnostics: tuple[Diagnostic, ...] = ()
    """Warnings and notes on the pool file."""
