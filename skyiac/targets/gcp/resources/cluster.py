"""A cluster's firewall rules, disks and VMs."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_gcp as gcp

from skyiac.compiler.plan import Placement, Plan
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Json, Machines, ResourceOwner
from skyiac.targets.common.compile.vm.access import EVERYWHERE
from skyiac.targets.common.resources.vm import Vm, log_in, role_of, ssh_key, unknown_in_preview
from skyiac.targets.gcp.api.endpoints import endpoint
from skyiac.targets.gcp.compile.disks import attach_mode
from skyiac.targets.gcp.compile.layout import Attachment, ClusterLayout, FastNetwork
from skyiac.targets.gcp.compile.tpu_halt import LOG_URL_KEY, STOP_URL_KEY
from skyiac.targets.gcp.resources.fast_network import DeclaredNetwork, declare_fast_network
from skyiac.targets.gcp.resources.host_keys import published_host_keys
from skyiac.targets.gcp.resources.storage import declare_disk, labels_of, owned
from skyiac.targets.gcp.resources.tokens import LEASE, SWITCH, TPU_SWITCH


@dataclass(frozen=True)
class _Cluster:
    placement: Placement
    layout: ClusterLayout
    owner: ResourceOwner
    group_tag: str | None = None
    """The network tag of all nodes of its job group, if they are to reach each other."""

    @property
    def tags(self) -> list[str]:
        return [self.tag, *filter(None, [self.group_tag])]

    @property
    def tag(self) -> str:
        """The nodes' network tag, and the start of each name. The label keeps it apart from all other clusters'."""
        return f"{self.layout.stem}-{self.owner.label}"

    @property
    def network_project(self) -> str | None:
        return self.layout.network.host_project or self.layout.project

    @property
    def network(self) -> str:
        return self._in_network_project("global/networks", self.layout.network.name)

    @property
    def subnet(self) -> str | None:
        name = self.layout.network.subnet
        return name and self._in_network_project(f"regions/{self.placement.region}/subnetworks", name)

    def _in_network_project(self, collection: str, name: str) -> str:
        return f"projects/{self.network_project}/{collection}/{name}" if self.network_project else name


@dataclass(frozen=True)
class _Shared:
    """The inputs that all VMs of a cluster share."""

    metadata: Mapping[str, pulumi.Input[str]]
    disks: Sequence[tuple[Attachment, pulumi.Output[str]]]
    fast: DeclaredNetwork
    after: Sequence[pulumi.Resource]
    is_stopped: bool


def declare_cluster(plan: Plan, owner: ResourceOwner, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
    layout = ClusterLayout.model_validate(plan.infrastructure)
    group_tag = f"skyiac-group-{owner.group_label}" if plan.group and plan.group.is_connected else None
    cluster, guest, key = _Cluster(plan.placement, layout, owner, group_tag), layout.guest, ssh_key(owner)
    metadata: dict[str, pulumi.Input[str]] = {
        "startup-script": guest.boot_script,  # As `metadata_startup_script`, each edit would replace the VM.
        "ssh-keys": key.output("public_key").apply(lambda public: f"{guest.user}:{public} {guest.user}"),
        "enable-oslogin": "FALSE",  # With it, keys in metadata count for nothing.
        "enable-guest-attributes": "TRUE",
    }
    disks = [(each, _disk_id(cluster, each, volumes)) for each in layout.attachments]
    # What is free comes first, so that a project that is not set up fails before anything bills.
    fast = declare_fast_network(layout, plan.placement, owner, cluster.tag)
    shared = _Shared(metadata, disks, fast, [*_firewall_rules(cluster), *fast.rules], plan.stopped)
    declare = _tpu if layout.node.tpu_runtime else _instance
    vms = [declare(cluster, role_of(rank), shared) for rank in plan.node_numbers]
    sizes = {each.path: each.disk.size_gb for each in layout.attachments}
    is_inside = any(each.source_tag for each in layout.network.openings)
    return log_in(plan, owner, guest, key, vms, sizes, serves_inside=is_inside)


def _firewall_rules(cluster: _Cluster) -> Iterator[gcp.compute.Firewall]:
    def rule(name: str, **admitted: Any) -> gcp.compute.Firewall:
        return gcp.compute.Firewall(
            f"{cluster.owner.name}-{'deny' if 'denies' in admitted else 'allow'}-{name}",
            name=f"{cluster.tag}-{name}",
            project=cluster.network_project,
            network=cluster.network,
            direction="INGRESS",
            target_tags=[cluster.tag],
            **admitted,
            # The provider would update a rule's network, which Google never changes.
            opts=owned(cluster.owner, replace_on_changes=["network"]),
        )

    for firewall_rule in cluster.layout.network.openings:
        allows = [{"protocol": "tcp", "ports": list(firewall_rule.ports)}]
        tags = [firewall_rule.source_tag] if firewall_rule.source_tag else None
        yield rule(
            firewall_rule.name, allows=allows, source_ranges=list(firewall_rule.sources) or None, source_tags=tags
        )
    # A network usually lets all its VMs reach each other, as by `default-allow-internal`. The lowest priority wins.
    if closed := cluster.layout.network.closed_port:
        yield rule("server", denies=[{"protocol": "tcp", "ports": [str(closed)]}], source_ranges=EVERYWHERE, priority=1)
    if cluster.placement.num_nodes > 1:
        yield rule("internal", allows=[{"protocol": "all"}], source_tags=[cluster.tag], priority=0 if closed else None)
    if cluster.group_tag:
        yield rule("group", allows=[{"protocol": "all"}], source_tags=[cluster.group_tag])


def _disk_id(
    cluster: _Cluster, attachment: Attachment, volumes: Mapping[str, pulumi.Input[Json]]
) -> pulumi.Output[str]:
    disk, owner = attachment.disk, cluster.owner
    if attachment.is_volume:
        handle: pulumi.Output[Any] = pulumi.Output.from_input(volumes[disk.name])
        return handle.apply(lambda known: str(known["id"]))
    own = disk.model_copy(update={"name": f"{disk.name}-{owner.label}"})
    return declare_disk(f"{owner.name}-disk-{disk.name}", own, cluster.layout, cluster.placement.zone, owner).id


def _instance(cluster: _Cluster, role: str, shared: _Shared) -> Vm:
    layout, node, network = cluster.layout, cluster.layout.node, cluster.layout.network
    gpus, identity, declared_ssds = (
        node.accelerators,
        node.identity,
        0 if node.local_ssds_are_built_in else node.local_ssds,
    )
    instance = gcp.compute.Instance(
        f"{cluster.owner.name}-{role}",
        name=f"{cluster.tag}-{role}",
        project=layout.project,
        zone=cluster.placement.zone,
        machine_type=node.machine_type,
        guest_accelerators=[{"type": gpus.type, "count": gpus.count}] if gpus else None,
        scheduling=_scheduling(cluster),
        reservation_affinity=_reservation_affinity(node.reservations),
        boot_disk=_boot_disk(cluster),
        attached_disks=[
            {"source": source, "device_name": each.device, "mode": attach_mode(each)} for each, source in shared.disks
        ],
        scratch_disks=[{"interface": "NVME"} for _ in range(declared_ssds)],
        network_interfaces=[
            {
                "network": cluster.network,
                "subnetwork": cluster.subnet,
                # Otherwise the provider holds a new subnet against the old one's project, and refuses to plan.
                "subnetwork_project": cluster.subnet and cluster.network_project,
                "nic_type": "GVNIC" if network.gvnic else None,
                "access_configs": [{}] if network.has_external_ips else [],
            },
            *shared.fast.interfaces,
        ],
        network_performance_config={"total_egress_bandwidth_tier": "TIER_1"} if network.fast.tier_1 else None,
        resource_policies=shared.fast.policy,
        service_account={"email": identity.email, "scopes": list(identity.scopes)} if identity else None,
        metadata=shared.metadata,
        labels=labels_of(layout, cluster.owner),
        tags=[*cluster.tags, *filter(None, [network.front_tag])],
        # The provider cannot stop a VM that has local SSDs, so its switch does.
        desired_status=(None if node.local_ssds else "TERMINATED") if shared.is_stopped else "RUNNING",
        # Google adds the SSDs that are built in, and the provider would replace the VM to be rid of them.
        opts=owned(
            cluster.owner, depends_on=shared.after, ignore_changes=["scratchDisks"] * node.local_ssds_are_built_in
        ),
    )
    if node.local_ssds:
        inputs = {"node": instance.id, "stopped": shared.is_stopped, "instance_disks": list(node.instance_disks)}
        _plugin_resource(cluster, SWITCH, f"{role}-switch", inputs)
    # A VM that was never made has no outputs, in an update that does not target it.
    interface = instance.network_interfaces.apply(lambda interfaces: interfaces[0] if interfaces else None)
    ip = interface.apply(lambda first: unknown_in_preview(first.network_ip if first else None))
    configs = interface.apply(lambda first: first.access_configs if first else None)
    public = configs.apply(lambda configs: unknown_in_preview(configs[0].nat_ip if configs else None))
    return Vm(instance.instance_id, ip if network.uses_internal_ips else public, ip, published_host_keys(instance))


def _boot_disk(cluster: _Cluster) -> gcp.compute.InstanceBootDiskArgsDict:
    """Return the boot disk. A new `device_name` forces a replacement, so it digests what must not change in place.

    The provider would stop the VM for some, overlook others, and pass a smaller size on to an API that refuses it.
    """
    node, boot = cluster.layout.node, cluster.layout.node.boot_disk
    assert boot, "only a TPU has none"
    fixed = node.model_dump(mode="json", include={"machine_type", "accelerators", "identity", "generation"})
    if (fast := cluster.layout.network.fast) != FastNetwork():  # Any other VM keeps the digest that it has.
        fixed["fast"] = fast.model_dump(mode="json", include={"gpu_direct", "tier_1", "compact"})
    digest = hashlib.sha256(json.dumps([fixed, cluster.layout.guest.container], sort_keys=True).encode()).hexdigest()
    return {
        "auto_delete": True,
        "device_name": f"boot-{digest[:8]}",
        "initialize_params": {"image": boot.image, "type": boot.type, "size": boot.size_gb},
    }


def _scheduling(cluster: _Cluster) -> gcp.compute.InstanceSchedulingArgsDict:
    if cluster.placement.use_spot:
        return {
            "provisioning_model": "SPOT",
            "preemptible": True,
            "automatic_restart": False,
            "on_host_maintenance": "TERMINATE",
            "instance_termination_action": "STOP",  # The boot disk holds the queue.
        }
    if cluster.layout.node.is_bound_to_reservation:
        return {
            "provisioning_model": "RESERVATION_BOUND",
            "automatic_restart": True,
            "on_host_maintenance": "TERMINATE",
            "instance_termination_action": "STOP",  # When the reservation ends.
        }
    maintenance = "TERMINATE" if cluster.layout.node.accelerators else None
    return {"provisioning_model": "STANDARD", "automatic_restart": True, "on_host_maintenance": maintenance}


def _reservation_affinity(names: Sequence[str]) -> gcp.compute.InstanceReservationAffinityArgsDict | None:
    if not names:
        return None
    return {
        "type": "SPECIFIC_RESERVATION",
        "specific_reservation": {"key": "compute.googleapis.com/reservation-name", "values": list(names)},
    }


def _tpu(cluster: _Cluster, role: str, shared: _Shared) -> Vm:
    layout, node, network = cluster.layout, cluster.layout.node, cluster.layout.network
    assert node.accelerators
    assert node.identity
    path = f"projects/{layout.project}/locations/{cluster.placement.zone}/nodes/{cluster.tag}-{role}"
    is_spot = cluster.placement.use_spot
    after = (
        _plugin_resource(cluster, LEASE, f"{role}-lease", {"node": path}, "after").output("after") if is_spot else None
    )
    urls = {STOP_URL_KEY: f"{endpoint('tpu_v2')}{path}:stop"}
    urls |= {LOG_URL_KEY: f"{endpoint('logging')}entries:write"} if is_spot else {}
    tpu = gcp.tpu.V2Vm(
        f"{cluster.owner.name}-{role}",
        name=f"{cluster.tag}-{role}",
        project=layout.project,
        zone=cluster.placement.zone,
        accelerator_type=node.accelerators.type,
        runtime_version=node.tpu_runtime,
        description=after,
        scheduling_config={"spot": True} if is_spot else None,
        data_disks=[{"source_disk": source, "mode": attach_mode(each)} for each, source in shared.disks],
        network_config={
            "network": cluster.network,
            "subnetwork": cluster.subnet,
            "enable_external_ips": network.has_external_ips,
        },
        service_account={"email": node.identity.email, "scopes": list(node.identity.scopes)},
        metadata={**shared.metadata, **urls},
        labels=labels_of(layout, cluster.owner),
        tags=cluster.tags,
        opts=owned(cluster.owner, depends_on=shared.after, replace_on_changes=["description"] * is_spot),
    )
    if after is None:
        inputs = {"node": tpu.id, "stopped": shared.is_stopped}
        switch = _plugin_resource(cluster, TPU_SWITCH, f"{role}-switch", inputs, "incarnation", "ip", "public_ip")
        incarnation, ip, public = map(switch.output, ("incarnation", "ip", "public_ip"))
    else:
        ip = tpu.network_endpoints.apply(lambda hosts: unknown_in_preview(hosts[0].ip_address if hosts else None))
        configs = tpu.network_endpoints.apply(lambda hosts: hosts[0].access_configs if hosts else None)
        public = configs.apply(lambda configs: unknown_in_preview(configs[0].external_ip if configs else None))
        incarnation = pulumi.Output.concat(tpu.name, "@", ip, after)  # The provider gives it no id but its name.
    return Vm(incarnation, ip if network.uses_internal_ips else public, ip)


def _plugin_resource(cluster: _Cluster, token: str, name: str, inputs: Json, *outputs: str) -> PluginResource:
    """Declare a resource of the `skyiac` plugin, for what Google's provider cannot do."""
    owner = cluster.owner
    return PluginResource(token, f"{owner.name}-{name}", inputs, outputs, pulumi.ResourceOptions(parent=owner.parent))
