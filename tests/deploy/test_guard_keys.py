"""Every key of a task or volume file, by the way in which an edit of it can end data or running work."""

import typing
from copy import deepcopy
from functools import cache

import pytest

from skyiac.compiler.choices import work_choices
from skyiac.compiler.lowering import compile_volume
from skyiac.compiler.model.base import Model
from skyiac.compiler.model.task_file import Header, TaskFile
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.placement import World
from skyiac.deploy.changes import Loss
from skyiac.deploy.preview.copies import new_writes
from skyiac.deploy.preview.risks import risks_of
from skyiac.loader.tasks import load_data
from skyiac.targets.gcp.compile.layout import GcpFacts
from tests.support.gcp import card, compile_loaded

ON_EVENT = "It says what happens on an event. An edit reaches the agent in place, and submits no job."
NOTHING = "It changes no resource and submits no job."
JOB = "It submits a job, and so ends the running one under `on_change: replace`."
RESOURCES = "It changes what the target makes, and `TargetResources.loss` judges each step of the engine."
AUTOSTOP = "It has the cluster stop or remove itself."
MOUNT = "It takes a mount away."
FILES = "It writes files where others may be."

# These repeat other keys, or hold only settings of one kind.
WITH_ALL_BELOW = {
    "service": {NOTHING},
    "pool": {NOTHING},
    "resources.any_of": {RESOURCES, AUTOSTOP, MOUNT, JOB},
    "resources.ordered": {RESOURCES, AUTOSTOP, MOUNT, JOB},
    "resources.accelerator_args": {RESOURCES},
    "resources.job_recovery": {JOB},
    "resources.spot_recovery": {JOB},
    "volumes.config": {RESOURCES},
}


def each(prefix, names, *ways):
    return {f"{prefix}{name}": set(ways) for name in names.split()}


KEYS = {
    **WITH_ALL_BELOW,
    **each("", "extends renamed_from api_server_access inputs outputs", NOTHING),
    **each("", "event_callback job.notify.url job.notify.events", ON_EVENT),
    **each("", "name depends_on setup run envs secrets managed_secrets", JOB),
    **each("", "num_nodes", RESOURCES, JOB),
    **each("", "config experimental.config_overrides", RESOURCES),
    **each("job.", "priority preemptible max_runtime grace on_change setup_inputs watch_workdir", JOB),
    **each("job.min_gpu_utilization.", "percent window", JOB),
    **each("workdir.", "url ref", FILES, JOB),
    **each("resources.", "ephemeral_storage", NOTHING),
    **each("resources.autostop.", "hook hook_timeout", ON_EVENT),
    **each("resources.", "priority", JOB),
    **each("resources.", "cpus memory accelerators gpus", RESOURCES, JOB),
    **each("resources.", "infra cloud region zone instance_type use_spot image_id max_hourly_cost", RESOURCES),
    **each("resources.", "disk_size disk_tier network_tier ports labels priority_class", RESOURCES),
    **each("resources.", "local_disk", RESOURCES, MOUNT),
    **each("resources.autostop.", "idle_minutes down wait_for", AUTOSTOP),
    **each("resources.volumes.", "disk_size disk_tier", RESOURCES),
    **each("resources.volumes.", "path name storage_type attach_mode auto_delete", RESOURCES, MOUNT, FILES),
    **each("file_mounts.", "source name store mode persistent", RESOURCES, MOUNT, FILES, JOB),
    **each("file_mounts.", "type config.mount.read_only config.mount_cached.read_only", MOUNT, JOB),
    **each("file_mounts.config.", "storage_type attach_mode", RESOURCES, MOUNT),
    **each("file_mounts.config.", "disk_size disk_tier", RESOURCES),
    **each("file_mounts.config.mount.", "hf_mount_args", NOTHING),
    **each("file_mounts.config.mount_cached.", "transfers buffer_size vfs_cache_max_size vfs_cache_max_age", JOB),
    **each("file_mounts.config.mount_cached.vfs_", "read_ahead read_chunk_size read_chunk_streams write_back", JOB),
    **each("volumes.", "name sub_path size", RESOURCES, MOUNT, FILES),
    **each("volumes.", "type labels", RESOURCES),
    **each("volumes.", "host_path mode", RESOURCES),
    **each("header.", "execution primary_tasks termination_delay inter_connection name", NOTHING),
    **each("volume.", "name extends renamed_from", NOTHING),
    **each("volume.", "type infra size use_existing labels", RESOURCES),
    **each("volume.config.", "storage_class_name namespace access_mode host_path disk_type disk_tier", RESOURCES),
    **each("volume.config.", "cleanup_on_deletion", NOTHING),
}

VOLUME, BUCKET, DISK = {"/v": "data"}, {"/b": {"source": "gs://held"}}, {"path": "/d", "name": "d", "disk_size": 100}
BASE = {"resources": {"infra": "gcp/us-central1/us-central1-a", "instance_type": "n2-standard-8"}, "run": "train"}


def models_in(annotation):
    if typing.get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def keys_of(model, prefix=""):
    for name, field in zip(model.key_names(), model.model_fields.values(), strict=True):
        inner = next(models_in(field.annotation), None)
        yield from (
            keys_of(inner, f"{prefix}{name}.") if inner and prefix + name not in WITH_ALL_BELOW else [prefix + name]
        )


@cache
def volumes():
    world = World(facts={"gcp": GcpFacts(card(), None, "stand-in")})
    files = (
        load_data({"name": name, "type": "gcp-disk", "infra": BASE["resources"]["infra"], "size": "100"})
        for name in ("data", "other")
    )
    return {file.name: compile_volume(file, file.volume, world, None).plan for file in files}


def plan_with(keys):
    task = deepcopy(BASE)
    for key, value in keys.items():
        section, _, name = key.rpartition(".")
        (task.setdefault(section, {}) if section else task)[name] = value
    return compile_loaded(load_data(task), volumes=volumes()).plan


def losses_of(before, after, **cluster):
    return [risk.loss for risk in risks_of(plan_with(before), plan_with(after), **cluster)]


def test_every_key_is_classified():
    """For a new key: decide what an edit of it can end, have the guard see that, and list it in docs/reviewing.md."""
    assert {*keys_of(TaskFile), *keys_of(Header, "header."), *keys_of(VolumeSpec, "volume.")} == KEYS.keys()


@pytest.mark.parametrize(
    ("key", "value"),
    {
        "renamed_from": "old",
        "service": {"readiness_probe": "/", "replicas": 2},
        "setup": "install",
        "run": "other",
        "envs": {"A": "1"},
        "secrets": {"A": "1"},
        "num_nodes": 2,
        "job.priority": 0,
        "job.preemptible": True,
        "job.max_runtime": "1m",
        "job.grace": 1,
        "resources.priority": 100,
        "resources.job_recovery": {"max_restarts_on_errors": 1},
        "resources.ephemeral_storage": 10,
        "resources.cpus": 8,
        "resources.infra": "gcp/us-east1",
        "resources.instance_type": "n2-standard-4",
        "resources.use_spot": True,
        "resources.image_id": "docker:ubuntu",
        "resources.disk_size": 100,
        "resources.disk_tier": "low",
        "resources.ports": 80,
        "resources.labels": {"a": "b"},
    }.items(),
)
def test_a_key_does_what_its_class_says_and_no_more(key, value):
    mounted = {"volumes": {"/inline": {"size": "10Gi"}}} if key != "num_nodes" else {}
    task = {"workdir": ".", "file_mounts": BUCKET, "resources.autostop": {"down": True}, **mounted}
    before, after = plan_with(task), plan_with(task | {key: value})
    found = {
        JOB: work_choices(before) != work_choices(after),
        RESOURCES: (before.placement, before.infrastructure) != (after.placement, after.infrastructure),
        MOUNT: any(risks_of(before, after)),
        FILES: any(new_writes(before, after)),
    }
    assert ({way for way in found if found[way]} or {NOTHING}) <= KEYS[key]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (False, 5, []),
        (False, {"idle_minutes": 600, "down": True}, [Loss.AUTODOWN]),
        (5, {"idle_minutes": 600, "down": True}, [Loss.AUTODOWN]),
        ({"idle_minutes": 60, "down": True}, {"idle_minutes": 59, "down": True}, [Loss.AUTODOWN]),
        ({"down": True}, {"down": True, "wait_for": "jobs"}, [Loss.AUTODOWN]),
        ({"down": True}, {"down": True, "wait_for": "none"}, [Loss.AUTODOWN, Loss.TIME_LIMIT]),
        ({"down": True, "wait_for": "jobs"}, {"down": True, "idle_minutes": 6}, []),
        ({"down": True}, 0, []),
        ({"down": True}, False, []),
        (5, {"idle_minutes": 600, "wait_for": "none"}, [Loss.TIME_LIMIT]),
        ({"wait_for": "none"}, {"idle_minutes": 4, "wait_for": "none"}, [Loss.TIME_LIMIT]),
        ({"wait_for": "none"}, {"idle_minutes": 6, "wait_for": "none"}, []),
    ],
)
def test_an_autostop_is_a_risk_if_it_ends_more_or_sooner(before, after, expected):
    assert losses_of({"resources.autostop": before}, {"resources.autostop": after}) == expected


def test_an_autostop_is_a_risk_for_instance_disks():
    assert losses_of({}, {"resources.autostop": 5}, has_instance_disks=True) == [Loss.AUTOSTOP_SCRATCH]
    assert losses_of({"resources.autostop": 5}, {"resources.autostop": 6}, has_instance_disks=True) == []


@pytest.mark.parametrize(
    ("key", "before", "after", "expected"),
    [
        ("volumes", {}, VOLUME, None),
        ("volumes", {"/v": "data"}, {"/v/../v": "data"}, None),
        ("volumes", VOLUME, {}, Loss.UNMOUNTED),
        ("volumes", VOLUME, {"/w": "data"}, Loss.UNMOUNTED),
        ("volumes", VOLUME, {"/v": "other"}, Loss.UNMOUNTED),
        ("volumes", {"/v": {"size": "10Gi"}}, {"/v": {"size": "20Gi"}}, None),
        ("volumes", {"/v": {"size": "10Gi"}}, VOLUME, Loss.INLINE_VOLUME),
        ("file_mounts", BUCKET, {}, Loss.UNMOUNTED),
        ("file_mounts", BUCKET, {"/b": {"source": "gs://another"}}, Loss.UNMOUNTED),
        ("file_mounts", BUCKET, {"/b": {"source": "gs://held", "mode": "COPY"}}, Loss.UNMOUNTED),
        ("file_mounts", BUCKET, {"/b": BUCKET["/b"] | {"config": {"mount": {"read_only": True}}}}, Loss.UNMOUNTED),
        ("file_mounts", BUCKET, {"/b": {"source": "gs://held", "mode": "MOUNT_CACHED"}}, None),
        ("file_mounts", {"/b": "gs://held", "/f": "file"}, {}, None),
        ("resources.volumes", [DISK], [DISK | {"disk_size": 200}], None),
        ("resources.volumes", [DISK], [], Loss.UNMOUNTED),
        (
            "resources.volumes",
            [DISK | {"auto_delete": True}],
            [DISK | {"auto_delete": True, "path": "/e"}],
            Loss.UNMOUNTED,
        ),
    ],
)
def test_a_mount_that_is_taken_away_is_a_risk(key, before, after, expected):
    assert losses_of({key: before}, {key: after}) == ([expected] if expected else [])


def mounting(volumes, **file_mounts):
    return {"volumes": volumes, "file_mounts": {f"/v/{path}": source for path, source in file_mounts.items()}}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (mounting(VOLUME), mounting(VOLUME, a="file"), [("data", "a", "")]),
        (None, mounting(VOLUME, a="https://example.com/file"), [("data", "a", "")]),
        (mounting(VOLUME), mounting(VOLUME, a="gs://held/prefix"), [("data", "a", "")]),
        (mounting({}, a="file"), mounting(VOLUME, a="file"), [("data", "a", "")]),
        (mounting({}, a="folder"), mounting({"/v/a/b": "data"}, a="folder"), [("data", ".", "b")]),
        (mounting(VOLUME, a="file"), mounting({"/v": "other"}, a="file"), [("other", "a", "")]),
        (mounting(VOLUME, a="folder"), mounting(VOLUME, a="gs://held"), [("data", "a", "")]),
        (mounting(VOLUME, a="file"), mounting(VOLUME, a="another"), []),
        (mounting(VOLUME), {"volumes": VOLUME, "file_mounts": {"/vv": "file"}}, []),
        (None, {"volumes": {"~/sky_workdir/v": "data"}, "file_mounts": {"./v/a": "file"}}, [("data", "a", "")]),
        (None, {"volumes": {"~/sky_workdir/v": "data"}, "workdir": "."}, [("data", ".", "v")]),
        (
            None,
            {"volumes": {"~/sky_workdir/v": "data"}, "workdir": {"url": "https://example.com/r"}},
            [("data", ".", "v")],
        ),
        (None, {"file_mounts": BUCKET | {"/b/a": "file"}}, [("gs://held", "a", "")]),
        (None, {"file_mounts": {"/b": {"name": "own", "source": "folder"}}}, [("gs://own", ".", "")]),
    ],
)
def test_a_copy_is_checked_wherever_it_newly_reaches_lasting_storage(before, after, expected):
    writes = new_writes(before and plan_with(before), plan_with(after))
    assert [(write.storage, write.path, write.part) for write in writes if write.storage] == expected


@pytest.mark.parametrize("url", ["https://example.com/a", "gs://bucket/a"])
def test_another_source_for_what_the_nodes_fetch_is_a_risk_and_another_path_is_none(url):
    before = {"file_mounts": {"/data": url}}
    assert losses_of(before, {"file_mounts": {"/data": f"{url}2"}}) == [Loss.REFETCHED]
    assert losses_of(before, {"file_mounts": {"/data": url, "/more": f"{url}2"}}) == []
