"""A VM. Its boot disk is a managed one, which Nebius makes and deletes with it."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

from nebius.api.nebius.compute import v1 as compute
from pydantic import Field

from skyiac.compiler.targets.nebius.layout import OWNER_LABEL, NodeLayout
from skyiac.errors import SkyiacError
from skyiac.provider.nebius.owned import IDENTITY, Owned, lost_labels, relabel
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.nebius.cloud import Cloud, connect

_State = compute.InstanceStatus.InstanceState


class InstanceInputs(Owned, NodeLayout):
    subnet_id: str
    group_id: str
    gpu_cluster_id: str | None = None
    filesystems: dict[str, str] = Field(default_factory=dict)
    """The id of each, by its mount tag."""
    user_data: str
    stopped: bool = False
    container: Any = None
    """What jobs run in. Only the agent reads it, but another one needs a fresh node."""

    @property
    def all_labels(self) -> dict[str, str]:
        return self.labels | {OWNER_LABEL: self.label}


class InstanceOutputs(Outputs):
    instance_id: str
    ip: str
    host: str
    """The address by which skyiac reaches it. A public one is empty while the VM is stopped, unless it is static."""
    state: str
    is_preemptible: bool


class Instance(Resource[InstanceInputs, InstanceOutputs]):
    inputs = InstanceInputs
    outputs = InstanceOutputs
    replace_on = IDENTITY | {"subnet_id", "gpu_cluster_id", "platform", "preemptible", "service_account", "container"}
    replace_on |= {"image", "disk_type", "disk_encrypted"}
    ignored = frozenset({"user_data"})  # It counts only at the first boot. A new boot script comes over SSH.

    def also_replace_on(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Set[str]:
        return {"disk_size_gib"} if new["disk_size_gib"] < old["disk_size_gib"] else frozenset()

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"host"}  # Any update may find the VM stopped, and start it.

    def create(self, inputs: InstanceInputs) -> InstanceOutputs:
        with connect(inputs.account) as cloud:
            if found := inputs.leftover(cloud.instances):
                return self._bring_in_line(cloud, found.metadata.id, {}, inputs)
            spec = _new_spec(cloud, inputs)
            self.context.report("creating the VM")
            try:
                made = cloud.instances.create(inputs.metadata(inputs.labels), spec)
                return self._bring_in_line(cloud, made, {}, inputs)
            except SkyiacError as error:
                # Nebius keeps a VM that could not start, and bills its disk. A failed creation is not recorded.
                self._clean_up_after(error, cloud, inputs)
                raise

    def read(self, inputs: InstanceInputs, outputs: InstanceOutputs) -> InstanceOutputs | None:
        with connect(inputs.account) as cloud:
            found = inputs.find(cloud, cloud.instances, outputs.instance_id)
        if found is None:
            return None
        faults = [
            *_needs_restart(found.spec, inputs),
            _wrong_state(found, inputs),
            lost_labels(found, inputs.all_labels),
        ]
        if _group_ids(found.spec) != [inputs.group_id]:
            faults.append("its security groups were changed")
        return _describe(found, inputs).model_copy(update={"fault": "; ".join(filter(None, faults)) or None})

    def update(self, old: InstanceInputs, outputs: InstanceOutputs, new: InstanceInputs) -> InstanceOutputs:
        with connect(new.account) as cloud:
            return self._bring_in_line(cloud, outputs.instance_id, old.labels, new)

    def delete(self, inputs: InstanceInputs, outputs: InstanceOutputs | None) -> None:
        with connect(inputs.account) as cloud:
            _remove(cloud, inputs, outputs.instance_id if outputs else None)

    def _bring_in_line(
        self, cloud: Cloud, instance_id: str, old_labels: Mapping[str, str], inputs: InstanceInputs
    ) -> InstanceOutputs:
        def current() -> compute.Instance:
            if (found := cloud.instances.get(instance_id)) and (found := cloud.instances.settled(found)):
                return found
            raise SkyiacError("not-found", f"the VM {inputs.name} was deleted meanwhile", "run the same command again")

        vm = current()
        if (has := _disk_gib(vm.spec)) > inputs.disk_size_gib:
            message = f"the boot disk of {inputs.name} has {has} GiB, and only grows"
            raise SkyiacError("cannot-shrink", message, f"write `disk_size: {has}`")
        if needs_restart := any(_needs_restart(vm.spec, inputs)):
            _check_filesystems(cloud, inputs)
        if (needs_restart or inputs.stopped or vm.status.state == _State.ERROR) and vm.status.state != _State.STOPPED:
            self.context.report("stopping the VM")
            cloud.instances.act("stop", vm)
            vm = current()
        if relabel(vm, old_labels, inputs.all_labels) or needs_restart or _group_ids(vm.spec) != [inputs.group_id]:
            _set_what_may_change(vm.spec, inputs)
            cloud.instances.update(vm)
            vm = current()
        if not inputs.stopped and vm.status.state != _State.RUNNING:
            self.context.report("starting the VM")
            cloud.instances.act("start", vm)
            if (vm := current()).status.state != _State.RUNNING:
                message = f"Nebius could not start the VM {inputs.name}: it is {vm.status.state.name}"
                raise SkyiacError("no-capacity", message, "try again later, or in another region")
        return _describe(vm, inputs)

    def _clean_up_after(self, error: SkyiacError, cloud: Cloud, inputs: InstanceInputs) -> None:
        self.context.report("removing what was left of it")
        try:
            _remove(cloud, inputs, None)
        except SkyiacError as second:
            message = f"{error.message}; the VM {inputs.name} may be left in {inputs.project_id}: {second.message}"
            hint = "run the same command again to take it up, or delete it in the Nebius console"
            raise SkyiacError("cleanup-failed", message, hint) from None


def _remove(cloud: Cloud, inputs: InstanceInputs, known_id: str | None) -> None:
    inputs.remove(cloud, cloud.instances, known_id)
    # A creation can fail between the disk and the VM.
    inputs.model_copy(update={"name": _disk_name(inputs)}).remove(cloud, cloud.disks, None)


def _new_spec(cloud: Cloud, inputs: InstanceInputs) -> compute.InstanceSpec:
    _check_filesystems(cloud, inputs)
    spec = compute.InstanceSpec(
        resources=compute.ResourcesSpec(platform=inputs.platform),
        boot_disk=compute.AttachedDiskSpec(
            attach_mode=compute.AttachedDiskSpec.AttachMode.READ_WRITE,
            managed_disk=compute.ManagedDisk(name=_disk_name(inputs), labels=inputs.all_labels, spec=_disk(inputs)),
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
    _set_what_may_change(spec, inputs)
    return spec


def _set_what_may_change(spec: compute.InstanceSpec, inputs: InstanceInputs) -> None:
    interface = spec.network_interfaces[0]
    interface.security_groups = [compute.SecurityGroup(id=inputs.group_id)]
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


def _disk_name(inputs: InstanceInputs) -> str:
    return f"{inputs.name}-boot"


def _service_account_id(cloud: Cloud, inputs: InstanceInputs) -> str | None:
    name = inputs.service_account
    if name is None or name.startswith("serviceaccount-"):
        return name
    if found := cloud.identities.named(inputs.project_id, name):
        return found.metadata.id
    message = f"there is no service account {name} in {inputs.project_id}"
    raise SkyiacError("not-found", message, "correct `nebius.remote_identity`")


def _check_filesystems(cloud: Cloud, inputs: InstanceInputs) -> None:
    """Before a VM is made or stopped for their sake."""
    for filesystem_id in inputs.filesystems.values():
        found = cloud.filesystems.get(filesystem_id)
        if found is None:
            hint = "correct `filesystem_id` in the config, or see `skyiac drift` if it is a volume"
            raise SkyiacError("volume-missing", f"there is no filesystem {filesystem_id}", hint)
        if (project_id := found.metadata.parent_id) != inputs.project_id:
            message = f"the filesystem {filesystem_id} is in {project_id}, and the cluster in {inputs.project_id}"
            raise SkyiacError("wrong-project", message, "set `project_id` for the region under `nebius.region_configs`")


def _needs_restart(spec: compute.InstanceSpec, inputs: InstanceInputs) -> Iterator[str]:
    """The differences that only a stopped VM can be rid of."""
    attached = {each.mount_tag: each.existing_filesystem and each.existing_filesystem.id for each in spec.filesystems}
    if spec.resources.preset != inputs.preset:
        yield f"its preset is {spec.resources.preset}, not {inputs.preset}"
    if attached != inputs.filesystems:
        yield "its filesystems were changed"
    if _disk_gib(spec) != inputs.disk_size_gib:
        yield f"its boot disk has {_disk_gib(spec)} GiB, not {inputs.disk_size_gib}"
    if _public_ip(spec) != (inputs.has_public_ip, inputs.has_static_ip):
        yield "its public address was changed"


def _wrong_state(vm: compute.Instance, inputs: InstanceInputs) -> str | None:
    if vm.status.state == (_State.STOPPED if inputs.stopped else _State.RUNNING):
        return None
    was_preempted = inputs.preemptible and vm.status.state == _State.STOPPED
    return f"it is {vm.status.state.name}" + ", as after a preemption" * was_preempted


def _group_ids(spec: compute.InstanceSpec) -> list[str]:
    return [group.id for group in spec.network_interfaces[0].security_groups]


def _public_ip(spec: compute.InstanceSpec) -> tuple[bool, bool]:
    """Whether there is one, and whether it is static."""
    interface = spec.network_interfaces[0]
    return interface.check_presence("public_ip_address"), interface.public_ip_address.static


def _disk_gib(spec: compute.InstanceSpec) -> int:
    size = disk.spec.size if (disk := spec.boot_disk.managed_disk) else None
    shifts = {"size_bytes": 30, "size_kibibytes": 20, "size_mebibytes": 10, "size_gibibytes": 0}
    return size.value >> shifts[size.field] if size else 0


def _describe(vm: compute.Instance, inputs: InstanceInputs) -> InstanceOutputs:
    interface = next(iter(vm.status.network_interfaces), compute.NetworkInterfaceStatus())
    ip, public_ip = (each.address.partition("/")[0] for each in (interface.ip_address, interface.public_ip_address))
    return InstanceOutputs(
        instance_id=vm.metadata.id,
        ip=ip,
        host=public_ip if inputs.has_public_ip else ip,
        state=vm.status.state.name,
        is_preemptible=inputs.preemptible,
    )
