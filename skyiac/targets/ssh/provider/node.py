"""A node on a host of a pool: a claim, and a directory with a home, a virtual environment and an agent's files."""

from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

from pydantic import Field

from skyiac.client.agent import Bind, Device
from skyiac.client.pool import PoolHost
from skyiac.errors import SkyiacError
from skyiac.provider.agent import MachineSetup, NodeSetup
from skyiac.provider.environment import INHERITED
from skyiac.provider.resource import Outputs
from skyiac.remote.node import Node
from skyiac.remote.openssh import effective_config
from skyiac.remote.ssh import SshTransport
from skyiac.remote.transport import UnreachableError
from skyiac.targets.common.compile.shared_host import Link
from skyiac.targets.common.provider.pip import send_pip
from skyiac.targets.ssh.compile.layout import PoolNode
from skyiac.targets.ssh.provider.base import HostResource, OnHost

_REBOOT_S = 30
_ROUTE = frozenset({"host", "port", "identity_file", "host_keys", "jump"})


class NodeInputs(PoolNode, OnHost):
    cluster: str
    label: str
    rank: int
    ip: str | None = None
    """The address at which the other nodes reach it, if that differs from skyiac's."""
    volumes: dict[str, dict[str, str]] = Field(default_factory=dict)

    @property
    def node_name(self) -> str:
        """The name of its directory. It has the rank, since the hosts may share a home."""
        return f"{self.cluster}-{self.label}-{self.rank}"

    @property
    def volume_paths(self) -> dict[str, str]:
        return {name: handle["path"] for name, handle in self.volumes.items()}


class NodeOutputs(Outputs):
    hostname: str
    """How this machine reaches the host."""
    node: dict[str, Any]
    settings: NodeSetup


class HostNode(HostResource[NodeInputs, NodeOutputs]):
    inputs = NodeInputs
    outputs = NodeOutputs
    replace_on = frozenset({"user", "cluster", "label", "rank", "container"})
    ignored = frozenset({"ip", "machine"})
    secret_outputs = frozenset({"node", "settings"})

    def create(self, inputs: NodeInputs) -> NodeOutputs:
        self.context.report(f"claiming {inputs.host}")
        SshTransport(inputs.address).await_boot(_REBOOT_S)
        try:
            return self._provide(inputs, stale=set())
        except SkyiacError:
            with suppress(SkyiacError):  # No state will know of it, so nothing else could release its claim.
                self.delete(inputs, None)
            raise

    def read(self, inputs: NodeInputs, outputs: NodeOutputs) -> NodeOutputs | None:
        try:
            found = PoolHost(inputs.address).ask("inspect_node", name=inputs.node_name, volumes=inputs.volume_paths)
        except UnreachableError as error:
            return self.with_unreachable_fault(outputs, error)
        if found is None:
            return None
        faults = [f"its volume {name} is gone" for name in found["lost_volumes"]]
        faults += [] if found["is_claimed"] else [f"its claim on {inputs.host} is gone"]
        return outputs.model_copy(update={"fault": "; ".join(faults) or None})

    def update(self, old: NodeInputs, outputs: NodeOutputs, new: NodeInputs) -> NodeOutputs:
        node = outputs.node if new.address == old.address else _over_new_route(outputs.node, new)
        return self._provide(new.model_copy(update={"ip": node and node["ip"]}), stale=set(old.links) - set(new.links))

    def delete(self, inputs: NodeInputs, outputs: NodeOutputs | None) -> None:
        image = inputs.container and inputs.container.image
        PoolHost(inputs.address).ask("remove_node", name=inputs.node_name, image=image)
        SshTransport(inputs.address).disconnect()

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"settings", "node", "hostname"} if changed_inputs & _ROUTE else {"settings"}

    def preview_outputs(
        self, outputs: NodeOutputs, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Mapping[str, object]:
        if all(old.get(name) == new.get(name) for name in _ROUTE):
            return {}
        node = _over_new_route(outputs.node, NodeInputs.model_validate({**new, "volumes": {}}))  # Those may be unknown.
        return {"node": node} if node else {}

    def _provide(self, inputs: NodeInputs, stale: Set[Link]) -> NodeOutputs:
        host = PoolHost(inputs.address)
        made = host.ask(
            "provide_node",
            name=inputs.node_name,
            cluster=inputs.cluster,
            share=inputs.share.to_json(),
            links=[link.to_json() for link in inputs.links],
            stale=[link.to_json() for link in stale],
            volumes=inputs.volume_paths,
            inherited=INHERITED.pattern,
            in_container=inputs.container is not None,
        )
        directory, ip = made["directory"], inputs.ip or made["ip"]
        node = Node("ssh", inputs.address.to_json(), ip, made["python"], f"{directory}/home", f"{directory}/agent")
        if made["lacks_pip"] and not send_pip(node, made["lacks_pip"], made["version"]):
            host.ask("install_own_pip", name=inputs.node_name)
        settings = NodeSetup(
            cpus=inputs.cpus,
            memory_gib=inputs.memory_gib,
            devices=[Device(*device) for device in made["devices"]],
            env=made["env"],
            binds={path: Bind(source) for path, source in made["binds"].items()},
            machine=MachineSetup(container=inputs.container),
        )
        (hostname,) = effective_config(inputs.address)["hostname"]
        return NodeOutputs(
            hostname=hostname, node=node.to_json() | {"incarnation": made["incarnation"]}, settings=settings
        )


def _over_new_route(node: Mapping[str, Any], inputs: NodeInputs) -> dict[str, Any] | None:
    """Return the node with its new address, or None if that address does not lead to it."""
    found = PoolHost(inputs.address).ask("find_node", name=inputs.node_name, ip=node["ip"])
    if found is None or found["incarnation"] != node["incarnation"]:
        return None
    # An agent takes a worker with another address for a new node, and ends its jobs. So it keeps one that is still its.
    ip = node["ip"] if found["has_ip"] else inputs.ip or found["ip"]
    return {**node, "address": inputs.address.to_json(), "ip": ip}
