"""The client and the plugin's resources against the stand-in, with pods that do not run."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from skyiac.compiler.model.config import Config
from skyiac.compiler.plan import Plan
from skyiac.targets.runpod.api import client
from skyiac.targets.runpod.compile.idle import idle_scripts
from skyiac.targets.runpod.compile.layout import ENVIRONMENT
from skyiac.targets.runpod.discover import DISCOVERY
from skyiac.targets.runpod.provider import login
from skyiac.targets.runpod.provider.ordering import PodInputs
from skyiac.targets.runpod.provider.pod import Pod
from skyiac.targets.runpod.provider.volume import NetworkVolume, VolumeInputs
from tests.rig.runpod.service import KEY
from tests.support.files import write_files
from tests.support.resources import refused, resource

LABEL = "0123456789ab"
VOLUME = VolumeInputs(name="data", label=LABEL, data_centre="EU-RO-1", size_gb=10)
POD = PodInputs(
    stem="train",
    label=LABEL,
    data_centre="EU-RO-1",
    kind="cpu3g",
    cpus=2,
    image="i",
    disk_gb=20,
    public_key="k",
    private_key="k",
)
volumes, pods = resource(NetworkVolume), resource(Pod)


def but(inputs, **changes):
    return inputs.model_copy(update=changes)


def add_pod(api, name, volume_id=None):
    mounts = {"network": [{"volumeId": volume_id, "path": "/data"}]} if volume_id else {}
    return api.add_pod(name=name, cpu={"id": "cpu3g", "vcpuCount": 2}, disk=10, mounts=mounts)


@pytest.fixture(autouse=True)
def _look_again_briefly(monkeypatch):
    monkeypatch.setattr(client, "_LOOK_AGAIN_S", 0)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_listing_is_read_past_empty_pages_to_its_end(api, count):
    made = [add_pod(api, f"pod-{number}")["id"] for number in range(count)]
    with client.connect() as runpod:
        assert [pod["id"] for pod in runpod.pods.all()] == made


@pytest.mark.parametrize(
    ("route", "status", "when"),
    [("GET *", 503, "before"), ("GET *", None, "before"), ("POST *", 429, "before"), ("POST *", 500, "before")]
    + [("POST *", status, "after") for status in (None, 502)],
)
def test_a_passing_failure_or_a_lost_reply_makes_one_volume(api, route, status, when):
    api.inject(route, status, when)
    assert [volumes.create(VOLUME).volume_id] == list(api.volumes)


def test_a_lost_reply_that_the_listing_is_slow_to_show_leaves_no_twin(api):
    api.inject("POST *", None, "after")
    api.unlisted_for = 1
    assert [volumes.create(VOLUME).volume_id] == list(api.volumes)
    assert api.calls.count("POST /network-volumes") == 2


def test_a_reply_that_is_lost_on_the_last_try_is_looked_for_too(api):
    api.inject("POST *", None, "after")
    with client.connect(0) as runpod:
        made = runpod.volumes.create_once({"name": "data", "size": 10, "dataCenter": "EU-RO-1"})
    assert [made["id"]] == list(api.volumes)


def test_retries_end_and_a_failure_is_never_read_as_gone(api):
    api.inject("*", 503, times=math.inf)
    with client.connect(0.5) as runpod, refused("service-unavailable", "injected fault 503"):
        runpod.volumes.get("vol1")
    assert 2 <= len(api.calls) <= 5


@pytest.mark.parametrize(("status", "code"), [(401, "no-credentials"), (402, "no-balance"), (403, "no-permission")])
def test_what_asking_again_would_not_help_stops_at_once(api, status, code):
    api.inject("POST /pods", status)
    with refused(code):
        pods.create(POD)
    assert api.calls.count("POST /pods") == 1


def test_the_key_of_runpods_config_file_wins_over_netrc(api, monkeypatch):
    monkeypatch.delenv("RUNPOD_API_KEY")
    write_files(
        Path.home(), {".runpod/config.toml": f'[default]\napi_key = "{KEY}"', ".netrc": "default login a password b"}
    )
    assert {pod.name for pod in DISCOVERY.discover(Config.model_construct(), []).pods} >= {
        "8x_H100-SXM_SECURE",
        "cpu3g-8-32",
    }


def test_a_pod_that_cannot_be_had_or_does_not_start_leaves_nothing(api):
    api.sold_out = {"EU-RO-1"}
    with refused("no-capacity", "no longer any instances"):
        pods.create(POD)
    for status in ("ERROR", "EXITED"):
        api.sold_out, api.fails_to_start = set(), status
        with refused("node-failed", "failed as it started"):
            pods.create(POD)
    with refused("volume-missing"):
        pods.create(but(POD, volume_id="vol9"))
    assert api.leftovers() == []


@pytest.mark.parametrize(
    ("status", "detail", "centre", "code"),
    [
        (400, "This machine does not have the resources to deploy your pod.", "EU-RO-1", "no-capacity"),
        (400, "There are no instances currently available", "EU-RO-1", "no-capacity"),
        (400, "mount path is not available", "EU-RO-1", "cloud-refused"),
        (400, "request could not be processed", "CA-MTL-1", "no-capacity"),
        (422, "Request validation failed.", "CA-MTL-1", "cloud-refused"),
        (403, "your account cannot access the requested pool", "EU-RO-1", "no-quota"),
        (403, "access denied", "CA-MTL-1", "no-permission"),
    ],
)
def test_only_a_shortage_starts_a_failover(api, status, detail, centre, code):
    """The catalog has stock in the first data centre, and none in the second."""
    api.inject("POST /pods", status, detail=detail)
    with refused(code, detail):
        pods.create(but(POD, data_centre=centre))


def test_a_host_key_counts_as_confirmed_only_if_the_pod_itself_printed_it(api, monkeypatch):
    monkeypatch.setattr(login, "_LOG_SECONDS", 0.5)
    old, new, forged = (f"ssh-ed25519 {letter * 68}" for letter in "ABC")
    pod = add_pod(api, "train")
    pod["log"] = [f"Invalid user skyiac-host-key {forged} from 203.0.113.9"]
    with client.connect() as runpod:
        assert login.confirmed_key(runpod, pod["id"], (f"* {forged}",)) is None
        pod["log"] += [f"skyiac-host-key {key}" for key in (old, new)]
        with refused("host-key-changed"):
            login.confirmed_key(runpod, pod["id"], (f"* {forged}",))
        monkeypatch.setattr(login, "_LOG_SECONDS", 60)
        assert login.confirmed_key(runpod, pod["id"], (f"* {forged}", f"* {new}")) == f"* {new}"
        api.inject("GET */logs", 403)
        assert login.confirmed_key(runpod, pod["id"], (f"* {new}",)) is None


def test_a_pod_whose_key_the_api_refuses_stops_itself_with_runpodctl(api, tmp_path):
    variables = {"PATH": tmp_path, "RUNPOD_API_KEY": "its-own", "RUNPOD_POD_ID": "pod1"}
    variables["RUNPOD_API_BASE_URL"] = os.environ["RUNPOD_API_BASE_URL"]
    older_syntax = '#!/bin/sh\n[ "$1" = stop ] && echo "$* with $RUNPOD_API_KEY"'
    write_files(tmp_path, {"env": "".join(f"{k}={v}\0" for k, v in variables.items()), "runpodctl": older_syntax})
    (tmp_path / "runpodctl").chmod(0o755)
    script = idle_scripts(Plan.model_construct(autostop=True)).halt.replace(ENVIRONMENT, f"{tmp_path}/env")
    script = script.replace("/proc/1/fd/1", f"{tmp_path}/log")  # With no agent here, printing the queue fails.

    said = subprocess.check_output(["sh", "-ec", script], env={"SKYIAC_PYTHON": sys.executable}, text=True)

    assert (api.calls, said) == (["POST /pods/ID/action"], "stop pod pod1 with its-own\n")


def test_a_volume_grows_in_place_and_never_shrinks(api):
    made, larger = volumes.create(VOLUME), but(VOLUME, size_gb=20)
    assert volumes.create(VOLUME) == made == volumes.update(VOLUME, made, larger)
    assert api.volumes[made.volume_id]["size"] == 20
    assert api.volumes[made.volume_id]["type"] == "STANDARD"  # The tier that its cost is of.
    add_pod(api, "theirs-550e8400-e29b-41d4-a716-446655440000")
    assert [(each.name, each.label) for each in DISCOVERY.labelled(Config.model_construct(), [])] == [
        (f"data-{LABEL}", LABEL)
    ]

    assert volumes.read(VOLUME, made).fault == "it has 20 GB, not 10"
    with refused("cannot-shrink", "size: 20GB"):
        volumes.update(larger, made, VOLUME)


def test_a_volume_is_not_deleted_under_a_pod_and_what_is_gone_counts_as_deleted(api):
    made = volumes.create(VOLUME)
    pod = add_pod(api, "by-hand", made.volume_id)
    pod["cluster"] = {"id": "instant-cluster"}
    with refused("volume-in-use", "by-hand"):
        volumes.delete(VOLUME, made)

    api.remove(pod)
    api.inject("DELETE *", None, "after")
    for outputs in (made, made, None):
        volumes.delete(VOLUME, outputs)
    assert (api.leftovers(), volumes.read(VOLUME, made)) == ([], None)


def test_a_volume_that_exists_is_borrowed_or_imported_only_on_request(api):
    theirs, borrowed = api.add_volume("data")["id"], but(VOLUME, borrowed=True)
    api.add_volume("data", dataCenter="US-TX-3")
    with refused("volume-exists", "use_existing"):
        volumes.create(VOLUME)
    with refused("volume-missing"):
        volumes.create(but(borrowed, name="typo"))

    made = volumes.create(borrowed)
    with refused("volume-borrowed"):
        volumes.update(borrowed, made, but(VOLUME, size_gb=20))
    for inputs, outputs in ((borrowed, made), (VOLUME, made), (VOLUME, None)):
        volumes.delete(inputs, outputs)
    assert api.volumes[made.volume_id] == api.volumes[theirs]

    twin = api.add_volume("data")["id"]
    with refused("volume-ambiguous", f"{theirs}, {twin}"):
        volumes.create(borrowed)
    volumes.delete(VOLUME, volumes.create(but(VOLUME, name=twin, adopt=True)))
    assert twin not in api.volumes


def test_an_imported_volume_is_no_longer_its_first_stacks(api):
    first, second = volumes.create(VOLUME), but(VOLUME, label="ffffffffffff", adopt=True)
    imported = volumes.create(second)
    assert [each.label for each in DISCOVERY.labelled(Config.model_construct(), [])] == [
        second.label
    ]  # Or it is an orphan.

    volumes.delete(VOLUME, first)
    assert list(api.volumes) == [imported.volume_id]
    volumes.delete(second, imported)
    assert api.leftovers() == []


def test_a_volume_that_another_key_does_not_find_is_not_given_up_silently(api):
    made, notices = but(volumes.create(VOLUME), key_digest="another"), []
    api.volumes.clear()
    resource(NetworkVolume, notices).delete(VOLUME, made)
    assert "another API key made the volume" in notices[0]
