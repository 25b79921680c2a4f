"""Nodes and directories on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pulumi

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.targets.local import MARKS
from skyiac.components.resources import PluginResource
from skyiac.components.targets.base import Json, Loss, Machines, Site, TargetResources

_NODE = "skyiac:local:Node"
_DIRECTORY = "skyiac:local:Directory"
_HEAD_IP = "127.0.0.1"


class LocalResources(TargetResources):
    def machines(self, plan: Plan, site: Site, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        shared = {
            "cluster": plan.physical_name,
            "label": site.label,
            **plan.infrastructure,
            "volumes": {name: pulumi.Output.secret(handle) for name, handle in volumes.items()},
        }
        nodes = [
            PluginResource(
                _NODE,
                f"{site.name}-worker-{rank}" if rank else f"{site.name}-head",
                {**shared, "rank": rank},
                outputs=("node", "settings"),
                opts=pulumi.ResourceOptions(parent=site.parent),
            )
            for rank in range(plan.placement.num_nodes)
        ]
        return Machines(
            nodes=[node.output("node") for node in nodes],
            settings=[node.output("settings") for node in nodes],
            head_ip=_HEAD_IP,
            endpoints={str(port): f"{_HEAD_IP}:{port}" for port in plan.ports},
        )

    def storage(self, plan: VolumePlan, site: Site, *, adopt: bool, retain: bool) -> pulumi.Output[Json]:
        inputs = {"name": plan.physical_name, "label": site.label, "borrowed": plan.borrowed, "adopt": adopt}
        directory = PluginResource(
            _DIRECTORY,
            site.name,
            {**inputs, "size_gib": plan.size_gib, **plan.infrastructure},
            outputs=("path",),
            opts=pulumi.ResourceOptions(parent=site.parent, retain_on_delete=retain),
        )
        return directory.output("path").apply(lambda path: {"path": path})

    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        if op == "update":
            return None
        if type_token == _DIRECTORY:
            return None if old_inputs.get("borrowed") else "data"
        return "results" if type_token == _NODE else None

    def read_mark(self, plan: Plan, resources: Sequence[Json]) -> str | None:
        heads = (each["outputs"] for each in resources if each["type"] == _NODE and each["inputs"]["rank"] == 0)
        marks = (Path(head["directory"]).parents[1] / MARKS / Path(head["directory"]).name for head in heads)
        return next((mark.read_text(errors="replace") for mark in marks if mark.exists()), None)


RESOURCES = LocalResources()
