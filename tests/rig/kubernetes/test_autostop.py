from tests.support.waiting import eventually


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
