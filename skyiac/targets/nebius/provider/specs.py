"""Builds a VM's Nebius spec from the inputs, and compares a spec with them."""

from collections.abc import Iterator
from typing import Any

from nebius.api.nebius.compute import v1 as compute
from pydantic import Field

from skyiac.errors import SkyiacError
from skyiac.targets.nebius.api.cloud import Cloud
from skyiac.targets.nebius.compile.layout import OWNER_LABEL, NodeLayout
from skyiac.targets.nebius.provider.owned import Owned


class InstanceInputs(Owned, NodeLayout):
    subnet_id: str
    group_id: str
    shared_group_id: str | None = None
    """The security group of its job group."""
    gpu_cluster_id: str | None = None
    filesystems: dict[str, str] = Field(default_factory=dict)
    """The id of each filesystem, by its mount tag."""
    user_data: str
    stopped: bool = False
    container: Any = None
    """The container that jobs run in. Only the agent reads it, but a change needs a new node."""

    @property
    def group_ids(self) -> set[str]:
        return set(filter(None, [self.group_id, self.shared_group_id]))

    @property
    def all_labels(self) -> dict[str, str]:
        return self.labels | {OWNER_LABEL: self.label}


def new_spec(cloud: Cloud, inputs: InstanceInputs) -> compute.InstanceSpec:
    check_filesystems(cloud, inputs)
    spec = compute.InstanceSpec(
        resources=compute.ResourcesSpec(platform=inputs.platform),
        boot_disk=compute.AttachedDiskSpec(
            attach_mode=compute.AttachedDiskSpec.AttachMode.READ_WRITE,
            managed_disk=compute.ManagedDisk(name=disk_name(inputs), labels=inputs.all_labels, spec=_disk(inputs)),
        ),
        network_interfaces=[
            compute.NetworkInterfaceSpec(name="eth0", subnet_id=inputs.subnet_id, ip_address=compute.IPAddress())
        ],
        service_account_id=_service_account_id(cloud, inputs),
        # Otherwise Nebius may restart a VM that has shut itself down, and go on billing.
        recovery_policy=compute.InstanceRecoveryPolicy.FAIL,
        stopped=inputs.stopped,
    )
    if inputs.gpu_cluster_id:
        spec.gpu_cluster = compute.InstanceGpuClusterSpec(id=inputs.gpu_cluster_id)
    if inputs.preemptible:
        spec.preemptible = compute.PreemptibleSpec(on_preemption=compute.PreemptibleSpec.PreemptionPolicy.STOP)
        spec.follows_spot_price = compute.FollowsSpotPriceSpec()
    set_what_may_change(spec, inputs)
    return spec


def set_what_may_change(spec: compute.InstanceSpec, inputs: InstanceInputs) -> None:
    interface = spec.network_interfaces[0]
    interface.security_groups = [compute.SecurityGroup(id=each) for each in sorted(inputs.group_ids)]
    if _public_ip(spec) != (inputs.has_public_ip, inputs.has_static_ip):
        wanted = compute.PublicIPAddress(static=inputs.has_static_ip)
        interface.public_ip_address = wanted if inputs.has_public_ip else None
    spec.resources.preset = inputs.preset
    spec.cloud_init_user_data = inputs.user_data
    if disk := spec.boot_disk.managed_disk:
        disk.spec.size_gibibytes = inputs.disk_size_gib
    spec.filesystems = [
        compute.AttachedFilesystemSpec(
            attach_mode=compute.AttachedFilesystemSpec.AttachMode.READ_WRITE,  # The only mode that Nebius supports.
            mount_tag=tag,
            existing_filesystem=compute.ExistingFilesystem(id=filesystem_id),
        )
        for tag, filesystem_id in sorted(inputs.filesystems.items())
    ]


def _disk(inputs: InstanceInputs) -> compute.DiskSpec:
    disk = compute.DiskSpec(type=getattr(compute.DiskSpec.DiskType, inputs.disk_type))
    if inputs.image.startswith("computeimage-"):
        disk.source_image_id = inputs.image
    else:
        disk.source_image_family = compute.SourceImageFamily(image_family=inputs.image)
    if inputs.disk_encrypted:
        managed = compute.DiskEncryption.DiskEncryptionType.DISK_ENCRYPTION_MANAGED
        disk.disk_encryption = compute.DiskEncryption(type=managed)
    return disk


def disk_name(inputs: InstanceInputs) -> str:
    return f"{inputs.name}-boot"


def _service_account_id(cloud: Cloud, inputs: InstanceInputs) -> str | None:
    name = inputs.service_account
    if name is None or name.startswith("serviceaccount-"):
        return name
    if found := cloud.identities.named(inputs.project_id, name):
        return found.metadata.id
    message = f"there is no service account {name} in {inputs.project_id}"
    raise SkyiacError("not-found", message, "correct `nebius.remote_identity`")


def check_filesystems(cloud: Cloud, inputs: InstanceInputs) -> None:
    """Raise if a filesystem cannot be attached. This runs before a VM is created or stopped to attach one."""
    for filesystem_id in inputs.filesystems.values():
        found = cloud.filesystems.get(filesystem_id)
        if found is None:
            hint = "correct `filesystem_id` in the config, or see `skyiac drift` if it is a volume"
            raise SkyiacError("volume-missing", f"there is no filesystem {filesystem_id}", hint)
        if (project_id := found.metadata.parent_id) != inputs.project_id:
            message = f"the filesystem {filesystem_id} is in {project_id}, and the cluster in {inputs.project_id}"
            raise SkyiacError("wrong-project", message, "set `project_id` for the region under `nebius.region_configs`")


def reasons_to_restart(spec: compute.InstanceSpec, inputs: InstanceInputs) -> Iterator[str]:
    """Yield the differences that can be corrected only while the VM is stopped."""
    attached = {each.mount_tag: each.existing_filesystem and each.existing_filesystem.id for each in spec.filesystems}
    if spec.resources.preset != inputs.preset:
        yield f"its preset is {spec.resources.preset}, not {inputs.preset}"
    if attached != inputs.filesystems:
        yield "its filesystems were changed"
    if disk_gib(spec) != inputs.disk_size_gib:
        yield f"its boot disk has {disk_gib(spec)} GiB, not {inputs.disk_size_gib}"
    if _public_ip(spec) != (inputs.has_public_ip, inputs.has_static_ip):
        yield "its public address was changed"


def group_ids(spec: compute.InstanceSpec) -> set[str]:
    return {group.id for interface in spec.network_interfaces for group in interface.security_groups}


def _public_ip(spec: compute.InstanceSpec) -> tuple[bool, bool]:
    """Return whether there is one, and whether it is static."""
    interface = spec.network_interfaces[0]
    return interface.check_presence("public_ip_address"), interface.public_ip_address.static


def disk_gib(spec: compute.InstanceSpec) -> int:
    size = disk.spec.size if (disk := spec.boot_disk.managed_disk) else None
    shifts = {"size_bytes": 30, "size_kibibytes": 20, "size_mebibytes": 10, "size_gibibytes": 0}
    return size.value >> shifts[size.field] if size else 0
