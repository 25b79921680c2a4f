"""The Python in the pages, run as it stands. The Pulumi program is in `tests/rig/local/test_stacks.py`."""

import subprocess
import sys

import pytest

from tests.support.cli import local_task
from tests.support.pages import blocks


def run_python(user, code):
    ended = subprocess.run([sys.executable, "-c", code], cwd=user.cwd, env=user.environment, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()
    return ended.stdout.decode()


@pytest.mark.full
def test_a_cluster_is_driven_from_python(skyiac):
    skyiac.write(".skyiac.yaml", {"local": {"accelerators": {"H100": 8}}})
    skyiac.write("code/train.py", "print('trained')")
    skyiac.write("train.yaml", local_task("train", workdir="code", run="python train.py"))
    *driving, ending = blocks("docs/pulumi-and-python.md", "python")[-1].splitlines()
    (queueing,) = blocks("docs/queue.md", "python")
    queueing = queueing.replace('"lab"', '"train"').replace("accelerator_count=8", "accelerator_count=2")

    printed = run_python(skyiac, "\n".join([*driving, queueing, ending]))

    assert "create train-head" in printed
    assert "trained\n" in printed
    assert printed.endswith("SUCCEEDED 0\n")
    assert skyiac.node_directories() == []


def test_the_policy_class_refuses_and_edits(skyiac):
    skyiac.write("rules.py", *blocks("docs/policy.md", "python"))
    skyiac.write("config.yaml", {"admin_policy": "rules.Rules"})
    user = skyiac.but(env={"PYTHONPATH": ".", "SKYIAC_USER_CONFIG": "config.yaml", "LOGNAME": "someone"})
    user.write("task.yaml", local_task("task", run="true"))

    assert "H100s are for CI" in user("compile", "task.yaml", "--gpus", "H100", code=1).err
    assert user.json("compile", "task.yaml")["jobs"][0]["envs"] == {"OWNER": "someone"}
