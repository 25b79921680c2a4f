"""The examples in stacks/, and the components under the stock `pulumi` CLI."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skyiac as api
from tests.rig.local.tools import tool
from tests.support.cli import files_holding, local_task, local_volume
from tests.support.pages import blocks

STACKS = Path(__file__).parents[3] / "stacks"


@pytest.fixture
def example(skyiac):
    def copy(name):
        shutil.copytree(STACKS / name, skyiac.cwd, dirs_exist_ok=True)
        (skyiac.home / "state").mkdir(parents=True)
        return skyiac.but(env={"PULUMI_CONFIG_PASSPHRASE": "example"})

    return copy


@pytest.mark.full
def test_the_team_directory(example):
    user = example("team")
    user("up", "infra", "-y")

    assert "pi is about 3.1" in user("logs", "estimate").out
    assert "pi is about 3.1" in user("exec", "workbench", "--", "cat ~/results/pi.txt").out
    assert "priority" in user("preview", "infra/estimate.yaml", "--priority", "5", code=1).err
    assert "priority" in user("exec", "workbench", "--priority", "5", "--", "true", code=1).err
    assert list(user.jobs("workbench")) == [1]


@pytest.mark.parametrize("name", ["team/.github/workflows/skyiac.yml", "watch/skyiac-watch.yml"])
def test_the_workflow_passes_actionlint(name):
    workflow = STACKS / name
    checked = subprocess.run(
        [tool("actionlint"), "-shellcheck", tool("shellcheck"), workflow], capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout) == (0, "")
    assert "pull_request_target" not in workflow.read_text()


def test_the_pulumi_project(example):
    user, outputs = example("pulumi-project"), {}
    for stack in ("dev", "prod"):
        user.pulumi("stack", "init", stack)
        user.pulumi("config", "set", "--secret", "hf_token", "canary-token")
        user.pulumi("up", "--yes")
        outputs[stack] = user.pulumi("stack", "output", "--json", "--show-secrets").json
        with api.connect(outputs[stack]["connection"]) as queue:
            assert [job.status for job in queue.wait(outputs[stack]["job_ids"])] == [api.JobStatus.SUCCEEDED]
    user.pulumi("preview", "--expect-no-changes")
    assert not files_holding("canary-token", user.home)
    assert sorted(json.loads((user.cwd / "skyiac.lock").read_text())["stacks"]) == ["dev", "prod"]

    assert {name: each["status"] for name, each in user.clusters().items()} == {
        "dev-trainer": "UP",
        "prod-trainer": "UP",
    }
    assert "prod: rank 1 writes" in user("logs", "prod-trainer").out
    assert user.json("status", "--orphans")["orphans"] == []

    for stack in outputs:
        user.pulumi("destroy", "--yes", "--skip-preview", "--stack", stack)

    assert user.node_directories() == []
    kept = Path(outputs["prod"]["checkpoints"])
    assert (kept / "rank-1").read_text() == f"prod: rank 1 writes to {kept}\n"


@pytest.mark.full
def test_components_take_files_and_honour_their_parent(example):
    user = example("pulumi-project")
    user.write("code/word", "hello")
    user.write("volume.yaml", local_volume("notes"))
    user.write("task.yaml", local_task("t", workdir="code", volumes={"~/notes": "notes"}, run="cp word ~/notes"))
    program = """
        import pulumi
        from skyiac.components import Cluster, Volume

        inside = pulumi.ResourceOptions(parent=pulumi.ComponentResource("lab:index:Team", "team"))
        volume = Volume("notes", file="volume.yaml", opts=inside)
        pulumi.export("connection", Cluster("c", task="task.yaml", volumes=[volume], opts=inside).connection)
    """
    user.write("__main__.py", program)
    user.pulumi("stack", "init", "dev")
    user.pulumi("up", "--yes", "--skip-preview")

    with api.connect(user.pulumi("stack", "output", "--json", "--show-secrets").json["connection"]) as queue:
        queue.wait()
    assert (user.home / "volumes/notes/data/word").read_text() == "hello"
    assert "lab:index:Team$skyiac:index:Cluster$skyiac:local:Node" in user.pulumi("stack", "export").out
    user.write("task.yaml", "resources: {infra: local, cpus: 100000}\n")
    failure = user.pulumi("preview", code=None)
    assert "task.yaml:1" in failure.text
    assert "Traceback" not in failure.text


@pytest.mark.full
def test_the_program_in_the_docs(example):
    user = example("pulumi-project")
    user.write("__main__.py", blocks("docs/pulumi-and-python.md", "python")[0])
    user.write("src/train.py", "print('trained')")
    user.pulumi("stack", "init", "dev")
    user.pulumi("config", "set", "--secret", "hf_token", "canary-token")

    user.pulumi("up", "--yes", "--skip-preview")

    assert user.pulumi("stack", "output", "--json").json == {"jobs": [1]}


@pytest.mark.full
def test_the_automation_script(example):
    user = example("automation")
    ended = subprocess.run(
        [sys.executable, "sweep.py"], cwd=user.cwd, env=user.stock_environment, capture_output=True, text=True
    )

    assert (ended.returncode, ended.stdout.splitlines()[-1:]) == (0, ["rate 0.3: loss 0.000000"]), ended.stderr
    assert user.node_directories() == []
