"""What the agents of a job group's member are told of the other members."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skyiac.client.client import Client

_FORMAT = 1


@dataclass(frozen=True)
class Peers:
    is_started: bool = False
    """Whether the task's `run` may begin."""
    hosts: Mapping[str, str] = field(default_factory=dict)
    """The address of each node of the group, by its host name."""
    primaries: tuple[str, ...] = ()
    """The addresses of the heads of the primary tasks that have not ended."""


def read_peers(client: "Client") -> Peers:
    stored = client.call("peers")
    return Peers(stored["is_started"], stored["hosts"], tuple(stored["primaries"]))


def set_peers(client: "Client", peers: Peers, *, is_needed: bool = False) -> None:
    """`is_needed` says that a primary task goes on, even if its head is off for now."""
    client.call("set-peers", peers={"format": _FORMAT, **asdict(peers)}, is_needed=is_needed)
