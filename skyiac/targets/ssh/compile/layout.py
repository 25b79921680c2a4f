"""A plan's section for a pool's nodes and directories."""

from pydantic import Field

from skyiac.compiler.container import Container
from skyiac.compiler.plan import Frozen
from skyiac.targets.common.compile.shared_host import Link


class Address(Frozen):
    """A stored `SshAddress`. What is None comes from the SSH config of whoever connects."""

    host: str
    user: str | None = None
    port: int | None = None
    identity_file: str | None = None
    host_keys: tuple[str, ...] = ()
    jump: "Address | None" = None
    """The host to go through, for one that cannot be reached directly."""

    @property
    def endpoint(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host


class Share(Frozen):
    """What a node claims of its host. CPUs and memory that no cluster claims are shared by all."""

    accelerator: str | None = None
    count: int = 0
    cpus: float = 0
    memory_gib: float = 0


class PoolNode(Frozen):
    share: Share = Share()
    cpus: float | None = None
    """The CPUs that its queue hands out. None is all that the host has, as for `memory_gib`."""
    memory_gib: float | None = None
    links: tuple[Link, ...] = ()
    container: Container | None = None


class PoolNodes(Frozen):
    hosts: tuple[Address, ...]
    """The hosts, by rank."""
    each: PoolNode
    inner_ips: dict[str, str] = Field(default_factory=dict)
    """The address of each jump host on the network behind it, by endpoint."""
    machines: dict[str, str] = Field(default_factory=dict)
    """Each host's `HostFacts.machine`, by endpoint."""


class PoolDirectory(Frozen):
    address: Address
    host_path: str | None = None
    machine: str | None = None
