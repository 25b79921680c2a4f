import json
import os
import shutil
import signal
import subprocess
from itertools import pairwise

import pytest

from skyiac import JobSpec, connect
from skyiac.cli.clusters import duration
from skyiac.cli.main import run
from tests.support.states import edit_stack, priced
from tests.support.users import become, lasting_user

NO_ENGINE = {"SKYIAC_PULUMI": "/no/such/engine"}


@pytest.fixture(scope="module")
def _user(tmp_path_factory):
    with lasting_user(tmp_path_factory.mktemp("status")) as user:
        user.write(".skyiac.yaml", {"local": {"accelerators": {"H100": 2}}, "workspaces": {"vision": {}}})
        user.write("tasks/train.yaml", {"resources": {"infra": "local", "accelerators": "H100:2"}, "run": "exit 3"})
        user.write("tasks/eval.yaml", {"resources": {"infra": "local"}, "config": {"active_workspace": "vision"}})
        user.write("tasks/data.yaml", {"name": "data", "type": "local-dir", "infra": "local", "size": "1Gi"})
        user("up", "tasks", "-y")
        user("wait", "train", code=100)
        yield user


@pytest.fixture
def user(_user, monkeypatch):
    yield become(_user, monkeypatch)
    for copy in _user.home.glob("state/.pulumi/stacks/*/copy-*.json"):
        copy.unlink()


def rows_of(text):
    header, *lines = text.partition("\n\n")[0].splitlines()
    starts = [header.index(name) for name in header.split()]
    cells = [[line[start:end].strip() for start, end in pairwise([*starts, None])] for line in lines]
    return {row[0]: dict(zip(header.split(), row, strict=True)) for row in cells}


@pytest.mark.full
def test_the_table_tells_age_place_size_cost_autostop_and_jobs(user):
    placement = {"cloud": "gcp", "region": "us-east1", "instance_type": "a3", "accelerators": {"H100": 8}}
    placement |= {"zone": None, "num_nodes": 2, "use_spot": True}
    autostop = {"idle_minutes": 30, "down": True, "wait_for": "jobs_and_ssh"}
    edit_stack(user, "train", priced(12.5, 26.5, placement=placement, autostop=autostop), save_as="copy-big")
    with connect("train", directory=user.cwd) as client:
        client.submit_many([JobSpec("sleep 600", accelerator_count=2)] * 3)
        shown = user("status", env=NO_ENGINE).out
        client.wait(client.cancel_all())

    assert rows_of(shown)["copy-big"] == {
        "NAME": "copy-big",
        "WORKSPACE": "default",
        "AGE": "1d 2h",
        "INFRA": "gcp/us-east1",
        "RESOURCES": "2 nodes (a3 H100:8 spot)",
        "STATUS": "UP",
        "COST": "$12.50/h",
        "AUTOSTOP": "30m (down)",
        "JOBS": "1 running, 2 waiting, 1 failed",
    }
    assert "3 clusters (3 UP): $12.50/h" in shown


def test_workspaces_and_globs_select(user):
    assert rows_of(user("status").out)["eval"]["WORKSPACE"] == "vision"
    assert list(user.clusters("--workspace", "vision")) == ["eval"]
    assert "there are some in default, vision" in user("status", "--workspace", "audio").err

    found = user("status", "tr*", "nothing-*")
    assert list(rows_of(found.out)) == ["train"]
    assert "no cluster matches `nothing-*`" in found.err


def test_an_unknown_price_is_not_shown_as_free(user):
    edit_stack(user, "eval", priced(None, 1), save_as="copy-unpriced")
    assert user.clusters()["copy-unpriced"]["hourly_cost"] is None
    assert "$0.00/h, and 1 of unknown cost" in user("status").out


def test_200_clusters_start_no_process(user, monkeypatch, capsys):
    for number in range(198):
        edit_stack(user, "eval", priced(1, 1), save_as=f"copy-{number}")
    for way in sorted(user.home.glob("backends/*/connections/cluster-copy-*.json"))[:100]:
        way.unlink()  # As on a teammate's machine.
    monkeypatch.chdir(user.cwd)
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *arguments, **_: pytest.fail(f"it ran {arguments[1]}"))

    assert run(["status", "--format", "json"]) == 0

    clusters = json.loads(capsys.readouterr().out)
    assert [each["status"] for each in clusters] == ["UP"] * 200
    assert [each["details"] for each in clusters if each["jobs"] is None] == [
        "as last recorded; --refresh asks its agent"
    ] * 100


@pytest.mark.full
def test_a_silent_cluster_does_not_hold_up_the_rest(user):
    agent = user.clusters()["eval"]["agent_pid"]
    os.kill(agent, signal.SIGSTOP)
    try:
        clusters = user.clusters()
    finally:
        os.kill(agent, signal.SIGCONT)
    assert (clusters["eval"]["status"], clusters["eval"]["jobs"]) == ("UNKNOWN", None)
    assert "no answer" in clusters["eval"]["details"]
    assert (clusters["train"]["status"], clusters["train"]["jobs"]["FAILED"]) == ("UP", 1)


def test_orphans_are_what_carries_the_label_of_no_stack(user, tmp_path):
    assert user("status", "--orphans").out == "No orphans on local.\n"
    lost = [user.home / "state/.pulumi/stacks" / name for name in ("skyiac/eval.json", "skyiac-volumes/data.json")]
    for state in lost:
        shutil.move(state, tmp_path)
    try:
        orphans = user.json("status", "--orphans")["orphans"]
        shown = user("status", "--orphans").out
    finally:
        for state in lost:
            shutil.move(tmp_path / state.name, state)

    (node,) = user.home.glob("nodes/eval-*")
    assert [(each["type"], each["name"]) for each in orphans] == [("local-dir", "data"), ("node", node.name)]
    assert f"rm -r {user.home}/volumes/data" in shown


def test_another_backends_clusters_are_no_orphans(user, tmp_path):
    elsewhere = user.but(cwd=tmp_path)
    elsewhere.write(".skyiac.yaml", {"state": {"backend": f"file://{tmp_path}/state"}})
    assert elsewhere.json("status", "--orphans")["orphans"] == []


def test_a_target_that_cannot_be_searched_is_a_failure(user, tmp_path):
    (tmp_path / "kubeconfig").write_text("[not a kubeconfig")
    result = user.json("status", "--orphans", env={"KUBECONFIG": str(tmp_path / "kubeconfig")}, code=1)
    assert (result["searched"], [each["cloud"] for each in result["failures"]]) == (["local"], ["kubernetes"])


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("status ", ["eval", "train"]),
        ("down tr", ["train"]),
        ("queue ", ["eval", "train"]),
        ("exec e", ["eval"]),
        ("up task.yaml -c t", ["train"]),
        ("volumes delete ", ["data"]),
        ("cost ", ["data", "eval", "train"]),
    ],
)
def test_the_shell_completes_names(user, line, offered):
    words = {"COMP_WORDS": f"skyiac {line}", "COMP_CWORD": str(len(line.split(" ")))}
    assert user(env={"_SKYIAC_COMPLETE": "complete_bash", **words, **NO_ENGINE}).out.split() == offered


def test_completion_is_silent_about_a_broken_config(user, tmp_path):
    broken = user.but(cwd=tmp_path)
    broken.write(".skyiac.yaml", "state: [")
    asked = {"_SKYIAC_COMPLETE": "complete_bash", "COMP_WORDS": "skyiac down ", "COMP_CWORD": "2"}
    assert broken(env=asked).text.strip() == ""


@pytest.mark.parametrize(
    ("seconds", "text"), [(-5, "0s"), (59.9, "59s"), (60, "1m"), (3660, "1h 1m"), (86400 * 40 + 7200, "40d 2h")]
)
def test_duration(seconds, text):
    assert duration(seconds) == text
