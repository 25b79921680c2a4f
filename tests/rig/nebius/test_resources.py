"""The plugin's resources against the stand-in, with VMs that do not boot."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from nebius.api.nebius.common.v1 import ResourceMetadata
from nebius.api.nebius.compute.v1 import InstanceStatus
from nebius.api.nebius.vpc import v1 as vpc

from skyiac.compiler.model.config import Config
from skyiac.engine.deployment import Resource
from skyiac.targets.common.api import backoff
from skyiac.targets.nebius.api.cloud import connect
from skyiac.targets.nebius.api.credentials import Account
from skyiac.targets.nebius.config import NebiusConfig, NebiusRegion
from skyiac.targets.nebius.discover import DISCOVERY
from skyiac.targets.nebius.provider import logs, network
from skyiac.targets.nebius.provider.filesystem import Filesystem, FilesystemInputs
from skyiac.targets.nebius.provider.instance import Instance
from skyiac.targets.nebius.provider.network import GroupInputs, SecurityGroup, Subnet, SubnetInputs
from skyiac.targets.nebius.provider.specs import InstanceInputs
from skyiac.targets.nebius.resources import RESOURCES
from tests.rig.nebius import rules, wire
from tests.rig.nebius.service import HOST_KEY
from tests.support.resources import refused, resource

INSTANCE = "skyiac:nebius:Instance"
OURS = {"account": {}, "label": "0123456789ab"}
groups, instances, filesystems = map(resource, (SecurityGroup, Instance, Filesystem))


def but(inputs, **changes):
    return inputs.model_copy(update=changes)


@pytest.fixture
def subnet(api):
    return resource(Subnet).create(SubnetInputs(account={}, region="eu-north1"))


@pytest.fixture
def group(subnet):
    place = {"project_id": subnet.project_id, "network_id": subnet.network_id}
    return GroupInputs(**OURS, **place, name="firewall", ports=[22], sources=["0.0.0.0/0"])


@pytest.fixture
def vm(api, subnet):
    spec = vpc.SecurityGroupSpec(network_id=subnet.network_id)
    return InstanceInputs(
        **OURS,
        project_id=subnet.project_id,
        subnet_id=subnet.subnet_id,
        group_id=api.add("SecurityGroup", subnet.project_id, "firewall", vpc.SecurityGroup(spec=spec)),
        name="head",
        platform="gpu-h100-sxm",
        preset="1gpu-16vcpu-200gb",
        image="ubuntu24.04-cuda13.0",
        disk_type="NETWORK_SSD",
        disk_size_gib=100,
        user_data="#cloud-config",
    )


@pytest.fixture
def volume(api):
    return FilesystemInputs(**OURS, region="eu-north1", name="data", size_gib=10)


def test_a_vm_is_made_as_asked_and_only_once(api, vm):
    vm = but(vm, preemptible=True, has_static_ip=True, disk_type="NETWORK_SSD_IO_M3", disk_size_gib=186)
    vm = but(vm, disk_encrypted=True, labels={"team": "vision"})
    made = instances.create(vm)

    assert instances.create(vm) == made == instances.read(vm, made)
    assert (made.ip, made.host) == ("10.0.0.5", "203.0.113.5")
    assert made.host_keys == [HOST_KEY]
    found = api.only("Instance")
    assert dict(found.metadata.labels) == {"team": "vision", "skyiac-owner": OURS["label"]}
    assert found.spec.pricing_model.field == "follows_spot_price"
    assert found.spec.network_interfaces[0].public_ip_address.static
    assert api.only("Disk").spec.disk_encryption.type.name == "DISK_ENCRYPTION_MANAGED"
    orphans = [(each.type, each.name, each.label) for each in DISCOVERY.labelled(Config.model_construct(), [])]
    assert orphans == [("VM", "head", OURS["label"])]

    for outputs in (None, made):
        instances.delete(vm, outputs)
    assert api.leftovers() == ["firewall"]


@pytest.mark.parametrize("status", [403, 404])
def test_a_serial_log_that_is_refused_or_stays_empty_holds_nothing_up(api, vm, monkeypatch, status):
    monkeypatch.setattr(logs, "_SILENT_SECONDS", 0)
    api.serial_status = status
    made = instances.create(vm)

    assert (made.state, made.host_keys) == ("RUNNING", [])
    head = Resource(
        f"urn:pulumi:a::skyiac::{INSTANCE}::a-head", INSTANCE, inputs=vm.model_dump(), outputs=made.model_dump()
    )
    assert RESOURCES.read_status_report(None, [head]) is None


@pytest.mark.parametrize(
    ("stopped_by", "halt"), [(None, "preempted"), ("serviceaccount-1", "preempted"), ("tenantuseraccount-1", "stopped")]
)
def test_a_spot_vm_that_a_person_stopped_was_not_preempted(api, vm, stopped_by, halt):
    vm = but(vm, preemptible=True)
    made = instances.create(vm)
    for stopped in (True, False):  # An earlier stop does not count.
        instances.update(vm, made, but(vm, stopped=stopped))
    if stopped_by:
        api.caller = stopped_by
        instances.update(vm, made, but(vm, stopped=True))
    api.halt(api.only("Instance"))

    assert RESOURCES.why_off(INSTANCE, instances.read(vm, made).model_dump()) == halt


def test_a_vm_that_crashed_is_made_again_only_if_nothing_has_run_on_it(api, vm):
    made = instances.create(vm)
    api.only("Instance").status.state = InstanceStatus.InstanceState.ERROR
    with refused("node-failed", "neither stop nor start"):
        instances.update(vm, made, vm)

    assert instances.create(vm).instance_id != made.instance_id
    assert api.leftovers() == ["firewall", "head", "head-boot"]


def test_a_vm_that_is_preempted_as_it_boots_counts_as_no_capacity(api, vm):
    api.machines.console_of = lambda instance: api.halt(instance) or []
    with refused("no-capacity", "it is STOPPED"):
        instances.create(but(vm, preemptible=True))
    assert api.leftovers() == ["firewall"]


def test_a_leftover_that_cannot_start_is_removed_before_the_failover(api, vm):
    instances.create(but(vm, stopped=True))
    api.is_sold_out = lambda *_: True
    with refused("no-capacity"):
        instances.create(vm)
    assert api.leftovers() == ["firewall"]


def test_an_account_that_cannot_list_the_tenant_has_its_own_projects_searched(api, volume):
    filesystems.create(volume)
    api.inject("ProjectService/List", wire.RefusalError(wire.Code.PERMISSION_DENIED, "denied"), times=math.inf)
    with refused("no-permission"):
        list(DISCOVERY.labelled(Config.model_construct(), []))

    region = NebiusRegion.model_construct(project_id=api.projects["eu-north1"])
    config = Config.model_construct(nebius=NebiusConfig.model_construct(region_configs={"eu-north1": region}))
    assert [(each.infra, each.name) for each in DISCOVERY.labelled(config, [])] == [("nebius/eu-north1", "data")]


def test_a_strangers_vm_is_neither_adopted_nor_deleted(api, vm):
    instances.create(but(vm, label="ffffffffffff"))
    with refused("name-taken"):
        instances.create(vm)
    instances.delete(vm, None)
    assert api.leftovers() == ["firewall", "head", "head-boot"]


@pytest.mark.parametrize(("refusal", "code"), [(wire.no_capacity, "no-capacity"), (wire.broken, "service-unavailable")])
def test_a_failed_create_leaves_no_disk(api, vm, refusal, code):
    api.inject("InstanceService/Create", refusal(), "in operation")
    with refused(code):
        instances.create(vm)
    assert api.leftovers() == ["firewall"]


def test_a_clean_up_that_fails_says_what_is_left_and_starts_no_failover(api, vm, monkeypatch):
    monkeypatch.setattr(backoff, "RETRY_TIMEOUT_S", 0)
    api.is_sold_out = lambda *_: True
    api.inject("*/Delete", wire.unavailable(), times=math.inf)
    with refused("cleanup-failed", "not enough resources.*head may be left in project-"):
        instances.create(vm)


def test_a_vm_that_cannot_start_again_keeps_its_disk(api, vm):
    made = instances.create(vm)
    assert instances.update(vm, made, but(vm, stopped=True)).state == "STOPPED"
    api.is_sold_out = lambda *_: True
    with refused("no-capacity"):
        instances.update(but(vm, stopped=True), made, vm)
    assert api.leftovers() == ["firewall", "head", "head-boot"]


def test_edits_are_made_in_place_with_a_restart_only_where_needed(api, vm):
    vm = but(vm, labels={"old": "1"})
    made = instances.create(vm)
    api.only("Instance").metadata.labels["theirs"] = "1"
    instances.update(vm, made, vm := but(vm, labels={"new": "1"}))
    assert set(api.only("Instance").metadata.labels) == {"new", "theirs", "skyiac-owner"}
    assert "InstanceService/Stop" not in dict(api.calls)

    larger = but(vm, preset="8gpu-128vcpu-1600gb", disk_size_gib=200, has_public_ip=False)
    larger = but(larger, filesystems={"tag": api.add_filesystem("data")})
    changed = instances.update(vm, made, larger)

    assert (changed.instance_id, changed.state, changed.host) == (made.instance_id, "RUNNING", "10.0.0.5")
    assert instances.read(larger, changed).fault is None
    assert instances.also_replace_on(larger.model_dump(), vm.model_dump()) == {"disk_size_gib"}
    assert instances.also_replace_on(vm.model_dump(), larger.model_dump()) == set()


def test_a_missing_filesystem_is_found_before_the_vm_is_stopped(api, vm):
    made = instances.create(vm)
    with refused("volume-missing"):
        instances.update(vm, made, but(vm, filesystems={"tag": "computefilesystem-typo"}))
    with refused("wrong-project"):
        instances.update(vm, made, but(vm, filesystems={"tag": api.add_filesystem("far", region="eu-west1")}))
    assert api.only("Instance").status.state.name == "RUNNING"


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda api, it: api.halt(it), "it is STOPPED"),
        (lambda api, it: setattr(it.spec.resources, "preset", "8gpu-128vcpu-1600gb"), "its preset is 8gpu"),
        (lambda api, it: it.spec.filesystems.clear(), "its filesystems"),
        (lambda api, it: it.spec.network_interfaces[0].security_groups.clear(), "its security groups"),
        (lambda api, it: it.metadata.labels.clear(), "its label skyiac-owner"),
    ],
)
def test_a_vm_that_was_changed_outside_shows_as_drift_and_is_repaired(api, vm, edit, fault):
    vm = but(vm, filesystems={"tag": api.add_filesystem("data")})
    made = instances.create(vm)
    edit(api, api.only("Instance"))

    assert instances.read(vm, made).fault.startswith(fault)
    assert instances.read(vm, instances.update(vm, made, vm)).fault is None


def test_only_what_is_provably_gone_is_gone(api, vm, monkeypatch):
    made = instances.create(vm)
    api.tokens["theirs"] = "tenant-other"
    with monkeypatch.context() as others:
        others.setenv("NEBIUS_IAM_TOKEN", "theirs")
        for act in (instances.read, instances.delete):
            with refused("wrong-project", "do not reach the project"):
                act(vm, made)
    api.remove(api.only("Instance"))
    assert instances.read(vm, made) is None


def test_a_group_admits_just_its_ports_in_rules_of_eight(api, group):
    made = groups.create(group)
    groups.update(group, made, wider := but(group, ports=(22, *range(9000, 9010)), sources=("203.0.113.0/24",)))

    inward = [rule.spec.ingress for rule in api.all("SecurityRule") if rule.spec.ingress]
    assert [
        (each.source_security_group_id, list(each.source_cidrs), list(each.destination_ports)) for each in inward
    ] == [
        (made.group_id, [], []),
        ("", ["203.0.113.0/24"], [22, *range(9000, 9007)]),
        ("", ["203.0.113.0/24"], [9007, 9008, 9009]),
    ]
    assert groups.read(wider, made).fault is None
    groups.delete(wider, None)
    assert api.leftovers() == []


def test_a_full_group_makes_room_for_new_rules_and_keeps_ssh_open(api, group, monkeypatch):
    monkeypatch.setattr(rules, "MOST_RULES", 4)
    monkeypatch.setattr(network, "MAX_RULES", 4)
    made = groups.create(full := but(group, ports=(22, *range(9000, 9010))))
    ssh_is_open = []
    api.machines.refresh_firewalls = lambda: ssh_is_open.append(
        any(22 in rule.spec.ingress.destination_ports for rule in api.all("SecurityRule") if rule.spec.ingress)
    )
    other = but(group, ports=(22, *range(8000, 8010)))

    assert groups.read(other, groups.update(full, made, other)).fault is None
    assert set(ssh_is_open) == {True}


def test_a_rule_that_somebody_added_shows_as_drift_and_is_removed(api, group):
    made = groups.create(group)
    anything = vpc.SecurityRuleSpec(
        access=vpc.RuleAccessAction.ALLOW, protocol=vpc.RuleProtocol.ANY, ingress=vpc.RuleIngress()
    )
    with connect(Account()) as cloud:
        cloud.rules.create(ResourceMetadata(parent_id=made.group_id, name="debug"), anything)

    assert groups.read(group, made).fault == "the rule debug was added"
    assert groups.read(group, groups.update(group, made, group)).fault is None


def test_a_borrowed_group_is_left_as_it_is(api, vm, group):
    borrowed = but(group, borrowed=True)
    groups.delete(borrowed, groups.create(borrowed))
    assert api.leftovers() == ["firewall"]
    with refused("not-found", "security_group_name"):
        groups.create(but(borrowed, name="typo"))


def test_a_filesystem_grows_in_place_and_never_shrinks(api, volume):
    made = filesystems.create(volume)
    larger = but(volume, size_gib=20)
    assert filesystems.update(volume, made, larger) == made
    assert api.only("Filesystem").spec.size_gibibytes == 20

    assert filesystems.read(volume, made).fault == "it has 20 GiB, not 10"
    with refused("cannot-shrink", "size: 20Gi"):
        filesystems.update(larger, made, volume)


def test_a_filesystem_is_not_deleted_while_any_vm_has_it(api, vm, volume):
    made = filesystems.create(volume)
    theirs = but(vm, name="by-hand", label="ffffffffffff", filesystems={"tag": made.filesystem_id})
    instances.create(theirs)
    with refused("volume-in-use", "attached to by-hand"):
        filesystems.delete(volume, made)

    instances.delete(theirs, None)
    for _ in range(2):
        filesystems.delete(volume, made)
    assert api.leftovers() == ["firewall"]


def test_a_filesystem_that_exists_is_borrowed_or_imported_only_on_request(api, volume):
    theirs, borrowed = api.add_filesystem("data"), but(volume, borrowed=True)
    with refused("volume-exists", "use_existing"):
        filesystems.create(volume)
    with refused("volume-missing"):
        filesystems.create(but(borrowed, name="typo"))
    assert filesystems.create(but(borrowed, name=theirs)).filesystem_id == theirs

    made = filesystems.create(borrowed)
    with refused("volume-borrowed"):
        filesystems.update(borrowed, made, but(volume, size_gib=20))
    for inputs, outputs in ((borrowed, made), (volume, made), (volume, None)):
        filesystems.delete(inputs, outputs)
    assert not api.only("Filesystem").metadata.labels

    filesystems.delete(volume, filesystems.create(but(volume, adopt=True)))
    assert api.leftovers() == []


def test_a_job_groups_security_group_is_made_once_and_deleted_by_the_last_to_leave_it(api, group, vm):
    shared = but(group, name="shared", ports=(), sources=(), is_shared=True)
    with ThreadPoolExecutor() as stacks:
        first, second = stacks.map(groups.create, [shared, shared])
    member = but(vm, shared_group_id=first.group_id)
    made = instances.create(member)

    assert first == second
    assert (groups.read(shared, first).fault, instances.read(member, made).fault) == (None, None)
    assert {each.id for each in api.only("Instance").spec.network_interfaces[0].security_groups} == member.group_ids
    groups.delete(shared, first)
    specs = [rule.spec for rule in api.all("SecurityRule", first.group_id)]
    assert [each.ingress.source_security_group_id for each in specs if each.ingress] == [first.group_id]
    assert [each.egress.destination_security_group_id for each in specs if each.egress] == [first.group_id]

    instances.delete(member, made)
    groups.delete(shared, second)
    assert groups.read(shared, second) is None
