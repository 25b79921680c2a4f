"""Nodes and directories on this machine."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import pulumi

from skyiac.client.contents import RemotePath
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.components.targets import Json, Machines, ResourceOwner, StoredResource
from skyiac.home import skyiac_home
from skyiac.remote.node import Node
from skyiac.targets.common.resources.shared_host import SharedHostResources
from skyiac.targets.local.compile import STATUS_DIRECTORY, claimed_gpus

_NODE = "skyiac:local:Node"
_HEAD_IP = "127.0.0.1"


class LocalResources(SharedHostResources):
    node_type = _NODE
    directory_type = "skyiac:local:Directory"

    def machines(self, plan: Plan, owner: ResourceOwner, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        each = {**plan.infrastructure, "claim": claimed_gpus(plan) or None}
        nodes = self.nodes(plan, owner, volumes, [each] * plan.placement.num_nodes)
        return Machines(
            nodes=[node.output("node") for node in nodes],
            settings=[node.output("settings") for node in nodes],
            head_ip=_HEAD_IP,
            endpoints={str(port): f"{_HEAD_IP}:{port}" for port in plan.ports},
        )

    def locate_volume(self, plan: VolumePlan, handle: Json | None) -> RemotePath:
        default = skyiac_home() / "volumes" / plan.physical_name / "data"
        path = plan.infrastructure["host_path"] or (handle["path"] if handle else str(default))
        return RemotePath(Node("local", {}, _HEAD_IP, sys.executable, "/", "/"), path)

    def read_status_report(self, plan: Plan, resources: Sequence[StoredResource]) -> str | None:
        heads = (each.outputs for each in resources if each.type == _NODE and each.inputs["rank"] == 0)
        files = (Path(head["directory"]).parents[1] / STATUS_DIRECTORY / Path(head["directory"]).name for head in heads)
        return next((file.read_text(errors="replace") for file in files if file.exists()), None)


RESOURCES = LocalResources()
