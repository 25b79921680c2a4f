"""A node on this machine: a directory with a home, a virtual environment and an agent's files."""

import uuid
from collections.abc import Set
from pathlib import Path
from typing import Any

from pydantic import Field

from skyiac.client import install
from skyiac.client.agent import Bind, Device
from skyiac.compiler.targets.local import Link, LocalNodes
from skyiac.errors import SkyiacError
from skyiac.home import private_directory, skyiac_home, write_private
from skyiac.provider.agent import NodeSetup
from skyiac.provider.local.environment import base_python, job_environment, make_virtual_environment
from skyiac.provider.local.machine import is_at_hand, this_machine
from skyiac.provider.local.removal import remove_tree
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.node import Node

_MARK = "incarnation"
"""A file that is written last, so that a directory without it is no node yet."""


class NodeInputs(LocalNodes):
    cluster: str
    label: str
    rank: int
    volumes: dict[str, dict[str, str]] = Field(default_factory=dict)


class NodeOutputs(Outputs):
    directory: Path
    machine: str
    """A teammate's machine cannot see this node, and must not take that for its being gone."""
    node: dict[str, Any]
    settings: NodeSetup


class LocalNode(Resource[NodeInputs, NodeOutputs]):
    inputs = NodeInputs
    outputs = NodeOutputs
    replace_on = frozenset({"cluster", "label", "rank"})
    secret_outputs = frozenset({"node", "settings"})

    def create(self, inputs: NodeInputs) -> NodeOutputs:
        return self._provide(_default_directory(inputs), inputs)

    def read(self, inputs: NodeInputs, outputs: NodeOutputs) -> NodeOutputs | None:
        if not is_at_hand(outputs.directory / _MARK, outputs.machine):
            return None
        lost = [name for name, handle in inputs.volumes.items() if not Path(handle["path"]).is_dir()]
        return outputs.model_copy(update={"fault": f"its volume {', '.join(lost)} is gone" if lost else None})

    def update(self, old: NodeInputs, outputs: NodeOutputs, new: NodeInputs) -> NodeOutputs:
        for link in set(old.links) - set(new.links):
            if link.path.startswith("~") and (stale := _in_home(outputs.directory, link)).is_symlink():
                stale.unlink()
        return self._provide(outputs.directory, new)

    def delete(self, inputs: NodeInputs, outputs: NodeOutputs | None) -> None:
        directory = outputs.directory if outputs else _default_directory(inputs)
        if outputs:
            is_at_hand(directory, outputs.machine)
        install.uninstall([_node(directory, inputs.rank)])
        (directory / _MARK).unlink(missing_ok=True)
        remove_tree(directory)

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"settings"}

    def _provide(self, directory: Path, inputs: NodeInputs) -> NodeOutputs:
        node = _node(directory, inputs.rank)
        if not (directory / _MARK).exists():
            install.uninstall([node])  # An agent can outlive the deletion of its directory.
            private_directory(directory / "home" / "sky_workdir")
            make_virtual_environment(directory / "venv")
            write_private(directory / _MARK, uuid.uuid4().hex.encode())
        settings = NodeSetup(
            cpus=inputs.cpus,
            memory_gib=inputs.memory_gib,
            devices=_declared_devices(inputs),
            env=job_environment(directory / "venv"),
            binds=_make_links(directory, inputs),
        )
        described = node.to_json() | {"incarnation": (directory / _MARK).read_text()}
        return NodeOutputs(directory=directory, machine=this_machine(), node=described, settings=settings)


def _default_directory(inputs: NodeInputs) -> Path:
    return skyiac_home() / "nodes" / f"{inputs.cluster}-{inputs.label}-{inputs.rank}"


def _node(directory: Path, rank: int) -> Node:
    return Node("local", {}, f"127.0.0.{rank + 1}", base_python(), str(directory / "home"), str(directory / "agent"))


def _declared_devices(inputs: NodeInputs) -> list[Device] | None:
    if inputs.accelerators is None:
        return None
    names = [name for name, count in sorted(inputs.accelerators.items()) for _ in range(count)]
    return [Device(name, str(index)) for index, name in enumerate(names)]


def _make_links(directory: Path, inputs: NodeInputs) -> dict[str, Bind]:
    """A path under `~` is a symlink. An absolute one is left to bubblewrap, and so never made on the machine itself."""
    binds = {}
    for link in inputs.links:
        source = _source(directory, link, inputs)
        if link.path.startswith("/"):
            binds[link.path] = Bind(str(source))
            continue
        place = _in_home(directory, link)
        if place.is_symlink():
            place.unlink()
        elif place.exists():
            raise SkyiacError(
                "path-in-use", f"{link.path} holds files already", "mount the volume elsewhere, or move them first"
            )
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(source)
    return binds


def _source(directory: Path, link: Link, inputs: NodeInputs) -> Path:
    if link.volume is None:
        source = directory / "mounts" / link.path.lstrip("/")
    else:
        volume = Path(inputs.volumes[link.volume]["path"])
        if not volume.is_dir():
            hint = "restore it, or apply the volume's file again to start an empty one"
            raise SkyiacError("volume-lost", f"the directory of volume {link.volume} is gone: {volume}", hint)
        source = volume / (link.sub_path or "")
    (source.parent if link.is_upload else source).mkdir(parents=True, exist_ok=True)
    return source


def _in_home(directory: Path, link: Link) -> Path:
    return directory / "home" / link.path.removeprefix("~/")
