"""A cluster's lifecycle on GCP. Each test has many steps, since every VM has to boot."""

from pathlib import Path

import pytest

from tests.rig.gcp.compute import stock_out
from tests.rig.gcp.machine import CLIENT_IP, Machine
from tests.rig.gcp.rules import ApiError, last
from tests.support.files import write_files
from tests.support.network import is_open
from tests.support.waiting import eventually

COUNT = "echo run >> /data/runs; echo runs: $(wc -l < /data/runs)"


def task(run=COUNT, **resources):
    return {"name": "train", "resources": {"infra": "gcp/us-central1", **resources}, "run": run}


def disk(**keys):
    return [{"name": "data", "path": "/data", "disk_size": 10, **keys}]


@pytest.mark.full
def test_a_disk_outlives_its_cluster_a_stop_and_a_preemption(skyiac, project):
    spot = {"accelerators": "L4", "use_spot": True}
    project.replies_to_lose = ["disks", "instances"]
    assert "runs: 1\n" in skyiac("up", skyiac.write("task.yaml", task(volumes=disk(), **spot)), "-y").out
    assert [len(project.of_kind(kind)) for kind in ("instances", "disks")] == [1, 2]
    running = skyiac.clusters()["train"]

    skyiac("stop", "train", "-y")
    stopped = skyiac.clusters()["train"]
    assert (stopped["status"], project.of_kind("instances")[0]["status"]) == ("STOPPED", "TERMINATED")
    assert stopped["hourly_cost"] == pytest.approx(256 * 0.10 / 730, rel=1e-3)
    assert "skyiac start train" in skyiac("queue", "train", code=1).err

    skyiac("start", "train", "-y")
    started = skyiac.clusters()["train"]
    assert (started["hourly_cost"], started["head_ip"] == running["head_ip"]) == (running["hourly_cost"], False)
    assert "runs: 2\n" in skyiac("exec", "train", "--", COUNT).out

    project.preempt(project.path_of("train"))
    skyiac.write("task.yaml", task(volumes=disk(disk_size=20), **spot))
    skyiac("up", "task.yaml", "-y")
    assert list(skyiac.jobs("train")) == [1, 2]
    assert int(skyiac("exec", "train", "--", "df -m --output=size /data | tail -1").out) > 250

    shrunk = skyiac("up", skyiac.write("task.yaml", task(volumes=disk(), **spot)), "-y", code=1)
    assert "to replace data loses all the data in it" in shrunk.err

    skyiac("down", "train", "-y")
    assert [(each["name"], each["sizeGb"]) for each in project.resources.values()] == [("data", "20")]
    assert skyiac.volumes()["data"]["monthly_cost"] == pytest.approx(20 * 0.17, abs=0.01)

    # Another backend does not own the disk, so it is found in its zone and borrowed.
    other = skyiac.but(home=skyiac.home.with_name("other"))
    assert "runs: 3\n" in other("up", other.write("borrow.yaml", task(volumes=disk(disk_size=None))), "-y").out
    other("down", "train", "-y")
    other("volumes", "delete", "data", "-y")
    assert [each["name"] for each in project.resources.values()] == ["data"]


@pytest.mark.full
def test_workers_join_behind_a_firewall_and_leave_the_head_alone(skyiac, project):
    zone = "projects/stand-in/zones/us-central1-f"
    project.insert(f"{zone}/disks", {"name": "data", "sizeGb": 10, "type": f"{zone}/diskTypes/pd-ssd"})
    project.format(f"{zone}/disks/data", {"greeting": "hello"})
    volumes = [*disk(disk_size=None, attach_mode="read_only"), {"path": "/scratch", "storage_type": "instance"}]
    serve = "for port in 8080 8081; do python -m http.server $port & done; wait"
    skyiac.write(".skyiac.yaml", {"gcp": {"source_ranges": [f"{CLIENT_IP}/32"]}})
    skyiac.write("task.yaml", task(serve, ports=8080, volumes=volumes, instance_type="n1-standard-2"))
    first = skyiac("up", "task.yaml", "-y", "-d")
    assert "the one that is met first" not in first.err  # The host key came from the API.
    head = project.get(project.path_of("train"))
    host, port = skyiac.clusters()["train"]["endpoints"]["8080"].split(":")
    eventually(lambda: is_open(host, int(port)))
    assert (last(head["zone"]), is_open(host, 8081)) == ("us-central1-f", False)

    check = 'ssh $(echo "$SKYPILOT_NODE_IPS" | tail -1) cat /data/greeting && touch /scratch/x && ! touch /data/x'
    skyiac.write("task.yaml", task(check, ports=8080, volumes=volumes, instance_type="n1-standard-2"))
    assert skyiac("up", "task.yaml", "-y", "--num-nodes", 2, "--replace-job").out.count("hello") == 2

    skyiac("exec", "train", "--", "touch /scratch/old")
    assert "loses all that is on its instance disks" in skyiac("stop", "train", "-y", code=1).err
    skyiac("stop", "train", "-y", "--allow-loss", "train")
    assert [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"] * 2

    skyiac("up", "task.yaml", "-y", "-d", "--allow-loss", "train-worker-1")
    assert [each["id"] for each in project.of_kind("instances")] == [head["id"]]
    skyiac("exec", "train", "--", "! test -e /scratch/old && touch /scratch/new")


@pytest.mark.full
def test_a_tpu_vm_is_stopped_and_started_and_stops_itself(skyiac, project):
    resources = {"accelerators": "tpu-v6e-1", "autostop": {"idle_minutes": 60}}
    result = skyiac("up", skyiac.write("task.yaml", task("echo ready", **resources)), "-y")
    assert "ready" in result.out
    assert "the one that is met first" in result.err
    (tpu,) = project.of_kind("nodes")

    skyiac("stop", "train", "-y")
    assert (tpu["state"], skyiac.clusters()["train"]["hourly_cost"]) == ("STOPPED", 0)
    project.refusal = stock_out
    assert "no such machine free" in skyiac("start", "train", "-y", code=1).err
    project.refusal = lambda zone: None
    assert "ready" in skyiac("up", "task.yaml", "-y").out
    assert list(skyiac.jobs("train")) == [1]

    skyiac("autostop", "train", "-i", 0, "--down", "-y")
    eventually(lambda: tpu["state"] == "STOPPED", timeout=180)
    unrefreshed = [skyiac.clusters()["train"], *skyiac.json("cost")["clusters"]]
    assert [(each["status"], each["hourly_cost"]) for each in unrefreshed] == [("GONE", 0)] * 2
    assert skyiac.clusters("--refresh")["train"]["status"] == "GONE"
    assert project.resources == {}


@pytest.mark.full
def test_a_spot_tpu_is_made_anew_once_it_is_preempted(skyiac, project):
    skyiac("up", skyiac.write("task.yaml", task("sleep infinity", accelerators="tpu-v6e-1", use_spot=True)), "-yd")
    assert "cannot restart a spot TPU" in skyiac("stop", "train", "-y", code=1).err

    project.preempt(project.path_of("train"))

    assert "train-head was preempted" in skyiac("watch", "--once").out
    assert (len(project.attempts), project.of_kind("nodes")[0]["state"]) == (2, "READY")
    skyiac.await_status("train", 1, "RUNNING")
    assert skyiac.changes("task.yaml") == []


@pytest.mark.full
def test_a_disk_is_imported_only_as_it_is(skyiac, project):
    zone = "projects/stand-in/zones/us-central1-f"
    made = project.insert(f"{zone}/disks", {"name": "data", "sizeGb": 20, "type": f"{zone}/diskTypes/pd-balanced"})
    volume = {"name": "data", "type": "gcp-disk", "infra": "gcp/us-central1/us-central1-f", "size": "10Gi"}
    assert "pd-balanced of 20 GB" in skyiac("volumes", "import", skyiac.write("data.yaml", volume), "-y", code=1).err

    skyiac("volumes", "import", skyiac.write("data.yaml", volume | {"size": "30Gi"}), "-y")

    assert [(each["id"], each["sizeGb"]) for each in project.of_kind("disks")] == [(made["id"], "30")]
    assert skyiac.changes("data.yaml") == []
    skyiac("volumes", "delete", "data", "-y")
    assert project.resources == {}


@pytest.mark.full
def test_buckets_are_kept_deleted_or_borrowed(skyiac, stand_in, project):
    (stand_in.directory / "rclone").write_text(
        '#!/bin/sh\n[ "$1" != version ] || echo rclone v9.0\n'
    )  # It lists nothing.
    (stand_in.directory / "rclone").chmod(0o755)
    project.insert("b", {"name": "theirs", "location": "US"})
    project.refusal = lambda zone: ApiError("Required 'compute.instances.create' permission for 'it'", 403, "forbidden")
    mounts = {
        "/a": {"name": "kept"},
        **{f"/{name}": {"name": name, "persistent": False} for name in ("brief", "theirs")},
    }

    refused = skyiac(
        "up", skyiac.write("task.yaml", task() | {"file_mounts": mounts}), "-y", "--retry-until-up", code=1
    )

    assert "lacks the permission compute.instances.create" in refused.err
    assert (len(project.attempts), len(project.of_kind("b"))) == (1, 3)
    skyiac("down", "train", "-y")
    assert sorted(project.resources) == ["b/kept", "b/theirs"]
    skyiac("volumes", "delete", "*", "-y")
    assert list(project.resources) == ["b/theirs"]


@pytest.mark.full
def test_host_keys_that_a_running_vm_publishes_late_are_waited_for(skyiac, project, monkeypatch):
    published, not_yet = Machine.guest_attributes, [{}] * 2

    def late(machine, namespace):
        return not_yet.pop() if namespace == "hostkeys" and not_yet else published(machine, namespace)

    monkeypatch.setattr(Machine, "guest_attributes", late)
    limits = [ApiError("Quota exceeded for quota metric 'Guest attribute queries'", 429, "rateLimitExceeded")]
    project.denial = lambda service, path: limits.pop() if limits and path.endswith("getGuestAttributes") else None
    result = skyiac("up", skyiac.write("train.yaml", task("true", instance_type="e2-standard-2")), "-y")
    assert not_yet == limits == []
    assert "the one that is met first" not in result.err


@pytest.mark.full
@pytest.mark.parametrize("obstacle", ["policy", "permission"])
def test_host_keys_that_may_not_be_read_are_not_waited_for(skyiac, project, obstacle):
    queries = []

    def denial(service, path):
        if not path.endswith("getGuestAttributes"):
            return None
        queries.append(path)
        if len(queries) == 3:  # This ends a wait that would take ten minutes.
            project.constraints.clear()
        is_denied = obstacle == "permission" and len(queries) < 3
        return is_denied and ApiError("Required 'compute.instances.getGuestAttributes' permission", 403, "forbidden")

    project.denial, project.constraints = denial, {"compute.disableGuestAttributesAccess"}
    result = skyiac("up", skyiac.write("train.yaml", task("true", instance_type="e2-standard-2")), "-y")
    assert (len(queries), "the one that is met first" in result.err) == (1, True)


def test_a_preview_does_not_ask_for_the_project_that_gcloud_names(skyiac, project, monkeypatch):
    monkeypatch.delenv("GOOGLE_PROJECT")
    write_files(Path.home(), {".config/gcloud/configurations/config_default": "[core]\nproject = stand-in\n"})
    shown = skyiac("preview", skyiac.write("train.yaml", task("true"))).text
    assert ("train-head" in shown, "GCP Project" in shown) == (True, False), shown
