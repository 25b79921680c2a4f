"""A node, as every target hands it to the agent's installer and to the client."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.remote.transport import Transport
from skyiac.targets import TARGET_NAMES, spec_for


@dataclass(frozen=True)
class Node:
    """How to reach a node.

    It is stored in stack state and connection records: a field may be added, with a default, but never removed.
    """

    transport: str
    """The name of one of the `TargetSpec.transports`."""
    address: Mapping[str, Any] = field(repr=False)
    """JSON that only that transport reads. It may hold keys."""
    ip: str
    """How the cluster's other nodes reach this one: an address, or a name that they can resolve."""
    python: str
    """An interpreter on the node, 3.8 or later."""
    home: str
    """`HOME` of the node's jobs, absolute. `sky_workdir` lies in it."""
    agent_dir: str
    """Where the agent keeps its code, database, logs and socket, absolute."""

    def connect(self) -> Transport:
        for spec in map(spec_for, TARGET_NAMES):
            if self.transport in spec.transports:
                return spec.load(spec.transports[self.transport])(self.address)
        raise SkyiacError("newer-format", f"this skyiac has no transport `{self.transport}`", "upgrade skyiac")

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Node":
        return cls(**{name: value for name, value in data.items() if name in cls.__dataclass_fields__})
