"""A VM. Its boot disk is a managed one, which Nebius makes and deletes with it."""

from collections.abc import Mapping, Set
from typing import Any

from nebius.api.nebius.compute import v1 as compute
from pydantic import Field

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.targets.nebius.api.cloud import Cloud, connect
from skyiac.targets.nebius.provider import specs
from skyiac.targets.nebius.provider.logs import printed_host_keys, was_stopped_by_a_person
from skyiac.targets.nebius.provider.owned import IDENTITY, lost_labels, relabel
from skyiac.targets.nebius.provider.specs import InstanceInputs

_State = compute.InstanceStatus.InstanceState


class InstanceOutputs(Outputs):
    instance_id: str
    ip: str
    host: str
    """The address by which skyiac reaches it. A public one is empty while the VM is stopped, unless it is static."""
    state: str
    is_preemptible: bool
    was_preempted: bool = False
    host_keys: list[str] = Field(default_factory=list)
    """The host keys that it printed at its first boot."""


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
            found = inputs.leftover(cloud.instances)
            if found and found.status.state == _State.ERROR:
                _remove(cloud, inputs, found.metadata.id)
                found = None
            try:
                made = found.metadata.id if found else self._make(cloud, inputs)
                vm = self._reconcile(cloud, made, {}, inputs)
                return _describe(vm, inputs, [] if inputs.stopped else self._await_host_keys(cloud, vm))
            except SkyiacError as error:
                # Nebius keeps a VM that could not start, and bills its disk. A failed creation is not recorded.
                self._clean_up_after(error, cloud, inputs)
                raise

    def read(self, inputs: InstanceInputs, outputs: InstanceOutputs) -> InstanceOutputs | None:
        with connect(inputs.account) as cloud:
            found = inputs.find(cloud, cloud.instances, outputs.instance_id)
            if found is None:
                return None
            is_off = found.status.state == _State.STOPPED and not inputs.stopped
            was_preempted = is_off and inputs.preemptible and not was_stopped_by_a_person(cloud, found)
        faults = [*specs.reasons_to_restart(found.spec, inputs), lost_labels(found, inputs.all_labels)]
        if found.status.state != (_State.STOPPED if inputs.stopped else _State.RUNNING):
            faults.insert(0, f"it is {found.status.state.name}" + ", as after a preemption" * was_preempted)
        if specs.group_ids(found.spec) != inputs.group_ids:
            faults.append("its security groups were changed")
        seen = {"fault": "; ".join(filter(None, faults)) or None, "was_preempted": was_preempted}
        return _describe(found, inputs, outputs.host_keys).model_copy(update=seen)

    def update(self, old: InstanceInputs, outputs: InstanceOutputs, new: InstanceInputs) -> InstanceOutputs:
        with connect(new.account) as cloud:
            return _describe(self._reconcile(cloud, outputs.instance_id, old.labels, new), new, outputs.host_keys)

    def delete(self, inputs: InstanceInputs, outputs: InstanceOutputs | None) -> None:
        with connect(inputs.account) as cloud:
            _remove(cloud, inputs, outputs.instance_id if outputs else None)

    def _make(self, cloud: Cloud, inputs: InstanceInputs) -> str:
        spec = specs.new_spec(cloud, inputs)
        self.context.report("creating the VM")
        made = cloud.instances.create(inputs.metadata(inputs.labels), spec)
        if (vm := cloud.instances.get(made)) and vm.status.state == _State.ERROR:
            raise _did_not_start(vm)
        return made

    def _await_host_keys(self, cloud: Cloud, vm: compute.Instance) -> list[str]:
        self.context.report("waiting for its host key")
        keys = printed_host_keys(cloud, vm)
        if (now := cloud.instances.get(vm.metadata.id)) and now.status.state != _State.RUNNING:
            raise _did_not_start(now)  # It was preempted as it booted, and would never answer.
        return keys

    def _reconcile(
        self, cloud: Cloud, instance_id: str, old_labels: Mapping[str, str], inputs: InstanceInputs
    ) -> compute.Instance:
        def current() -> compute.Instance:
            if (found := cloud.instances.get(instance_id)) and (found := cloud.instances.wait_until_idle(found)):
                return found
            raise SkyiacError("not-found", f"the VM {inputs.name} was deleted meanwhile", "run the same command again")

        vm = current()
        if vm.status.state == _State.ERROR:
            message = f"the VM {inputs.name} has crashed, and Nebius can neither stop nor start it"
            raise SkyiacError("node-failed", message, "run `skyiac down`, which deletes its boot disk, and then `up`")
        if (has := specs.disk_gib(vm.spec)) > inputs.disk_size_gib:
            message = f"the boot disk of {inputs.name} has {has} GiB, and only grows"
            raise SkyiacError("cannot-shrink", message, f"write `disk_size: {has}`")
        if needs_restart := any(specs.reasons_to_restart(vm.spec, inputs)):
            specs.check_filesystems(cloud, inputs)
        if (needs_restart or inputs.stopped) and vm.status.state != _State.STOPPED:
            self.context.report("stopping the VM")
            cloud.instances.act("stop", vm)
            vm = current()
        if relabel(vm, old_labels, inputs.all_labels) or needs_restart or specs.group_ids(vm.spec) != inputs.group_ids:
            specs.set_what_may_change(vm.spec, inputs)
            cloud.instances.update(vm)
            vm = current()
        if not inputs.stopped and vm.status.state != _State.RUNNING:
            self.context.report("starting the VM")
            cloud.instances.act("start", vm)
            if (vm := current()).status.state != _State.RUNNING:
                raise _did_not_start(vm)
        return vm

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
    inputs.model_copy(update={"name": specs.disk_name(inputs)}).remove(cloud, cloud.disks, None)


def _did_not_start(vm: compute.Instance) -> SkyiacError:
    message = f"Nebius could not start the VM {vm.metadata.name}: it is {vm.status.state.name}"
    return SkyiacError("no-capacity", message, "try again later, or in another region")


def _describe(vm: compute.Instance, inputs: InstanceInputs, host_keys: list[str]) -> InstanceOutputs:
    interface = next(iter(vm.status.network_interfaces), compute.NetworkInterfaceStatus())
    ip, public_ip = (each.address.partition("/")[0] for each in (interface.ip_address, interface.public_ip_address))
    return InstanceOutputs(
        instance_id=vm.metadata.id,
        ip=ip,
        host=public_ip if inputs.has_public_ip else ip,
        state=vm.status.state.name,
        is_preemptible=inputs.preemptible,
        host_keys=host_keys,
    )
