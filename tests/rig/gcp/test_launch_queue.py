"""The launch queue, when the cloud has no capacity."""

import re
import shutil
import signal

import pytest

from tests.rig.gcp.compute import stock_out
from tests.rig.gcp.rules import ApiError, last
from tests.support.controller import await_idle_exit, controller_log, with_controller
from tests.support.launch_queue import end_backoff, paused_while_pending
from tests.support.waiting import eventually

pytestmark = pytest.mark.full

L4 = {"infra": "gcp/us-central1", "accelerators": "L4"}
ONE_ZONE = L4 | {"infra": "gcp/us-central1/us-central1-a"}


def test_a_launch_waits_out_a_stock_out_at_no_cost_and_gets_its_disk_where_it_lands(skyiac, project):
    disks = [{"name": "data", "path": "/data", "disk_size": 10}]
    task = {"resources": L4 | {"volumes": disks}, "secrets": {"TOKEN": None}, "run": 'echo "${TOKEN^^}"; df /data'}
    skyiac.write("team/train.yaml", task)
    skyiac.write("later.yaml", {"resources": L4, "run": "true"})
    project.refusal = stock_out

    queued = skyiac("up", "team/train.yaml", "-y", "-d", "--queue", "--secret", "TOKEN=s3cret")
    tried = len(project.attempts)
    skyiac("up", "later.yaml", "-y", "-d", "--queue")

    assert "Cluster train waits in the launch queue: " in queued.err
    train, later = map(skyiac.clusters().get, ("train", "later"))
    assert (train["status"], train["hourly_cost"], "no such machine free" in train["details"]) == ("PENDING", 0, True)
    assert (later["status"], later["details"]) == ("PENDING", "it is behind train (priority 500)")
    assert (project.resources, skyiac.volumes(), len(project.attempts)) == ({}, {}, tried)
    assert "s3cret" not in "".join(path.read_text() for path in skyiac.home.glob("state/**/train.json"))

    shutil.rmtree(skyiac.cwd / "team")
    skyiac("down", "later", "-y")
    project.refusal = lambda zone: None if zone == "us-central1-b" else stock_out(zone)
    with_controller(skyiac)("up", skyiac.write("last.yaml", {"resources": L4}), "-y", "-d", "--queue")
    await_idle_exit(skyiac)

    assert skyiac("logs", "train").out.startswith("S3CRET\n")
    assert [last(each["zone"]) for each in project.of_kind("disks")] == ["us-central1-b"] * 3
    assert re.findall(r"(\w+): it is up on", controller_log(skyiac)) == ["train", "last"]


def test_a_stopped_cluster_waits_with_its_disk_and_a_running_one_is_not_queued(skyiac, project):
    skyiac("up", skyiac.write("train.yaml", {"resources": ONE_ZONE, "run": "echo kept >~/file"}), "-y")
    project.refusal = stock_out
    skyiac("stop", "train", "-y")
    stopped = skyiac.clusters()["train"]
    skyiac.write("train.yaml", {"resources": ONE_ZONE, "run": "cat ~/file"})

    up = skyiac.start("up", "train.yaml", "-y", "--queue")
    assert any("waits in the launch queue" in line for line in up.stderr)
    up.send_signal(signal.SIGINT)
    assert "stays in the launch queue" in up.communicate()[1]

    pending = skyiac.clusters()["train"]
    assert (pending["status"], pending["hourly_cost"]) == ("PENDING", stopped["hourly_cost"])
    assert [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"]
    skyiac("logs", "train", 1)
    assert "taken out of the launch queue" in skyiac("stop", "train", "-y").err
    assert skyiac.clusters()["train"]["status"] == "STOPPED"
    skyiac("up", "train.yaml", "-y", "-d", "--queue")

    project.refusal = lambda zone: None
    end_backoff(skyiac, "train")
    skyiac("watch", "--once")
    assert skyiac("logs", "train").out == "kept\n"

    project.refusal = stock_out
    refused = skyiac("up", "train.yaml", "-y", "-d", "--queue", "--num-nodes", 2, "--allow-loss", "train", code=1)
    assert "train is not queued, since it is running" in refused.err


def test_wait_and_logs_do_not_take_an_earlier_job_for_the_one_after_which_the_head_went_off(skyiac, project):
    skyiac("up", skyiac.write("train.yaml", {"resources": ONE_ZONE, "run": "true"}), "-y")
    skyiac("stop", "train", "-y")
    project.refusal = stock_out
    task = {"resources": ONE_ZONE | {"autostop": 0}, "run": "exit 4"}
    skyiac("up", skyiac.write("train.yaml", task), "-y", "-d", "--queue", "--allow-loss", "train")

    with paused_while_pending(skyiac, "train") as commands:
        project.refusal = lambda zone: None
        end_backoff(skyiac, "train")
        assert "it is up on" in skyiac("watch", "--once").out
        eventually(lambda: [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"], timeout=120)

    for command in commands:
        said = command.communicate()[1]
        assert ("its job FAILED" in said, command.returncode) == (True, 100), said


def test_a_launch_that_keeps_failing_is_given_up_and_holds_nobody_back(skyiac, project):
    skyiac.write("train.yaml", {"resources": ONE_ZONE, "job": {"priority": 0}, "run": "true"})
    project.refusal = stock_out
    skyiac("up", "train.yaml", "-y", "-d", "--queue")
    project.refusal = lambda zone: ApiError("Required 'compute.instances.create' permission", 403, "forbidden")

    for _ in range(4):
        end_backoff(skyiac, "train")
        skyiac("watch", "--once", code=1)

    assert (len(project.attempts), project.resources) == (4, {})
    assert "not tried again, since 3 attempts failed" in skyiac("wait", "train", code=1).err
    project.refusal = lambda zone: None
    skyiac("up", skyiac.write("other.yaml", {"resources": ONE_ZONE}), "-y", "-d", "--queue")
    assert {name: each["status"] for name, each in skyiac.clusters().items()} == {"other": "UP", "train": "PENDING"}


def test_a_stock_out_queues_one_cluster_of_a_directory_while_another_moves(skyiac, project):
    skyiac.write("team/pinned.yaml", {"resources": ONE_ZONE})
    skyiac.write("team/free.yaml", {"resources": L4})
    skyiac.write("team/later.yaml", {"resources": ONE_ZONE, "job": {"priority": 900}, "run": "true"})
    project.refusal = lambda zone: stock_out(zone) if zone == "us-central1-a" else None

    pending = skyiac.json("up", "team", "-y", "--queue")["pending"]

    assert "no such machine free" in pending.pop("pinned")
    assert pending == {"later": "it is behind pinned (priority 500)"}
    assert (skyiac.clusters()["free"]["status"], len(project.attempts)) == ("UP", 3)
