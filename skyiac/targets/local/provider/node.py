"""A node on this machine: a directory with a home, a virtual environment and an agent's files."""

import os
import uuid
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from skyiac.client import install
from skyiac.client.agent import Bind, Device
from skyiac.client.refusals import refusals_as_errors
from skyiac.errors import SkyiacError
from skyiac.home import private_directory, skyiac_home, write_private
from skyiac.provider.agent import NodeSetup
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.node import Node
from skyiac.runtime import guest, processes
from skyiac.runtime.machine import claims
from skyiac.targets.common.compile.shared_host import Link
from skyiac.targets.local.compile import STATUS_DIRECTORY, LocalNodes
from skyiac.targets.local.provider.environment import base_python, job_environment, make_virtual_environment
from skyiac.targets.local.provider.gpus import claim_gpus, has_claim, release_gpus
from skyiac.targets.local.provider.machine import find_node, identify, require_unmoved, this_machine

_LONGEST_DIRECTORY = 480  # SQLite opens no path of more than 512 bytes.
_INCARNATION_FILE = "incarnation"
"""A file that is written last, so that a directory without it is no node yet."""


class NodeInputs(LocalNodes):
    cluster: str
    label: str
    rank: int
    claim: dict[str, int] | None = None
    """The one kind of detected GPU that it claims, and how many."""
    volumes: dict[str, dict[str, str]] = Field(default_factory=dict)


class NodeOutputs(Outputs):
    directory: Path
    machine: str
    """The host name. A teammate's machine cannot see this node, and must not conclude that it is gone."""
    home_id: str | None = None
    node: dict[str, Any]
    settings: NodeSetup


class LocalNode(Resource[NodeInputs, NodeOutputs]):
    inputs = NodeInputs
    outputs = NodeOutputs
    replace_on = frozenset({"cluster", "label", "rank"})
    secret_outputs = frozenset({"node", "settings"})

    def create(self, inputs: NodeInputs) -> NodeOutputs:
        directory = _default_directory(inputs)
        if (excess := len(os.fsencode(directory.resolve())) - _LONGEST_DIRECTORY) > 0:
            message = f"the node's directory is {excess} bytes too long for the agent's database: {directory}"
            raise SkyiacError("invalid-path", message, "shorten SKYIAC_HOME, or the cluster's name")
        is_new = not (directory / _INCARNATION_FILE).exists()
        try:
            return self._provide(directory, inputs)
        except (SkyiacError, OSError):
            if is_new:  # No state will know of it, so nothing else could release its claim.
                with suppress(SkyiacError, OSError):
                    _remove(directory, inputs.rank)
            raise

    def read(self, inputs: NodeInputs, outputs: NodeOutputs) -> NodeOutputs | None:
        require_unmoved(dict(outputs), inputs.cluster)
        if not (outputs.directory / _INCARNATION_FILE).exists():
            return None
        faults = [
            f"its volume {name} is gone" for name, each in inputs.volumes.items() if not Path(each["path"]).is_dir()
        ]
        faults += ["its claim on its GPUs is gone"] if inputs.claim and not has_claim(outputs.directory) else []
        return outputs.model_copy(update={"fault": "; ".join(faults) or None})

    def update(self, old: NodeInputs, outputs: NodeOutputs, new: NodeInputs) -> NodeOutputs:
        require_unmoved(dict(outputs), new.cluster)
        stale, used_all_gpus = set(old.links) - set(new.links), outputs.settings.devices is None
        return self._provide(outputs.directory, new, stale, used_all_gpus=used_all_gpus)

    def delete(self, inputs: NodeInputs, outputs: NodeOutputs | None) -> None:
        if outputs:
            find_node(dict(outputs))
            _remove(outputs.directory, inputs.rank)  # Its processes bear this path, wherever its files are now.
        if not outputs or os.path.isdir(_default_directory(inputs)):  # A home that was moved or copied has it too.
            _remove(_default_directory(inputs), inputs.rank)

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"settings"}

    def _provide(
        self, directory: Path, inputs: NodeInputs, stale: Set[Link] = frozenset(), *, used_all_gpus: bool = False
    ) -> NodeOutputs:
        node = _node(private_directory(directory), inputs.rank)
        devices = _devices(directory, inputs, used_all_gpus)
        if not (directory / _INCARNATION_FILE).exists():
            _remove_agent(node)
            private_directory(directory / "home" / "sky_workdir")
            make_virtual_environment(directory / "venv")
            write_private(directory / _INCARNATION_FILE, uuid.uuid4().hex.encode())
        settings = NodeSetup(
            cpus=inputs.cpus,
            memory_gib=inputs.memory_gib,
            devices=devices,
            env=job_environment(directory / "venv"),
            binds=_make_links(directory, inputs, stale),
        )
        described = node.to_json() | {"incarnation": (directory / _INCARNATION_FILE).read_text()}
        home_id = identify(directory.parents[1])
        return NodeOutputs(
            directory=directory, machine=this_machine(), home_id=home_id, node=described, settings=settings
        )


def _default_directory(inputs: NodeInputs) -> Path:
    return skyiac_home() / "nodes" / f"{inputs.cluster}-{inputs.label}-{inputs.rank}"


def _node(directory: Path, rank: int) -> Node:
    return Node("local", {}, f"127.0.0.{rank + 1}", base_python(), str(directory / "home"), str(directory / "agent"))


def _remove(directory: Path, rank: int) -> None:
    _remove_agent(_node(directory, rank))
    claims.release(directory.name)
    (directory.parents[1] / STATUS_DIRECTORY / directory.name).unlink(missing_ok=True)
    (directory / _INCARNATION_FILE).unlink(missing_ok=True)
    with refusals_as_errors():
        guest.remove_tree(str(directory))


def _remove_agent(node: Node) -> None:
    """Uninstall the agent, which can outlive its directory.

    If there is neither, that spares starting an interpreter.
    """
    if os.path.lexists(node.agent_dir) or processes.Marks(node.agent_dir).find(daemons=True):
        install.uninstall([node])


def _devices(directory: Path, inputs: NodeInputs, used_all_gpus: bool) -> list[Device] | None:
    if inputs.claim:
        ((accelerator, count),) = inputs.claim.items()
        return claim_gpus(directory, inputs.cluster, accelerator, count, used_all_gpus=used_all_gpus)
    if used_all_gpus and inputs.accelerators is None:
        return None  # Jobs in the queue of a first release's node may need them.
    release_gpus(directory)
    names = [name for name, count in sorted((inputs.accelerators or {}).items()) for _ in range(count)]
    return [Device(name, str(index)) for index, name in enumerate(names)]


def _make_links(directory: Path, inputs: NodeInputs, stale: Set[Link]) -> dict[str, Bind]:
    volumes = {name: handle["path"] for name, handle in inputs.volumes.items()}
    links, gone = ([link.to_json() for link in each] for each in (inputs.links, stale))
    with refusals_as_errors():
        return {path: Bind(source) for path, source in guest.make_links(str(directory), links, gone, volumes).items()}
