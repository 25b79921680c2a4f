import pytest

from tests.rig.kubernetes.cluster import config_for_small_node
from tests.support.agents import SHORT_LEASE
from tests.support.records import unwritable_records
from tests.support.waiting import eventually


@pytest.mark.full
def test_pods_stop_and_remove_themselves_with_no_client_and_no_other_right(user, kube):
    def has_no_pods():
        return not kube.objects("pods")

    task = {"name": "idle", "run": "until [ -e gate ]; do sleep 0.1; done; echo ran >>runs"}
    user("up", user.write("idle.yaml", task), "-y", "-d", "-i", "0")
    (role,) = kube.objects("roles")
    assert [(*rule["verbs"], *rule["resources"], *rule["resourceNames"]) for rule in role["rules"]] == [
        ("patch", "statefulsets/scale", "idle"),
        ("patch", "configmaps", "idle-idle"),
    ]
    kube.kubectl("exec", "idle-0", "--", "touch", "/root/sky_workdir/gate")
    eventually(has_no_pods, timeout=120)
    assert user.clusters()["idle"]["status"] == "STOPPED"
    assert user.clusters("--refresh")["idle"]["status"] == "STOPPED"

    user("up", "idle.yaml", "-y", "-d", "-i", "60")
    user("exec", "idle", "-d", "--", "until [ -e second ]; do sleep 0.1; done; echo last words")
    user("autostop", "idle", "-i", "0", "--down", "-y")
    restart = "cat runs; kill -9 $(cat /skyiac/state/agent/agent.lock); touch second"
    assert user("ssh", "idle", "--", restart).out == "ran\n"
    eventually(has_no_pods, timeout=120)

    assert user.clusters("--refresh")["idle"]["status"] == "GONE"
    assert "idle" not in kube.kubectl("get", "statefulsets,services,pvc,secrets,roles,configmaps", "-o", "name")
    assert [job["status"] for job in user.json("jobs", "idle")] == ["SUCCEEDED"] * 2
    assert user("logs", "idle", 2).out == "last words\n"


@pytest.mark.full
def test_pods_with_no_disk_keep_their_logs_through_an_autodown_that_nobody_follows(user, kube):
    user.write(".skyiac.yaml", config_for_small_node(high_availability={"storage_class_name": ""}))
    user.write("once.yaml", {"run": "head -c 2000000 /dev/urandom | base64; echo last words"})
    for _ in range(2):  # The second `up` uses again what the first autodown left.
        user("up", "once.yaml", "-y", "-d", "--down")
        eventually(lambda: not kube.objects("pods"), timeout=180)

    assert user.clusters("--refresh")["once"]["status"] == "GONE"
    jobs = user.json("jobs")
    assert [job["status"] for job in jobs] == ["SUCCEEDED"] * 2
    assert all(user("logs", f"once@{job['cluster_id']}", job["id"]).out.endswith("last words\n") for job in jobs)


@pytest.mark.full
def test_a_down_that_cannot_save_ends_the_pods_and_keeps_their_disks(user, kube):
    user("up", user.write("lab.yaml", {"run": "echo kept"}), "-y")
    with unwritable_records(user):
        for _ in range(2):  # They run at first, and are then started for the try.
            assert "is switched off" in user("down", "lab", "-y", code=1).err
            eventually(lambda: not kube.objects("pods"), timeout=120)

    user("down", "lab", "-y")
    assert (user("logs", "lab").out, kube.objects("pvc")) == ("kept\n", [])


def stall(user, kube, run):
    user("up", user.write("pair.yaml", {"num_nodes": 2, "run": run}), "-y", "-d", "-i", "60", "--down")
    user.await_status("pair", 1, "RUNNING")
    agent = "/skyiac/state/agent"
    kube.kubectl("exec", "pair-1", "--", "sh", "-c", f"kill -STOP $(cat {agent}/agent.lock)")
    kube.kubectl("exec", "pair-0", "--", "sh", "-c", SHORT_LEASE.format(agent=agent))
    eventually(lambda: not kube.objects("pods"), timeout=180)


@pytest.mark.full
def test_pods_with_autostop_end_when_their_jobs_wait_for_a_worker_and_a_controller_resumes_them(user, kube):
    stall(user, kube, "((SKYIAC_ATTEMPT > 1)) && exec echo resumed; sleep 1000")

    assert "its jobs waited for worker 1" in user.clusters("--refresh")["pair"]["details"]
    assert "it is up" in user("watch", "--once").out
    assert user("logs", "pair").out.count("resumed") == 2


@pytest.mark.full
def test_pods_with_no_disk_end_then_too_and_their_job_is_run_again_and_its_log_kept(user, kube):
    user.write(".skyiac.yaml", config_for_small_node(high_availability={"storage_class_name": ""}))
    stall(user, kube, "echo begun; sleep 1000")

    assert "its jobs waited for worker 1" in user.clusters("--refresh")["pair"]["details"]
    assert "it is up" in user("watch", "--once").out
    user.await_status("pair", 1, "RUNNING")
    (earlier,) = [job for job in user.json("jobs") if job["status"] != "RUNNING"]
    assert "begun" in user("logs", f"pair@{earlier['cluster_id']}", 1, code=None).out
