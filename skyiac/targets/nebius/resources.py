"""VMs and filesystems on Nebius."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pulumi

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Json, Loss, Machines, OffReason, ResourceOwner, StoredResource, TargetResources
from skyiac.errors import SkyiacError
from skyiac.targets.common.compile.console import STATUS_PREFIX, status_in
from skyiac.targets.common.resources.vm import Vm, log_in, role_of, ssh_key
from skyiac.targets.nebius import SPEC
from skyiac.targets.nebius.compile.cloud_init import user_data
from skyiac.targets.nebius.compile.layout import ClusterLayout, FilesystemLayout, Share

_SUBNET = "skyiac:nebius:Subnet"
_GROUP = "skyiac:nebius:SecurityGroup"
_GPU_CLUSTER = "skyiac:nebius:GpuCluster"
_INSTANCE = "skyiac:nebius:Instance"
_FILESYSTEM = "skyiac:nebius:Filesystem"
_NEEDS_RESTART = {"preset", "filesystems", "disk_size_gib", "has_public_ip", "has_static_ip"}


class NebiusResources(TargetResources):
    def machines(self, plan: Plan, owner: ResourceOwner, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        layout, key = ClusterLayout.model_validate(plan.infrastructure), ssh_key(owner)
        cluster = _Cluster(layout, plan.placement.region, owner)
        shared = {
            **layout.node.to_json(),
            "subnet_id": cluster.subnet.output("subnet_id"),
            "group_id": cluster.security_group_id(),
            "gpu_cluster_id": cluster.gpu_cluster_id(),
            "filesystems": {share.tag: cluster.filesystem_id(share, volumes) for share in layout.shares},
            "user_data": key.output("public_key").apply(lambda public_key: user_data(layout.guest, public_key)),
            "container": layout.guest.container,
            "stopped": plan.stopped,
        }
        if plan.group and plan.group.is_connected:
            shared["shared_group_id"] = cluster.shared_group_id()
        instances = [
            cluster.declare(_INSTANCE, role_of(rank), shared, "instance_id", "host", "ip", "host_keys")
            for rank in plan.node_numbers
        ]
        vms = [
            Vm(each.output("instance_id"), each.output("host"), each.output("ip"), _host_keys(each))
            for each in instances
        ]
        return log_in(plan, owner, layout.guest, key, vms, {}, serves_inside=layout.firewall.inner_port is not None)

    def storage(self, plan: VolumePlan, owner: ResourceOwner, *, adopt: bool, retain: bool) -> pulumi.Output[Json]:
        inputs = {"region": plan.placement.region, "label": owner.label, "borrowed": plan.borrowed, "adopt": adopt}
        filesystem = PluginResource(
            _FILESYSTEM,
            owner.name,
            {**FilesystemLayout.model_validate(plan.infrastructure).to_json(), **inputs},
            outputs=("filesystem_id",),
            opts=pulumi.ResourceOptions(parent=owner.parent, retain_on_delete=retain),
        )
        return filesystem.output("filesystem_id").apply(lambda filesystem_id: {"id": filesystem_id})

    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        if op == "update":
            return "work" if type_token == _INSTANCE and _NEEDS_RESTART.intersection(changed) else None
        if type_token == _FILESYSTEM:
            return None if old_inputs.get("borrowed") else "data"
        return "results" if type_token == _INSTANCE else None

    def why_off(self, type_token: str, outputs: Json) -> OffReason | None:
        if type_token != _INSTANCE or outputs.get("state") != "STOPPED":
            return None
        return "preempted" if outputs.get("was_preempted") else "stopped"

    def read_status_report(self, plan: Plan, resources: Sequence[StoredResource]) -> str | None:
        heads = (each for each in resources if each.type == _INSTANCE and each.name.endswith("-head"))
        with ThreadPoolExecutor(1) as thread:  # The SDK does not block in a thread that runs an event loop.
            return next(thread.map(_printed_status, heads), None)


def _host_keys(instance: PluginResource) -> pulumi.Output[list[str]]:
    return instance.output("host_keys").apply(lambda keys: keys or [])  # An older state has none.


def _printed_status(head: StoredResource) -> str | None:
    """Return the head's status report, or None if its log cannot be read.

    If nothing can be read, the refresh that runs beside this fails.
    """
    from skyiac.targets.nebius.api.credentials import Account

    SPEC.require_sdk()
    from skyiac.targets.nebius.api.cloud import connect
    from skyiac.targets.nebius.api.serial import last_line

    inputs, instance_id = head.inputs, head.outputs.get("instance_id")
    with suppress(SkyiacError), connect(Account(**inputs["account"])) as cloud:
        if instance_id and (line := last_line(cloud, inputs["project_id"], instance_id, STATUS_PREFIX)):
            return status_in(line)
    return None


class _Cluster:
    """Declares what a cluster has in its project. The label in each name keeps it apart from all other clusters'."""

    def __init__(self, layout: ClusterLayout, region: str | None, owner: ResourceOwner) -> None:
        self._layout, self._region, self._owner = layout, region, owner
        self._options = pulumi.ResourceOptions(parent=owner.parent)
        place = {
            "account": layout.account.to_json(),
            "region": region,
            "project": layout.project,
            "subnet": layout.subnet,
        }
        outputs = ("project_id", "subnet_id", "network_id")
        self.subnet = PluginResource(_SUBNET, f"{owner.name}-subnet", place, outputs, self._options)

    def declare(self, token: str, role: str, inputs: Mapping[str, Any], *outputs: str) -> PluginResource:
        identity = {
            "account": self._layout.account.to_json(),
            "project_id": self.subnet.output("project_id"),
            "name": f"{self._layout.stem}-{self._owner.label}-{role}",
            "label": self._owner.label,
        }
        return PluginResource(token, f"{self._owner.name}-{role}", {**identity, **inputs}, outputs, self._options)

    def security_group_id(self) -> pulumi.Output[str]:
        firewall, network = self._layout.firewall, {"network_id": self.subnet.output("network_id")}
        # Under another role, so that skyiac's own group is deleted only once the VMs have left it.
        if firewall.borrowed:
            role, inputs = "borrowed-firewall", {"name": firewall.borrowed, "borrowed": True}
        else:
            role, inputs = "firewall", {"ports": list(firewall.ports), "sources": list(firewall.sources)}
            inputs |= {"inner_port": firewall.inner_port} if firewall.inner_port else {}
        return self.declare(_GROUP, role, {**network, **inputs}, "group_id").output("group_id")

    def shared_group_id(self) -> pulumi.Output[str]:
        """The security group by which the members of a job group reach each other. Each of their stacks declares it."""
        label = self._owner.group_label
        inputs = {"name": f"skyiac-group-{label}", "label": label, "network_id": self.subnet.output("network_id")}
        return self.declare(_GROUP, "group", {**inputs, "is_shared": True}, "group_id").output("group_id")

    def gpu_cluster_id(self) -> pulumi.Output[str] | None:
        if fabric := self._layout.fabric:
            return self.declare(_GPU_CLUSTER, "fabric", {"fabric": fabric}, "gpu_cluster_id").output("gpu_cluster_id")
        return None

    def filesystem_id(self, share: Share, volumes: Mapping[str, pulumi.Input[Json]]) -> pulumi.Input[str]:
        if own := share.own:
            project_id = self.subnet.output("project_id")
            inputs = {"region": self._region, "project": project_id, "size_gib": own.size_gib, "labels": own.labels}
            return self.declare(_FILESYSTEM, own.name, inputs, "filesystem_id").output("filesystem_id")
        if share.volume:
            return pulumi.Output.from_input(volumes[share.volume]).apply(lambda handle: str(handle["id"]))
        return share.filesystem_id or ""


RESOURCES = NebiusResources()
