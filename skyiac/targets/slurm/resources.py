"""An allocation, and directories on the shared filesystem."""

import hashlib
from collections.abc import Mapping, Sequence

import pulumi

from skyiac.client.contents import RemotePath
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Json, Loss, Machines, OffReason, ResourceOwner
from skyiac.targets.common.resources.shared_host import SharedHostResources
from skyiac.targets.slurm.api.login import ALLOCATION, DIRECTORY, login_node
from skyiac.targets.slurm.compile.layout import AllocationLayout, DirectoryLayout

_ENDS_ALLOCATION = {"script", "tmpdir", "num_nodes"}


class SlurmResources(SharedHostResources):
    node_type = ALLOCATION
    directory_type = DIRECTORY

    def machines(self, plan: Plan, owner: ResourceOwner, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        layout, count = AllocationLayout.model_validate(plan.infrastructure), plan.placement.num_nodes
        inputs = {
            **layout.model_dump(mode="json", exclude={"is_on_login_node"}),
            "cluster": plan.physical_name,
            "label": owner.label,
            "num_nodes": count,
            "stopped": plan.stopped,
            "volumes": {name: pulumi.Output.secret(handle) for name, handle in volumes.items()},
        }
        options = pulumi.ResourceOptions(parent=owner.parent)
        allocation = PluginResource(ALLOCATION, f"{owner.name}-head", inputs, ("nodes", "settings"), options)
        nodes, settings = allocation.output("nodes"), allocation.output("settings")
        return Machines(
            nodes=[nodes[rank] for rank in range(count)],
            settings=[settings[rank] for rank in range(count)],
            head_ip="",  # Each allocation has its own.
            endpoints={},
            revision=hashlib.sha256(layout.shape.canonical().encode()).hexdigest()[:16],
        )

    def locate_volume(self, plan: VolumePlan, handle: Json | None) -> RemotePath | None:
        layout = DirectoryLayout.model_validate(plan.infrastructure)
        path = (handle and handle["path"]) or layout.host_path
        return RemotePath(login_node(layout.site.name, layout.site.python), str(path)) if path else None

    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        if type_token == ALLOCATION and op == "update":
            ends = any(name.partition(".")[0] in _ENDS_ALLOCATION for name in changed)
            return "work" if ends and not old_inputs.get("stopped") else None
        return super().loss(type_token, op, changed, old_inputs)

    def why_off(self, type_token: str, outputs: Json) -> OffReason | None:
        return "stopped" if type_token == ALLOCATION and not outputs.get("job") else None


RESOURCES = SlurmResources()
