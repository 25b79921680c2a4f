"""A node on a host of a pool: a claim, and a directory with a home, a virtual environment and an agent's files."""

from collections.abc import Set
from importlib.metadata import distribution
from typing import Any

from pydantic import Field

from skyiac.client import install
from skyiac.client.agent import Bind, Device
from skyiac.client.pool import PoolHost
from skyiac.client.sync import upload
from skyiac.compiler.targets.guest import Link
from skyiac.compiler.targets.ssh import Address, PoolNode
from skyiac.provider.agent import MachineSetup, NodeSetup
from skyiac.provider.local.environment import INHERITED
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.node import Node
from skyiac.remote.openssh import SshAddress, effective_config
from skyiac.remote.ssh import SshTransport

_REBOOT_S = 30


class NodeInputs(PoolNode, Address):
    cluster: str
    label: str
    rank: int
    volumes: dict[str, dict[str, str]] = Field(default_factory=dict)

    @property
    def address(self) -> SshAddress:
        return SshAddress.from_json(self.to_json())

    @property
    def node_name(self) -> str:
        """With the rank, since the hosts may share a home."""
        return f"{self.cluster}-{self.label}-{self.rank}"

    @property
    def volume_paths(self) -> dict[str, str]:
        return {name: handle["path"] for name, handle in self.volumes.items()}


class NodeOutputs(Outputs):
    hostname: str
    """How this machine reaches the host."""
    node: dict[str, Any]
    settings: NodeSetup


class HostNode(Resource[NodeInputs, NodeOutputs]):
    inputs = NodeInputs
    outputs = NodeOutputs
    replace_on = frozenset({"host", "port", "user", "cluster", "label", "rank", "container"})
    secret_outputs = frozenset({"node", "settings"})

    def create(self, inputs: NodeInputs) -> NodeOutputs:
        self.context.report(f"claiming {inputs.host}")
        SshTransport(inputs.address).await_boot(_REBOOT_S)
        return self._provide(inputs, stale=set())

    def read(self, inputs: NodeInputs, outputs: NodeOutputs) -> NodeOutputs | None:
        found = PoolHost(inputs.address).ask("inspect_node", name=inputs.node_name, volumes=inputs.volume_paths)
        if found is None:
            return None
        faults = [f"its volume {name} is gone" for name in found["lost_volumes"]]
        faults += [] if found["is_claimed"] else [f"its claim on {inputs.host} is gone"]
        return outputs.model_copy(update={"fault": "; ".join(faults) or None})

    def update(self, old: NodeInputs, outputs: NodeOutputs, new: NodeInputs) -> NodeOutputs:
        return self._provide(new, stale=set(old.links) - set(new.links))

    def delete(self, inputs: NodeInputs, outputs: NodeOutputs | None) -> None:
        PoolHost(inputs.address).ask("remove_node", name=inputs.node_name, in_container=inputs.container is not None)
        SshTransport(inputs.address).disconnect()

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"settings", "node"} if changed_inputs & {"identity_file", "host_keys"} else {"settings"}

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
        directory = made["directory"]
        node = Node(
            "ssh", inputs.address.to_json(), made["ip"], made["python"], f"{directory}/home", f"{directory}/agent"
        )
        if made["lacks_pip"] and not _send_pip(node, made["lacks_pip"], made["version"]):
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


def _send_pip(node: Node, packages: str, python_version: list[int]) -> bool:
    """skyiac's own, if it runs there: `ensurepip` takes five seconds, and Debian's Python comes without it."""
    pip = distribution("pip")
    if python_version < [int(part) for part in pip.metadata["Requires-Python"].removeprefix(">=").split(".")[:2]]:
        return False
    install.ship(node)
    for name in ("pip", f"pip-{pip.version}.dist-info"):
        upload(node, str(pip.locate_file(name)), packages)
    return True
