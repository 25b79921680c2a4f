"""A node, as every target hands it to the agent's installer and to the client."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import import_module
from typing import Any

from skyiac.remote.transport import Transport


@dataclass(frozen=True)
class Node:
    """Stored in stack state and connection records: a field may be added, with a default, but never removed."""

    transport: str
    """The module of `skyiac.remote` whose `connect(address)` reaches the node."""
    address: Mapping[str, Any] = field(repr=False)
    """JSON that only that module reads. It may hold keys."""
    ip: str
    """How the cluster's other nodes reach this one: an address, or a name that they can resolve."""
    python: str
    """An interpreter on the node, 3.8 or later."""
    home: str
    """`HOME` of the node's jobs, absolute. `sky_workdir` lies in it."""
    agent_dir: str
    """Where the agent keeps its code, database, logs and socket, absolute."""

    def connect(self) -> Transport:
        module = (
            "skyiac.targets.kubernetes.api" if self.transport == "kubernetes" else f"skyiac.remote.{self.transport}"
        )
        transport: Transport = import_module(module).connect(self.address)
        return transport

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Node":
        return cls(**{name: value for name, value in data.items() if name in cls.__dataclass_fields__})
