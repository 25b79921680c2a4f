"""A client that outlasts the preemption of its head."""

from collections.abc import Callable

from skyiac.client.client import Client
from skyiac.client.connection import Connections
from skyiac.remote.node import Node


class RecoveringClient(Client):
    """A client that calls `await_head` when the link drops.

    That waits for the head to come back and returns it, or raises to give up.
    """

    def __init__(self, head: Node, cluster: str, await_head: Callable[[], Node]) -> None:
        super().__init__(head, cluster)
        self._connections = Connections(head, await_head=await_head)
