"""Nodes and directories on the hosts of an SSH pool."""

from collections.abc import Mapping, Sequence

import pulumi

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.targets.ssh import PoolDirectory, PoolNodes
from skyiac.components.resources import PluginResource
from skyiac.components.targets.base import Json, Loss, Machines, Site, TargetResources

_NODE = "skyiac:ssh:Node"
_DIRECTORY = "skyiac:ssh:Directory"


class PoolResources(TargetResources):
    def machines(self, plan: Plan, site: Site, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        planned = PoolNodes.model_validate(plan.infrastructure)
        shared = {
            "cluster": plan.physical_name,
            "label": site.label,
            **planned.each.to_json(),
            "volumes": {name: pulumi.Output.secret(handle) for name, handle in volumes.items()},
        }
        nodes = [
            PluginResource(
                _NODE,
                f"{site.name}-worker-{rank}" if rank else f"{site.name}-head",
                {**shared, **address.to_json(), "rank": rank},
                outputs=("node", "settings", "hostname"),
                opts=pulumi.ResourceOptions(parent=site.parent),
            )
            for rank, address in enumerate(planned.hosts)
        ]
        head = nodes[0].output("hostname")
        return Machines(
            nodes=[node.output("node") for node in nodes],
            settings=[node.output("settings") for node in nodes],
            head_ip=head,
            endpoints=head.apply(lambda name: {str(port): f"{name}:{port}" for port in plan.ports}),
        )

    def storage(self, plan: VolumePlan, site: Site, *, adopt: bool, retain: bool) -> pulumi.Output[Json]:
        planned = PoolDirectory.model_validate(plan.infrastructure)
        inputs = {"name": plan.physical_name, "label": site.label, "borrowed": plan.borrowed, "adopt": adopt}
        directory = PluginResource(
            _DIRECTORY,
            site.name,
            {**inputs, **planned.address.to_json(), "size_gib": plan.size_gib, "host_path": planned.host_path},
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


RESOURCES = PoolResources()
