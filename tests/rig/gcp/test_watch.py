"""Preemptions, `watch` and autodown."""

from tests.rig.gcp.compute import stock_out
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


def test_a_job_that_checkpoints_to_a_disk_outlasts_a_preemption_and_the_loss_of_its_head(skyiac, project):
    disks = [{"name": "data", "path": "/data", "disk_size": 10}]
    skyiac.write("task.yaml", {"name": "train", "resources": SPOT | {"volumes": disks}, "run": SUM})
    assert "without `skyiac watch`" in skyiac("up", "task.yaml", "-y", "-d").err
    (skyiac.cwd / "task.yaml").unlink()
    task_id = printed(skyiac, "sum to 10 is 55 for ")

    project.preempt(project.path_of("train"))
    project.refusal = stock_out
    assert "no such machine free" in skyiac("watch", "--once", code=1).out
    assert len(set(project.attempts)) == 1  # Its disk holds it in its zone.
    project.refusal = lambda zone: None
    eventually(lambda: "it is up" in skyiac("watch", "--once").out, timeout=180)
    assert printed(skyiac, "sum to 20 is 210 for ") == task_id
    assert skyiac.jobs("train")[1]["attempts"] == 2

    with project.lock:
        project.delete(project.path_of("train"))
    assert "the rest of the queue is gone" in skyiac("watch", "--once").out
    assert f"sum to 30 is 465 for {task_id}\n" in skyiac("logs", "train").out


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
    project.refusal = lambda zone: stock_out(zone) if zone == first_zone else None
    skyiac("watch", "--once")
    assert first_zone not in printed(skyiac, "attempt 1 in ")

    skyiac("ssh", "train", "--rank", "1", "--", "touch gate")
    skyiac("ssh", "train", "--", "kill -9 $(cat ~/.skyiac-agent/agent.lock); touch gate")
    eventually(lambda: [each["status"] for each in project.of_kind("instances")] == ["TERMINATED"] * 2, timeout=180)
    attempts = len(project.attempts)
    assert "its job SUCCEEDED, and it is removed" in skyiac("watch", "--once").out
    gone = skyiac.clusters()["train"]
    assert (gone["status"], gone["hourly_cost"], project.resources, len(project.attempts)) == ("GONE", 0, {}, attempts)
