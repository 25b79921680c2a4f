"""`autostop`, `stop` and `start` by a teammate, on a spot VM with an instance disk."""

import pytest

from skyiac.deploy.clusters.connection import open_store
from skyiac.state.backend import Kind, StackId
from tests.rig.gcp.compute import stock_out


@pytest.mark.full
def test_they_keep_the_owner_and_the_autostop_and_leave_rerun_working(skyiac, project):
    first, second = (skyiac.but(env=skyiac.env | {"LOGNAME": name}) for name in ("first", "second"))
    scratch = [{"path": "/scratch", "storage_type": "instance"}]
    resources = {"infra": "gcp/us-central1", "instance_type": "n1-standard-2", "use_spot": True, "volumes": scratch}
    first("up", first.write("task.yaml", {"name": "train", "resources": resources, "run": "true"}), "-y", "--rerun")

    assert "which autostop wipes" in second("autostop", "train", "-i", 60, code=1).err
    second("autostop", "train", "-i", 60, "--allow-loss", "train")
    fallbacks = open_store(skyiac.cwd).read(StackId(Kind.CLUSTER, "train")).record.fallbacks
    assert {each["autostop"]["idle_minutes"] for each in fallbacks} == {60}

    second("stop", "train", "-y", "--allow-loss", "train")
    project.refusal = stock_out
    second("start", "train", "-y", code=1)
    assert first.clusters()["train"]["made_by"].startswith("first@")

    project.refusal = lambda zone: None
    assert first.json("up", "task.yaml", "-y", "--rerun")["jobs"] == {"train": [2]}
    assert first.clusters()["train"]["autostop"]["idle_minutes"] == 60
    assert [(each["user"], each["command"], each["result"]) for each in first.json("history")][1:4] == [
        ("second", "autostop", "succeeded"),
        ("second", "stop", "succeeded"),
        ("second", "start", "failed"),
    ]
