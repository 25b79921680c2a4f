import pytest

from skyiac.compiler.lowering import compile_volume
from skyiac.compiler.placement import World
from skyiac.loader.tasks import load_data
from skyiac.targets.gcp.compile.disks import attach_mode
from skyiac.targets.gcp.compile.layout import ClusterLayout, GcpFacts
from tests.support.gcp import card, compiled, refusal, said

REGION = {"infra": "gcp/us-central1"}
DISK = {"name": "data", "path": "/data", "disk_size": 500}
BEST = DISK | {"disk_tier": "best"}


def volume(zone="us-central1-c", **keys):
    loaded = load_data({"name": "data", "type": "gcp-disk", "infra": f"gcp/us-central1/{zone}", "size": "100", **keys})
    world = World(facts={"gcp": GcpFacts(card(), None, "stand-in")})
    return {"data": compile_volume(loaded, loaded.volume, world, None).plan}


def first_disk(result):
    return result.plan.infrastructure["attachments"][0]["disk"]


@pytest.mark.parametrize(
    ("machine", "data_disks", "boot_disks"),
    [
        ("e2-standard-8", "std bal ssd ssd", "std bal ssd ssd"),
        ("n2-standard-32", "std bal ssd ssd", "std bal ssd ssd"),
        ("n2-standard-64", "std bal ssd ext", "std bal ssd ssd"),
        ("n2-standard-80", "std bal ssd hx", "std bal ssd ssd"),
        ("g2-standard-4", "bal bal ssd ssd", "bal bal ssd ssd"),
        ("a3-highgpu-4g", "bal bal ssd hx", "bal bal ssd ssd"),
        ("a3-highgpu-8g", "bal ssd hb hx", "bal bal ssd hb"),
        ("c3-standard-44", "bal ssd hb hb", "bal bal ssd hb"),
        ("n4-standard-8", "hb hb hb hb", "hb hb hb hb"),
        ("c4-highcpu-48", "hb hb hb hb", "hb hb hb hb"),
        ("c4-standard-96", "hb hb hb hx", "hb hb hb hb"),
    ],
)
def test_a_disks_type_follows_its_tier_and_the_family(machine, data_disks, boot_disks):
    types = {"std": "pd-standard", "bal": "pd-balanced", "ssd": "pd-ssd", "ext": "pd-extreme"}
    types |= {"hb": "hyperdisk-balanced", "hx": "hyperdisk-extreme"}
    for tier, data, boot in zip(
        ("low", "medium", "high", "ultra"), data_disks.split(), boot_disks.split(), strict=True
    ):
        result = compiled(
            REGION | {"instance_type": machine, "disk_tier": tier, "volumes": [DISK | {"disk_tier": tier}]}
        )
        assert first_disk(result)["type"] == types[data]
        assert result.plan.infrastructure["node"]["boot_disk"]["type"] == types[boot]
        assert ("dear-disk" in said(result)) == (data in ("ext", "hx"))


def test_a_disk_too_small_for_the_best_type_gets_the_next():
    result = compiled(REGION | {"instance_type": "n2-standard-64", "volumes": [BEST | {"disk_size": 100}]})
    assert (first_disk(result)["type"], first_disk(result)["iops"]) == ("pd-ssd", None)


@pytest.mark.parametrize(
    ("machine", "disk", "iops", "monthly"),
    [
        ("a3-highgpu-8g", DISK, None, 500 * 0.08 + 6 * 500 * 0.005 + 1.5 * 500 * 0.04),
        ("n4-standard-8", DISK | {"disk_size": 30_000}, None, 30_000 * 0.08 + 157_000 * 0.005 + 2260 * 0.04),
        ("a3-highgpu-8g", BEST, 20_000, 500 * 0.125 + 20_000 * 0.032),
        ("a3-highgpu-8g", BEST | {"disk_size": 16_000}, 32_000, 16_000 * 0.125 + 32_000 * 0.032),
        ("n2-standard-64", BEST, 20_000, 500 * 0.125 + 20_000 * 0.065),
    ],
)
def test_a_disks_speed_is_priced_and_only_a_written_tier_gives_an_extreme_one(machine, disk, iops, monthly):
    result = compiled(REGION | {"instance_type": machine, "volumes": [disk]})
    assert (first_disk(result)["iops"], result.storage[0].plan.cost.monthly) == (iops, pytest.approx(monthly, abs=0.01))


def test_a_lasting_disk_moves_only_if_the_task_rules_out_its_zone():
    before = compiled(REGION | {"volumes": [DISK]})
    known = {"volumes": {"data": before.storage[0].plan}, "previous": before.plan}
    either = compiled({"any_of": [{"infra": "gcp/us-east1"}, REGION], "volumes": [DISK]}, **known)
    assert (either.storage[0].plan, either.plan.placement.zone) == (before.storage[0].plan, "us-central1-a")
    moved = compiled({"infra": "gcp/us-east1", "volumes": [DISK]}, **known)
    assert moved.storage[0].plan.placement.zone == moved.plan.placement.zone == "us-east1-b"
    shrunk = compiled(REGION | {"volumes": [DISK | {"disk_size": 100}]}, **known)
    assert [each.plan.infrastructure["node"]["generation"] for each in (either, shrunk)] == [0, 1]


@pytest.mark.parametrize(
    ("machine", "sizes", "count", "devices"),
    [
        ("n1-standard-8", [3375], 16, [16]),
        ("n2-standard-32", [375], 4, [4]),
        ("n2d-standard-64", [375], 4, [4]),
        ("c2-standard-30", [1875], 8, [8]),
        ("a2-highgpu-4g", [None, 750], 4, [1, 3]),
        ("a3-highgpu-8g", [None], 16, [16]),
    ],
)
def test_local_ssds_come_in_counts_that_the_machine_takes(machine, sizes, count, devices):
    disks = [{"path": f"/s{at}", "storage_type": "instance", "disk_size": size} for at, size in enumerate(sizes)]
    layout = compiled({"instance_type": machine, "volumes": disks}).plan.infrastructure
    steps = [line for line in layout["guest"]["boot_script"].splitlines() if line.startswith("  provide /s")]
    assert (layout["node"]["local_ssds"], [step.count("local-nvme-ssd") for step in steps]) == (count, devices)


def test_a_disk_is_a_stack_of_its_own_unless_it_is_deleted_with_the_cluster():
    kept, own = (compiled(REGION | {"volumes": [DISK | {"auto_delete": flag}]}) for flag in (False, True))
    (storage,) = kept.storage
    assert (storage.plan.name, storage.plan.cost.monthly, storage.plan.borrowed) == ("data", 85.0, False)
    assert [mount.volume for mount in kept.plan.mounts] == ["data"]
    assert (own.storage, own.plan.mounts) == ((), ())
    assert own.plan.cost.hourly == pytest.approx(kept.plan.cost.hourly + storage.plan.cost.hourly, abs=1e-5)


def test_a_file_mount_can_be_a_disk_with_a_source():
    mount = {"name": "data", "store": "volume", "source": "files", "config": {"disk_size": 20, "disk_tier": "low"}}
    result = compiled(REGION, task={"file_mounts": {"/mnt/d": mount}})
    assert first_disk(result)["type"] == "pd-standard"
    assert [(each.source, each.destination) for each in result.plan.uploads] == [("files", "/mnt/d/data")]


def test_a_disk_that_exists_fixes_the_zone_and_the_families():
    result = compiled(REGION | {"volumes": [DISK]}, volumes=volume(config={"disk_type": "hyperdisk-balanced"}))
    assert {each.placement.zone for each in (result.plan, *result.plan.runners_up)} == {"us-central1-c"}
    assert result.plan.placement.instance_type == "c3d-standard-8"
    assert result.storage[0].plan.size_gib == 500
    elsewhere = refusal({"infra": "gcp/us-east1", "volumes": [DISK]}, volumes=volume())
    assert "us-central1-c, where the disk `data` is" in elsewhere.message
    assert (
        "takes the pd-balanced disk"
        in refusal(REGION | {"instance_type": "n4-standard-8", "volumes": [DISK]}, volumes=volume()).message
    )


def test_a_cluster_goes_to_the_project_of_its_disk_and_is_refused_in_another():
    for resources, task in ((REGION | {"volumes": [DISK]}, None), (REGION, {"volumes": {"/data": "data"}})):
        options = {"task": task, "volumes": volume(), "project": "teammates"}
        assert compiled(resources, **options).plan.infrastructure["project"] == "stand-in"
        assert "is in the project stand-in" in refusal(resources, config=["gcp.project_id=new"], **options).message


@pytest.mark.parametrize(
    ("kind", "takes", "refuses"),
    [("hyperdisk-ml", "tpu-v5litepod-4", "T4"), ("hyperdisk-throughput", "L4", "A100")],
)
def test_a_borrowed_hyperdisk_goes_only_on_the_machines_that_take_its_type(kind, takes, refuses):
    (plan,) = volume("us-central1-a", use_existing=True).values()
    found = plan.infrastructure | {"disk": {"name": "data", "type": kind, "size_gb": 2048}}
    known = {"data": plan.model_copy(update={"infrastructure": found})}
    resources = REGION | {"volumes": [{"name": "data", "path": "/data"}]}
    assert first_disk(compiled(resources | {"accelerators": takes}, volumes=known))["type"] == kind
    assert f"takes the {kind} disk" in refusal(resources | {"accelerators": refuses}, volumes=known).message


@pytest.mark.parametrize(("kind", "mode"), [("pd-ssd", "READ_ONLY"), ("hyperdisk-balanced", "READ_WRITE")])
def test_a_type_with_no_read_only_mode_is_only_mounted_so(kind, mode):
    result = compiled(
        REGION | {"volumes": [DISK | {"attach_mode": "read_only"}]}, volumes=volume(config={"disk_type": kind})
    )
    (attachment,) = ClusterLayout.model_validate(result.plan.infrastructure).attachments
    assert (attachment.read_only, attach_mode(attachment)) == (True, mode)


def test_a_borrowed_disk_is_never_resized():
    borrowed = volume(use_existing=True, config={"disk_type": "pd-ssd"})
    result = compiled(REGION | {"volumes": [DISK]}, volumes=borrowed)
    assert first_disk(result)["size_gb"] == 100
    assert "keeps its 100 GB" in said(result)["ignored-key"]


def test_nodes_share_a_disk_only_read_only_and_only_so_many():
    shared = REGION | {"volumes": [{"name": "data", "path": "/data", "attach_mode": "read_only"}]}
    assert compiled(shared, task={"num_nodes": 10}, volumes=volume()).plan.infrastructure["attachments"][0]["read_only"]
    assert "shared by 11 nodes" in refusal(shared, task={"num_nodes": 11}, volumes=volume()).message
    assert refusal(REGION | {"volumes": [DISK]}, task={"num_nodes": 2}).code == "shared-disk"


@pytest.mark.parametrize(
    ("disks", "code"),
    [
        ([DISK | {"name": "My_Data"}], "invalid-name"),
        ([DISK | {"disk_size": 9}], "does-not-fit"),
        ([DISK | {"disk_size": 70000}], "does-not-fit"),
        ([DISK, DISK | {"path": "/again"}], "duplicate-name"),
    ],
)
def test_a_disk_that_google_would_refuse(disks, code):
    assert refusal(REGION | {"volumes": disks}).code == code


def test_a_named_bucket_is_kept_or_deleted_by_persistent():
    mounts = {"/a": {"name": "kept"}, "/b": {"name": "brief", "persistent": False}, "/c": "gs://theirs"}
    result = compiled(task={"file_mounts": mounts})
    assert {each.plan.name: each.only_if_it_exists for each in result.storage} == {"kept": False, "brief": True}
    assert result.plan.infrastructure["buckets"] == ["brief"]
    assert not any(bucket.may_create for bucket in result.plan.sources.buckets)
    assert [each.plan.name for each in compiled(task={"file_mounts": mounts}, previous=result.plan).storage] == ["kept"]
    assert refusal(task={"file_mounts": {"/b": {"name": "brief"}}}, previous=result.plan).code == "cannot-keep"
    assert refusal(task={"file_mounts": {"/a": {"name": "my-google-data"}}}).code == "invalid-name"
