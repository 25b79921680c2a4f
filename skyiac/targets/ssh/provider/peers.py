"""SSH between the nodes of a cluster on a pool. Its keys lie only on the nodes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from skyiac.client.install import call
from skyiac.errors import SkyiacError
from skyiac.provider.resource import RenewedOutputs, Resource
from skyiac.remote.node import Node
from skyiac.targets.common.provider.key import new_key

_NODES_AT_ONCE = 32


class PeersInputs(BaseModel):
    nodes: list[dict[str, Any]]


class Peers(Resource[PeersInputs, RenewedOutputs]):
    """SSH trust between nodes.

    They join and leave one at a time: their hosts may share a home, and no lock holds between them.
    """

    inputs = PeersInputs
    outputs = RenewedOutputs

    def create(self, inputs: PeersInputs) -> RenewedOutputs:
        self.context.report("letting the nodes reach each other")
        nodes = [Node.from_json(node) for node in inputs.nodes]
        keys = [new_key() for _ in nodes]
        with ThreadPoolExecutor(_NODES_AT_ONCE) as pool:
            peers = list(pool.map(_describe, nodes, (key.private_key for key in keys)))
        for node, key in zip(nodes, keys, strict=True):
            try:
                _ask(node, "join", public_key=key.public_key, peers=peers)
            except SkyiacError as error:
                if error.code != "node-error":
                    raise
                # Most jobs need no SSH, and some sites keep their users' keys read-only.
                self.context.notify(f"the other nodes will not reach this one by SSH: {error.message}")
        return RenewedOutputs()

    def read(self, inputs: PeersInputs, outputs: RenewedOutputs) -> RenewedOutputs:
        return outputs

    def after_rotation(self, inputs: PeersInputs, outputs: RenewedOutputs) -> RenewedOutputs:
        return outputs.model_copy(update={"needs_new_keys": True})

    def delete(self, inputs: PeersInputs, outputs: RenewedOutputs | None) -> None:
        for node in inputs.nodes:
            with suppress(SkyiacError):  # The node's own removal does it too, and reports a host that is away.
                _ask(Node.from_json(node), "leave")


def _describe(node: Node, private_key: str) -> dict[str, Any]:
    own = call(node, "machine.pool:introduce")
    return {**own, "ip": node.ip, "home": node.home, "host_keys": node.address["host_keys"], "private_key": private_key}


def _ask(node: Node, function: str, **arguments: object) -> None:
    call(node, f"machine.peers:{function}", agent_dir=node.agent_dir, home=node.home, **arguments)
