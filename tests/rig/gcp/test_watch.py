"""Preemptions, `watch`, pipelines, autodown and what they cost."""

import shutil
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from tests.rig.gcp.compute import stock_out
from tests.support.states import edit_stack
from tests.support.waiting import eventually

SPOT = {"infra": "gcp/us-central1", "accelerators": "L4", "use_spot": True}
# Each attempt adds ten more numbers, and waits to be preempted unless it has come to the last.
SUM = """
read -r step total </data/checkpoint || step=0 total=0
for _ in {1..10}; do ((total += ++step)); done
echo "$step $total" >/data/checkpoint && sync
echo "sum to $step is $total for $SKYPILOT_TASK_ID"
[ "$step" = 30 ] || sleep infinity
"""


def printed(skyiac, text):
    """What follows `text` on its line of the job's log."""

    def look():
        return skyiac("logs", "train", "--no-follow", code=None).out.partition(text)[2].partition("\n")[0]

    return eventually(look, timeout=180)


@pytest.mark.full
def test_a_checkpointing_job_outlasts_two_preemptions_and_goes_ahead_of_a_less_urgent_one(skyiac, project):
    disks = [{"name": "data", "path": "/data", "disk_size": 10}]
    skyiac.write("team/train.yaml", {"resources": SPOT | {"volumes": disks}, "job": {"priority": 100}, "run": SUM})
    skyiac.write("team/sweep.yaml", {"resources": SPOT, "job": {"priority": 900}, "run": "sleep infinity"})
    assert "a controller is needed to recover sweep from a preemption, and for 1 more" in skyiac("up", "team", "-y").err
    shutil.rmtree(skyiac.cwd / "team")
    task_id = printed(skyiac, "sum to 10 is 55 for ")

    for cluster in ("sweep", "train"):
        project.preempt(project.path_of(cluster))
    project.refusal, before = stock_out, len(project.attempts)
    said = skyiac("watch", "--once", code=1).out
    assert "no such machine free" in said
    assert "sweep-head was preempted; it is behind train (priority 100)" in said
    assert len(project.attempts) == before + 1  # The disk holds the one in its zone, and the other does not ask.

    project.refusal = lambda zone: None
    edit_stack(skyiac, "train", lambda record, _: record.update(tried_at=record["tried_at"] - 15))  # Its backoff.
    said = skyiac("watch", "--once").out
    assert said.index("train: it is up") < said.index("sweep: sweep-head was preempted; launching")
    assert printed(skyiac, "sum to 20 is 210 for ") == task_id
    assert skyiac.jobs("train")[1]["attempts"] == 2

    with project.lock:
        project.delete(project.path_of("train"))
        project.act(project.path_of("sweep"), "stop", {}, {})  # As in the console.
    said = skyiac("watch", "--once").out
    assert "the rest of the queue is gone" in said  # No round has found its agent running.
    assert f"sum to 30 is 465 for {task_id}\n" in skyiac("logs", "train").out
    assert "sweep-head was stopped outside skyiac, so the cluster is left alone" in said
    assert project.get(project.path_of("sweep"))["status"] == "TERMINATED"

    report = skyiac.json("cost")
    for each in (*report["clusters"], *report["volumes"]):
        hours = (datetime.now(timezone.utc) - datetime.fromisoformat(each["made_at"])) / timedelta(hours=1)
        assert 0 < each["spent"] <= each["hourly_cost"] * hours + 1e-6
    assert [each["hourly_cost"] for each in report["volumes"]] == [pytest.approx(10 * 0.17 / 730, rel=0.05)]


@pytest.mark.full
def test_up_follows_a_pipeline_through_its_stages_and_a_preemption(skyiac, project):
    run = 'echo "try $SKYIAC_ATTEMPT"; [ "$SKYIAC_ATTEMPT" = 2 ] || sleep infinity'
    stages = [
        {"name": "prepare", "resources": {"infra": "gcp/us-central1", "instance_type": "e2-standard-2"}, "run": "id"},
        {"name": "fit", "resources": SPOT | {"instance_type": "g2-standard-4"}, "run": run},
    ]
    up = skyiac.start("up", skyiac.write("task.yaml", yaml.safe_dump_all([{"name": "train"}, *stages])), "-y")
    assert "try 1\n" in iter(up.stdout.readline, ""), up.stderr.read()
    (node,) = project.of_kind("instances")
    assert node["machineType"].endswith("/g2-standard-4")

    project.preempt(project.path_of("train"))
    out, err = up.communicate()

    assert (up.returncode, out.count("try 2\n"), project.resources) == (0, 1, {}), err
    assert "train-head was preempted" in err
    assert err.endswith("Cluster train is removed, and bills nothing. `skyiac down train` forgets it.\n")
    (ended,) = skyiac.json("cost")["clusters"]
    assert (ended["status"], ended["hourly_cost"], ended["spent"] > 0) == ("GONE", 0, True)


@pytest.mark.full
def test_a_worker_is_restarted_the_cluster_moves_and_in_the_end_it_removes_itself(skyiac, project):
    run = 'echo "attempt $SKYIAC_ATTEMPT in $SKYPILOT_CLUSTER_INFO"; until [ -e gate ]; do sleep 0.1; done'
    skyiac.write("task.yaml", {"name": "train", "num_nodes": 2, "resources": SPOT, "run": run})
    skyiac("up", "task.yaml", "-y", "-d", "--down")
    printed(skyiac, "attempt 1 in ")
    first_zone = project.attempts[0]

    project.preempt(project.path_of("train", "worker-1"))
    skyiac.await_status("train", 1, "RECOVERING")
    assert "train-worker-1 was preempted" in skyiac("watch", "--once").out
    assert first_zone in printed(skyiac, "attempt 2 in ")

    project.preempt(project.path_of("train"))
    project.guest(project.path_of("train", "worker-1")).shut_down()  # As it does after a while without its head.
    project.refusal = lambda zone: stock_out(zone) if zone == first_zone else None
    assert "train-worker-1 was powered off" in skyiac("watch", "--once").out
    assert first_zone not in printed(skyiac, "attempt 2 in ")  # The backup is from before the second.

    skyiac("ssh", "train", "--rank", "1", "--", "touch gate")
    skyiac("ssh", "train", "--", "kill -9 $(cat ~/.skyiac-agent/agent.lock); touch gate")
    eventually(lambda: [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"] * 2, timeout=180)
    attempts = len(project.attempts)
    assert "its job SUCCEEDED, and it is removed" in skyiac("watch", "--once").out
    gone = skyiac.clusters()["train"]
    assert (gone["status"], gone["hourly_cost"], project.resources) == ("GONE", 0, {})
    assert len(project.attempts) == attempts + 1  # The head alone was started, for its jobs to be saved.
    assert "(rank 1) attempt 2 in " in skyiac("logs", "train", 1).out
    assert [job["status"] for job in skyiac.json("jobs")] == ["SUCCEEDED"]


@pytest.mark.full
def test_an_autostop_is_recorded_though_a_worker_is_lost(skyiac, project):
    resources = {"infra": "gcp/us-central1", "instance_type": "e2-standard-2", "autostop": 0}
    skyiac("up", skyiac.write("train.yaml", {"num_nodes": 2, "resources": resources, "run": "true"}), "-y")
    eventually(lambda: [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"] * 2, timeout=180)
    with project.lock:
        project.delete(project.path_of("train", "worker-1"))

    assert "it is stopped" in skyiac("watch", "--once").out

    assert [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"]
    assert skyiac.clusters()["train"]["status"] == "STOPPED"


@pytest.mark.full
def test_an_autodown_keeps_its_disk_until_the_head_can_be_started_to_save_its_jobs(skyiac, project):
    resources = {"infra": "gcp/us-central1", "instance_type": "e2-standard-2"}
    skyiac("up", skyiac.write("train.yaml", {"resources": resources, "run": "echo kept"}), "-y", "-d", "--down")
    eventually(lambda: [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"], timeout=180)

    project.refusal = stock_out
    assert "no such machine free" in skyiac.clusters("--refresh")["train"]["details"]
    assert [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"]
    assert "its head is started first" in skyiac("down", "train", code=1).err

    project.refusal = lambda zone: None
    assert skyiac.clusters("--refresh")["train"]["status"] == "GONE"
    assert (skyiac("logs", "train").out, project.resources) == ("kept\n", {})


@pytest.mark.full
def test_a_stopped_cluster_is_read_and_deleted_without_being_started(skyiac, project):
    resources = {"infra": "gcp/us-central1", "instance_type": "e2-standard-2"}
    skyiac("up", skyiac.write("train.yaml", {"resources": resources, "run": "echo begun; sleep infinity"}), "-y", "-d")
    printed(skyiac, "beg")
    skyiac("stop", "train", "-y")
    attempts = len(project.attempts)

    assert skyiac("logs", "train", code=101).out == "begun\n"
    assert [(job["status"], job["details"]) for job in skyiac.json("jobs")] == [
        ("RECOVERING", "its cluster is stopped")
    ]
    skyiac("down", "train", "-y")

    assert (skyiac("logs", "train", code=103).out, len(project.attempts)) == ("begun\n", attempts)


@pytest.mark.full
def test_a_head_that_is_off_is_started_for_its_jobs_before_an_edit_or_down_deletes_it(skyiac, project):
    def switch_off():
        with project.lock:
            project.act(project.path_of("train"), "stop", {}, {})  # As in the console.

    task = {"resources": {"infra": "gcp/us-central1", "instance_type": "e2-standard-2"}, "run": "echo first"}
    skyiac("up", skyiac.write("train.yaml", task), "-y")
    switch_off()
    skyiac.write(
        "train.yaml", {"resources": task["resources"] | {"instance_type": "e2-standard-4"}, "run": "echo second"}
    )
    skyiac("up", "train.yaml", "-y", "--allow-loss", "train")
    switch_off()
    skyiac("down", "train", "-y")

    logs = [skyiac("logs", f"train@{job['cluster_id']}", job["id"]).out for job in skyiac.json("jobs")]
    assert (logs, project.resources) == (["first\n", "second\n"], {})
