"""What each command leaves in the history, with the real engine."""

import json
import re
import shlex
import shutil
import signal
import subprocess

import pytest

import skyiac as api
from tests.support.cli import files_holding, local_task, local_volume
from tests.support.lifetime import await_autostop, lose, nodes_of
from tests.support.pages import ROOT
from tests.support.processes import kill_with_children
from tests.support.waiting import eventually


def history(user, *arguments, keys=("command", "stack", "result")):
    return [tuple(entry[key] for key in keys) for entry in user.json("history", *arguments)]


def commit_all(user):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"], ["rev-parse", "HEAD"]):
        output = subprocess.check_output(["git", "-C", user.cwd, *command], text=True)
    return output.strip()


def test_a_saved_plan_and_a_change_by_hand_outlive_their_stack(skyiac):
    skyiac.write(".skyiac.yaml", {"policy": {"require_saved_plan": True}})
    skyiac.write("data.yaml", local_volume("data"))
    commit = commit_all(skyiac)

    skyiac("preview", "data.yaml", "--save-plan", "plan.json")
    skyiac("up", "--plan", "plan.json", "-y", env={"GITHUB_ACTOR": "ann", "LOGNAME": "runner"})
    (skyiac.cwd / ".skyiac.yaml").unlink()
    assert "--reason" in skyiac("volumes", "delete", "data", "-y", code=1).err
    skyiac("volumes", "delete", "data", "-y", "--reason", "unused", env={"LOGNAME": "bob"})

    plan = json.loads((skyiac.cwd / "plan.json").read_bytes())["id"]
    made, deleted = api.history("data", directory=skyiac.cwd)
    assert (made.user, made.command, made.commit, made.dirty, made.plan) == ("ann", "up", commit, False, plan)
    assert made.login.startswith("runner@")
    assert (deleted.user, deleted.command, deleted.reason, deleted.plan) == ("bob", "volumes delete", "unused", None)
    assert [(each.result, {change["op"] for change in each.changes}) for each in (made, deleted)] == [
        ("succeeded", {"create"}),
        ("succeeded", {"delete"}),
    ]
    assert re.search(rf"ann +up +volume data +\+1 +{commit[:8]} +{plan[:8]} +succeeded", skyiac("history").out)


@pytest.mark.full
def test_the_example_runs(skyiac):
    example = ROOT / "examples/reviewed.yaml"
    skyiac.write("examples/reviewed.yaml", example.read_text())

    *_, last = (skyiac(*shlex.split(line)) for line in re.findall(r"#   skyiac (.*)", example.read_text()))

    assert re.findall("reason: (.*)", last.out) == ["the loss was still falling", "the run is over"]


@pytest.mark.full
def test_renames_prunes_and_volumes_are_recorded_and_an_idle_up_is_not(skyiac):
    skyiac.write("infra/a.yaml", local_volume("a"))
    skyiac.write("infra/b.yaml", local_volume("b"))
    for _ in range(2):
        skyiac("up", "infra", "-y")
    skyiac.write("infra/a.yaml", local_volume("c", renamed_from="a"))
    (skyiac.cwd / "infra/b.yaml").unlink()
    skyiac("up", "infra", "-y", "--prune", "--allow-loss", "b")
    skyiac("volumes", "apply", skyiac.write("d.yaml", local_volume("d")), "-y")
    skyiac("volumes", "forget", "d", "-y")
    skyiac("volumes", "import", "d.yaml", "-y", "--reason", "it is needed after all")

    assert history(skyiac, "c", keys=("stack", "renamed_from", "result")) == [
        ("a", None, "succeeded"),
        ("c", "a", "succeeded"),
    ]
    assert "--prune is given" in skyiac.json("history", "b")[1]["changes"][0]["reasons"][0]
    assert history(skyiac, "d", keys=["command"]) == [("volumes apply",), ("volumes forget",), ("volumes import",)]
    assert len(history(skyiac)) == 7


@pytest.mark.full
def test_no_secret_and_no_given_value_is_kept(skyiac):
    values = ["first-given", "second-given", "from-a-file", "the-token"]
    skyiac.write("second-given/file", "content")
    skyiac.write("first-given/file", "content")
    task = local_task("t", envs={"DATA": None, "N": "1"}, secrets={"TOKEN": None}, file_mounts={"~/$DATA": "./$DATA"})
    skyiac.write("t.yaml", task | {"run": "true"})
    skyiac.write("vars.env", "EXTRA=from-a-file")
    flags = ["-y", "-d", "--secret", "TOKEN=the-token", "--env-file", "vars.env"]

    skyiac("up", "t.yaml", *flags, "--env", "DATA=first-given", "--env", "N=71")
    skyiac("up", "t.yaml", *flags, "--env", "DATA=second-given", "--env", "N=72", "--reason", " ".join(values))
    api.down("t", reason="second-given is done", directory=skyiac.cwd)

    _, edit, down = skyiac.json("history")
    reasons = " ".join(edit["changes"][-1]["reasons"])
    assert "envs.N changed" in reasons
    assert not re.search("71|72", reasons)
    assert "--env DATA" in edit["flags"]
    assert down["reason"] == "*** is done"
    assert [files_holding(value, skyiac.home / "state/.skyiac/history") for value in values] == [[]] * 4


@pytest.mark.full
def test_each_stack_of_a_failed_directory_has_its_own_result(skyiac):
    skyiac.write("infra/data.yaml", local_volume("data"))
    skyiac.write("infra/t.yaml", local_task("t"))
    skyiac.home.mkdir()
    (skyiac.home / "nodes").write_text("in the way")

    failure = skyiac.json("up", "infra", "-y", code=1)["error"]

    assert history(skyiac) == [("up", "data", "succeeded"), ("up", "t", "failed")]
    assert skyiac.json("history", "t")[0]["error"]["code"] == failure["code"]


@pytest.mark.full
def test_an_interrupted_and_a_killed_up_are_recorded(skyiac):
    for name, end in (("a", lambda up: up.send_signal(signal.SIGTERM)), ("b", kill_with_children)):
        up = skyiac.start("up", skyiac.write(f"{name}.yaml", local_task(name, run="true")), "-y")
        assert any("creating" in line for line in up.stderr)
        end(up)
        up.communicate()

    assert history(skyiac) == [("up", "a", "interrupted"), ("up", "b", "killed")]
    skyiac("down", "a", "b", "-y")
    assert history(skyiac, "b") == [("up", "b", "killed"), ("down", "b", "succeeded")]


@pytest.mark.full
def test_down_ends_the_bill_though_the_history_cannot_be_written(skyiac):
    skyiac("up", skyiac.write("t.yaml", local_task("t")), "-y")
    shutil.rmtree(folder := skyiac.home / "state/.skyiac/history")
    folder.write_text("in the way")

    assert "only in this machine's history" in skyiac("down", "t", "-y").err

    assert skyiac.node_directories() == []
    folder.unlink()
    assert history(skyiac) == [("down", "t", "succeeded")]


@pytest.mark.full
def test_the_controller_needs_no_reason_and_is_recorded(skyiac):
    skyiac.write(".skyiac.yaml", {"policy": {"require_saved_plan": True}})
    skyiac.write("t.yaml", local_task("t", run="sleep 600", resources={"job_recovery": "failover"}))
    skyiac("up", "t.yaml", "-y", "-d", "--reason", "a trial", env={"LOGNAME": "ann"})
    lose(*nodes_of(skyiac, "t"))
    eventually(lambda: "it is up" in skyiac("watch", "--once").out)
    skyiac("cancel", "t", "--all", "--all-users")
    skyiac("exec", "t", "--", "true")
    assert "--reason" in skyiac("autostop", "t", "-i", "0", code=1).err
    skyiac("autostop", "t", "-i", "0", "--reason", "idle", env={"LOGNAME": "bob"})
    await_autostop(skyiac, "t")
    skyiac("watch", "--once")
    assert "--reason" in skyiac("start", "t", "-y", code=1).err
    skyiac("start", "t", "-y", "--reason", "a look", env={"LOGNAME": "bob"})

    entries = skyiac.json("history")
    assert [(each["user"], each["command"], each["result"]) for each in entries] == [
        ("ann", "up", "succeeded"),
        ("controller", "launch", "succeeded"),
        ("bob", "autostop", "succeeded"),
        ("controller", "stop", "succeeded"),
        ("bob", "start", "succeeded"),
    ]
    assert ("create", "t-head") in [(each["op"], each["name"]) for each in entries[1]["changes"]]
    assert "launching" in entries[1]["notes"][0]
    first = skyiac.pulumi("stack", "history", "--stack", "organization/skyiac/t", "--json").json[-1]
    assert re.fullmatch(r"skyiac up by ann \(ann@.*\): a trial", first["message"])


@pytest.mark.full
def test_up_with_down_records_the_deletion_with_its_reason(skyiac):
    skyiac.write("t.yaml", local_task("t", run="true", config={"policy": {"require_saved_plan": True}}))

    skyiac("up", "t.yaml", "-y", "--down", "--reason", "one run")

    assert history(skyiac, keys=("command", "reason", "result")) == [
        ("up", "one run", "succeeded"),
        ("down", "one run", "succeeded"),
    ]
