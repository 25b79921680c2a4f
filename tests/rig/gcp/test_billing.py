"""The ways in which a VM's bill ends with nothing lost."""

import pytest

from tests.rig.gcp.rules import ApiError
from tests.support.agents import SHORT_LEASE
from tests.support.controller import await_log, controller_log, with_controller
from tests.support.records import unwritable_records
from tests.support.waiting import eventually

SMALL = {"infra": "gcp/us-central1", "instance_type": "e2-standard-2"}
SPOT = {"infra": "gcp/us-central1", "accelerators": "L4", "use_spot": True}
SPOT_TPU = {"infra": "gcp", "accelerators": "tpu-v6e-1", "use_spot": True}
SAVES = "((SKYIAC_ATTEMPT > 1)) && exec echo resumed; trap 'echo saved; exit 0' TERM; echo begun; sleep 1000 & wait"

pytestmark = pytest.mark.full


def states(project):
    return [each["status"] for each in project.of_kind("instances")]


def test_a_down_that_cannot_save_switches_the_vm_off_and_the_next_finishes_it(skyiac, project):
    skyiac("up", skyiac.write("train.yaml", {"resources": SMALL, "run": "echo kept"}), "-y")

    with unwritable_records(skyiac):
        for _ in range(2):  # It runs at first, and is then started for the try.
            assert "is switched off, and its disks are kept" in skyiac("down", "train", "-y", code=1).err
            assert (states(project), skyiac.clusters()["train"]["status"]) == (["TERMINATED"], "STOPPED")
    assert "it is stopped" in skyiac("watch", "--once").out

    skyiac("down", "train", "-y")
    assert (skyiac("logs", "train").out, project.resources) == ("kept\n", {})


def test_the_controller_finishes_an_up_down_that_could_not_save(skyiac, project):
    skyiac.write("train.yaml", {"resources": SMALL, "run": "echo kept"})
    with unwritable_records(skyiac):
        assert "is switched off" in skyiac("up", "train.yaml", "-y", "--down", code=1).err
    assert states(project) == ["TERMINATED"]

    assert "it is removed" in skyiac("watch", "--once").out
    assert (skyiac("logs", "train").out, project.resources) == ("kept\n", {})


def test_a_controller_saves_an_autodown_from_the_live_head_and_starts_no_vm(skyiac, project):
    user = with_controller(skyiac)
    user("up", user.write("train.yaml", {"num_nodes": 2, "resources": SMALL, "run": "echo kept"}), "-y", "-d", "--down")

    await_log(user, "its job SUCCEEDED, and it is removed")

    assert (project.resources, len(project.attempts)) == ({}, 2), controller_log(user)
    assert skyiac("logs", "train").out.count("kept\n") == 2


def test_a_spot_tpu_deletes_itself_with_no_controller_and_is_remembered(skyiac, project):
    run = "head -c 600000 /dev/urandom | base64; echo last words; exit 3"
    skyiac("up", skyiac.write("train.yaml", {"resources": SPOT_TPU, "run": run}), "-y", "-d", "--down")
    eventually(lambda: not project.of_kind("nodes"), timeout=180)

    project.denial = lambda service, path: service == "logging" and ApiError("Permission denied", 403, "forbidden")
    assert "roles/logging.viewer" in skyiac("watch", "--once", code=1).text
    project.denial = lambda service, path: None

    assert "its job FAILED, and it is removed" in skyiac("watch", "--once").out
    log = skyiac("logs", "train", code=None).out
    assert (len(log) > 800_000, log.endswith("last words\n")) == (True, True)
    assert (project.resources, len(project.attempts)) == ({}, 1)


def test_a_spot_tpu_that_may_not_log_stays_and_is_saved_and_deleted_by_the_controller(skyiac, project):
    asked = []

    def deny_logging(service, path):
        asked.append(service)
        return service == "logging" and ApiError("Permission denied", 403, "forbidden")

    project.denial = deny_logging
    skyiac("up", skyiac.write("train.yaml", {"resources": SPOT_TPU, "run": "echo kept"}), "-y", "-d", "--down")
    eventually(lambda: "logging" in asked, timeout=180)

    with unwritable_records(skyiac):
        assert "is kept, and bills $" in skyiac("down", "train", "-y", code=1).err

    assert "its job SUCCEEDED, and it is removed" in skyiac("watch", "--once").out
    assert (skyiac("logs", "train").out, project.resources) == ("kept\n", {})


def test_spot_tpus_that_lack_a_worker_delete_themselves_and_a_controller_resumes_the_job(skyiac, project):
    task = {"num_nodes": 2, "resources": SPOT_TPU, "run": "echo begun; sleep 1000"}
    skyiac("up", skyiac.write("train.yaml", task), "-y", "-d", "--down")
    printed(skyiac, "begun")

    project.preempt(project.path_of("train", "worker-1"))
    shorten_lease(skyiac, 0)
    eventually(lambda: [each["state"] for each in project.of_kind("nodes")] == ["PREEMPTED"], timeout=180)

    assert "it is up" in skyiac("watch", "--once").out
    assert [each["state"] for each in project.of_kind("nodes")] == ["READY"] * 2
    skyiac.await_status("train", 1, "RUNNING")


def printed(skyiac, text):
    eventually(lambda: skyiac("logs", "train", "--no-follow", code=None).out.count(text) == 2, timeout=180)


def shorten_lease(skyiac, rank):
    skyiac("ssh", "train", "--rank", rank, "--", SHORT_LEASE.format(agent="~/.skyiac-agent"))


def test_a_notice_stops_both_ranks_the_head_then_stops_itself_and_a_controller_resumes_it(skyiac, project):
    skyiac("up", skyiac.write("train.yaml", {"num_nodes": 2, "resources": SPOT, "run": SAVES}), "-y", "-d")
    printed(skyiac, "begun")

    project.machine(project.path_of("train", "worker-1")).give_notice()
    printed(skyiac, "saved")
    assert [(job["status"], job["attempts"]) for job in skyiac.jobs("train").values()] == [("RECOVERING", 1)]

    project.preempt(project.path_of("train", "worker-1"))
    shorten_lease(skyiac, 0)
    eventually(lambda: states(project) == ["TERMINATED"] * 2, timeout=180)
    for flags in ([], ["--refresh"]):
        found = skyiac.clusters(*flags)["train"]
        assert (found["status"], found["hourly_cost"] < 0.1) == ("STOPPED", True)
        assert "it stopped itself, since its jobs waited for worker 1" in found["details"]

    assert "it is up" in skyiac("watch", "--once").out
    assert skyiac("logs", "train").out.count("resumed") == 2


def test_a_worker_on_demand_powers_off_without_its_head_and_is_started_with_a_new_one(skyiac, project):
    task = {"num_nodes": 2, "resources": SMALL, "run": "echo begun; sleep 1000"}
    skyiac("up", skyiac.write("train.yaml", task), "-y", "-d")
    printed(skyiac, "begun")
    shorten_lease(skyiac, 1)
    with project.lock:
        project.delete(project.path_of("train"))

    eventually(lambda: states(project) == ["TERMINATED"], timeout=180)

    assert "it is up" in skyiac("watch", "--once").out
    assert states(project) == ["RUNNING"] * 2
