"""A client that outlasts the preemption of its head."""

from collections.abc import Callable

from skyiac.client.client import Client
from skyiac.client.connection import Connections
from skyiac.remote.node import Node


class RecoveringClient(Client):
    """When the link drops, `await_head` waits for the head to be back and says where it is, or raises to give up."""

    def __init__(self, head: Node, cluster: str, await_head: Callable[[], Node]) -> None:
        super().__init__(head, cluster)
        self._connections = Connections(head, await_head=await_head)
