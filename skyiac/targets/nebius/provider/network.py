"""The network resources of a cluster: its subnet, its security group and its InfiniBand fabric."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from nebius.api.nebius.common.v1 import ResourceMetadata
from nebius.api.nebius.compute import v1 as compute
from nebius.api.nebius.vpc import v1 as vpc
from pydantic import BaseModel

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.targets.common.compile.vm.access import PRIVATE
from skyiac.targets.nebius.api.cloud import Cloud, connect
from skyiac.targets.nebius.api.credentials import Account
from skyiac.targets.nebius.compile.layout import MAX_RULES, PER_RULE
from skyiac.targets.nebius.provider.owned import IDENTITY, Owned
from skyiac.targets.nebius.provider.specs import group_ids

ItemT = TypeVar("ItemT")


class SubnetInputs(BaseModel):
    account: Account
    region: str
    project: str | None = None
    subnet: str | None = None


class SubnetOutputs(Outputs):
    project_id: str
    subnet_id: str
    network_id: str


class Subnet(Resource[SubnetInputs, SubnetOutputs]):
    """A borrowed subnet.

    It is a resource so that the project is looked up once, and stays the same for every teammate.
    """

    inputs = SubnetInputs
    outputs = SubnetOutputs
    replace_on = frozenset({"region", "project", "subnet"})

    def create(self, inputs: SubnetInputs) -> SubnetOutputs:
        with connect(inputs.account) as cloud:
            project_id = cloud.project_in(inputs.region, inputs.project)
            subnet = cloud.subnet_in(project_id, inputs.region, inputs.subnet)
        return SubnetOutputs(project_id=project_id, subnet_id=subnet.metadata.id, network_id=subnet.spec.network_id)

    def read(self, inputs: SubnetInputs, outputs: SubnetOutputs) -> SubnetOutputs:
        return outputs  # Nebius deletes no subnet that a VM is in.

    def update(self, old: SubnetInputs, outputs: SubnetOutputs, new: SubnetInputs) -> SubnetOutputs:
        return outputs

    def delete(self, inputs: SubnetInputs, outputs: SubnetOutputs | None) -> None:
        pass


class GroupInputs(Owned):
    network_id: str
    borrowed: bool = False
    ports: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()
    inner_port: int | None = None
    is_shared: bool = False
    """Whether several stacks declare it. The first makes it, and the last whose VMs leave it deletes it."""


class GroupOutputs(Outputs):
    group_id: str


class SecurityGroup(Resource[GroupInputs, GroupOutputs]):
    inputs = GroupInputs
    outputs = GroupOutputs
    replace_on = IDENTITY | {"network_id", "borrowed"}

    def create(self, inputs: GroupInputs) -> GroupOutputs:
        with connect(inputs.account) as cloud:
            if inputs.borrowed:
                if found := cloud.groups.named(inputs.project_id, inputs.name):
                    return GroupOutputs(group_id=found.metadata.id)
                message = f"there is no security group {inputs.name} in {inputs.project_id}"
                raise SkyiacError("not-found", message, "correct `nebius.security_group_name`, or remove it")
            group_id = _make_group(cloud, inputs)
            try:
                _set_rules(cloud, group_id, inputs)
            except SkyiacError:
                self.delete(inputs, None)  # A failed creation is not recorded, so nothing else would.
                raise
        return GroupOutputs(group_id=group_id)

    def read(self, inputs: GroupInputs, outputs: GroupOutputs) -> GroupOutputs | None:
        with connect(inputs.account) as cloud:
            if not inputs.find(cloud, cloud.groups, outputs.group_id):
                return None
            if inputs.borrowed:
                return outputs
            found = {_Rule.of(rule.spec): rule.metadata.name for rule in cloud.rules.under(outputs.group_id)}
        wanted = list(_wanted_rules(outputs.group_id, inputs))
        faults = [f"its rule {rule.name} was deleted" for rule in wanted if rule not in found]
        faults += [f"the rule {name} was added" for rule, name in found.items() if rule not in wanted]
        return outputs.model_copy(update={"fault": "; ".join(faults) or None})

    def update(self, old: GroupInputs, outputs: GroupOutputs, new: GroupInputs) -> GroupOutputs:
        if not new.borrowed:
            with connect(new.account) as cloud:
                _set_rules(cloud, outputs.group_id, new)
        return outputs

    def delete(self, inputs: GroupInputs, outputs: GroupOutputs | None) -> None:
        if inputs.borrowed:
            return
        with connect(inputs.account) as cloud:
            found = inputs.find(cloud, cloud.groups, outputs.group_id if outputs else None)
            if found and not (inputs.is_shared and _is_in_use(cloud, found)):
                with _unless_another_was_first(inputs, "not-found"):
                    for rule in cloud.rules.under(found.metadata.id):
                        cloud.rules.delete(rule)
                inputs.remove(cloud, cloud.groups, found.metadata.id)


@contextmanager
def _unless_another_was_first(inputs: GroupInputs, code: str) -> Iterator[None]:
    """The stacks that share a group make it, and delete it, at the same time."""
    try:
        yield
    except SkyiacError as error:
        if not (inputs.is_shared and error.code == code):
            raise


def _make_group(cloud: Cloud, inputs: GroupInputs) -> str:
    if found := inputs.leftover(cloud.groups):
        return str(found.metadata.id)
    with _unless_another_was_first(inputs, "already-exists"):
        return cloud.groups.create(inputs.metadata(), vpc.SecurityGroupSpec(network_id=inputs.network_id))
    return _make_group(cloud, inputs.model_copy(update={"is_shared": False}))


def _is_in_use(cloud: Cloud, group: vpc.SecurityGroup) -> bool:
    return any(group.metadata.id in group_ids(vm.spec) for vm in cloud.instances.under(group.metadata.parent_id))


class _Rule(NamedTuple):
    """A security rule. Empty addresses or ports mean any."""

    direction: str
    protocol: str = "ANY"
    group_id: str = ""
    addresses: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    access: str = "ALLOW"

    @classmethod
    def of(cls, spec: vpc.SecurityRuleSpec) -> "_Rule":
        if inward := spec.ingress:
            match = (inward.source_security_group_id, inward.source_cidrs, inward.destination_ports)
        elif outward := spec.egress:
            match = (outward.destination_security_group_id, outward.destination_cidrs, outward.destination_ports)
        group_id, addresses, ports = match
        direction = "in" if spec.ingress else "out"
        return cls(
            direction, spec.protocol.name, group_id, tuple(sorted(addresses)), tuple(sorted(ports)), spec.access.name
        )

    @property
    def name(self) -> str:
        return f"allow-{self.direction}-{hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:12]}"

    def spec(self) -> vpc.SecurityRuleSpec:
        spec = vpc.SecurityRuleSpec(access=vpc.RuleAccessAction[self.access], protocol=vpc.RuleProtocol[self.protocol])
        if self.direction == "out":
            spec.egress = vpc.RuleEgress(destination_security_group_id=self.group_id, destination_cidrs=self.addresses)
        else:
            spec.ingress = vpc.RuleIngress(
                source_security_group_id=self.group_id, source_cidrs=self.addresses, destination_ports=self.ports
            )
        return spec


def _wanted_rules(group_id: str, inputs: GroupInputs) -> Iterator[_Rule]:
    """Yield the rules that a group should have. A group admits nothing by itself, in either direction."""
    yield _Rule("out", group_id=group_id) if inputs.is_shared else _Rule("out", addresses=("0.0.0.0/0",))
    yield _Rule("in", group_id=group_id)
    for addresses in _batches(sorted(set(inputs.sources))):
        for ports in _batches(sorted(inputs.ports)):
            yield _Rule("in", "TCP", addresses=addresses, ports=ports)
    if inputs.inner_port:
        yield _Rule("in", "TCP", addresses=PRIVATE, ports=(inputs.inner_port,))


def _batches(items: Sequence[ItemT]) -> Iterator[tuple[ItemT, ...]]:
    return (tuple(items[start : start + PER_RULE]) for start in range(0, len(items), PER_RULE))


def _set_rules(cloud: Cloud, group_id: str, inputs: GroupInputs) -> None:
    """Replace a group's rules, which cannot be edited.

    An old rule is deleted early only to make room, and SSH's last, so that it stays open.
    """
    wanted, found = list(_wanted_rules(group_id, inputs)), cloud.rules.under(group_id)
    present = {_Rule.of(rule.spec) for rule in found}
    missing = sorted((rule for rule in wanted if rule not in present), key=lambda rule: 22 not in rule.ports)
    stale = [rule for rule in found if _Rule.of(rule.spec) not in wanted]
    stale.sort(key=lambda rule: 22 in _Rule.of(rule.spec).ports)
    for count, new in enumerate(missing, len(found)):
        if count >= MAX_RULES and stale:
            cloud.rules.delete(stale.pop(0))
        with _unless_another_was_first(inputs, "already-exists"):
            cloud.rules.create(ResourceMetadata(parent_id=group_id, name=new.name), new.spec())
    for rule in stale:
        cloud.rules.delete(rule)


class FabricInputs(Owned):
    fabric: str


class FabricOutputs(Outputs):
    gpu_cluster_id: str


class GpuCluster(Resource[FabricInputs, FabricOutputs]):
    inputs = FabricInputs
    outputs = FabricOutputs
    replace_on = IDENTITY | {"fabric"}

    def create(self, inputs: FabricInputs) -> FabricOutputs:
        with connect(inputs.account) as cloud:
            found = inputs.leftover(cloud.gpu_clusters)
            spec = compute.GpuClusterSpec(infiniband_fabric=inputs.fabric)
            made = found.metadata.id if found else cloud.gpu_clusters.create(inputs.metadata(), spec)
        return FabricOutputs(gpu_cluster_id=made)

    def read(self, inputs: FabricInputs, outputs: FabricOutputs) -> FabricOutputs | None:
        with connect(inputs.account) as cloud:
            return outputs if inputs.find(cloud, cloud.gpu_clusters, outputs.gpu_cluster_id) else None

    def delete(self, inputs: FabricInputs, outputs: FabricOutputs | None) -> None:
        with connect(inputs.account) as cloud:
            inputs.remove(cloud, cloud.gpu_clusters, outputs.gpu_cluster_id if outputs else None)
