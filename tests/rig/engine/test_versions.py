"""A team whose members have different engines."""

import json
import subprocess

import pytest

from skyiac.engine.version import OLDEST
from tests.support.cli import local_task, local_volume


def test_the_oldest_engine_here_is_the_oldest_that_is_accepted(engines, skyiac):
    text = subprocess.check_output([engines["oldest"], "version"], env=skyiac.stock_environment, text=True)
    assert tuple(map(int, text.split(".")[:2])) == OLDEST


@pytest.mark.parametrize("order", [("oldest", "newest"), pytest.param(("newest", "oldest"), marks=pytest.mark.full)])
def test_one_engine_recovers_changes_and_deletes_what_another_made(skyiac, engines, order):
    first, second = (skyiac.but(env={"SKYIAC_PULUMI": str(engines[name])}) for name in order)
    task = local_task("train", run="echo ${#TOKEN}", secrets={"TOKEN": None})
    assert first("up", first.write("t.yaml", task), "-y", "--secret", "TOKEN=hush").out == "4\n"

    file = skyiac.home / "state/.pulumi/stacks/skyiac/train.json"
    stored = json.loads(file.read_text())
    latest = stored["checkpoint"]["latest"]
    latest["pending_operations"] = [{"type": "updating", "resource": latest["resources"][-1]}]
    file.write_text(json.dumps(stored))

    assert second("up", second.write("t.yaml", task | {"run": "echo again ${#TOKEN}"}), "-y").out == "again 4\n"
    assert "pending_operations" not in file.read_text()
    second("down", "train", "-y")
    assert (skyiac.node_directories(), skyiac.clusters()) == ([], {})


@pytest.mark.full
def test_a_version_4_checkpoint_is_read_and_an_engine_that_is_too_old_for_it_is_named(skyiac, engines, monkeypatch):
    monkeypatch.setenv("SKYIAC_PULUMI", str(engines["newest"]))
    skyiac("up", skyiac.write("t.yaml", local_volume("data")), "-y")
    stack = ("--stack", "organization/skyiac-volumes/data")
    resources = skyiac.pulumi("stack", "export", *stack).json["deployment"]["resources"]
    skyiac.pulumi("state", "taint", resources[-1]["urn"], *stack, "--yes")
    stored = json.loads((skyiac.home / "state/.pulumi/stacks/skyiac-volumes/data.json").read_text())
    assert (stored["version"], stored["features"]) == (4, ["taint"])

    assert skyiac.volumes()["data"]["status"] == "READY"
    refused = skyiac("preview", "t.yaml", env={"SKYIAC_PULUMI": str(engines["oldest"])}, code=1)
    assert "a newer Pulumi than this one wrote the state of data" in refused.err
    skyiac("volumes", "delete", "data", "-y")
