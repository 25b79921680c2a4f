"""Local clusters claim the GPUs that are detected. A script stands in for `nvidia-smi`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Context
from skyiac.runtime.machine import claims
from skyiac.runtime.processes import Marks
from skyiac.targets.local.provider import node as local_node
from skyiac.targets.local.provider.node import LocalNode, NodeInputs
from tests.support.cli import local_task
from tests.support.waiting import eventually

NODES = LocalNode(Context(Path(), print, print))


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """Three. Claims are machine-wide, so their indices are those of no real GPU, and of no other test."""
    indices = [f"{os.getpid()}{index}" for index in range(3)]
    (program := tmp_path / "bin/nvidia-smi").parent.mkdir()
    program.write_text(f"#!/bin/sh\nprintf '%s, GPU-a, 23034, NVIDIA L4\\n' {' '.join(indices)}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield indices
    for key, claim in claims.all_claims().items():
        if set(claim["devices"]) & set(indices):
            claims.release(key)


@pytest.mark.full
def test_clusters_of_two_homes_share_no_gpu_until_one_is_stopped_or_deleted(skyiac, gpus, tmp_path):
    other = skyiac.but(home=tmp_path / "other")
    task = skyiac.write("t.yaml", local_task("t", run="echo $CUDA_VISIBLE_DEVICES", resources={"accelerators": "L4"}))

    assert skyiac("up", task, "-y", "--gpus", "L4:2").out.split() == [",".join(gpus[:2])]
    assert "has 1 free, beside cluster t of" in other("compile", task, "--gpus", "L4:2", code=1).err
    assert "for each of its 2 nodes" in other("compile", task, "--num-nodes", "2", code=1).err
    assert other("up", task, "-y").out.split() == gpus[2:]
    assert "has 2 free" in skyiac("compile", task, "--gpus", "L4:3", code=1).err

    other("down", "t", "-y")
    skyiac("autostop", "t", "-i", "0", "-y")
    eventually(lambda: other("compile", task, "--gpus", "L4:3", code=None).code == 0, timeout=240)


@pytest.fixture
def create(gpus, tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "DIRECTORY", str(tmp_path))
    monkeypatch.setattr(local_node, "make_virtual_environment", lambda directory: None)  # It takes a second.

    def create(cluster, count, rank=0, **more):
        inputs = NodeInputs(cluster=cluster, label="l", rank=rank, claim={"L4": count} if count else None, **more)
        return inputs, NODES.create(inputs)

    return create


def held(made):
    return [device.id for device in made.settings.devices]


def test_each_node_claims_its_own_and_one_that_asks_for_none_gets_none(create, gpus):
    assert [held(create("a", 1, rank)[1]) for rank in (0, 1)] == [gpus[:1], gpus[1:2]]
    assert held(create("none", 0)[1]) == []
    assert held(create("declared", 0, accelerators={"H100": 2})[1]) == ["0", "1"]

    with pytest.raises(SkyiacError, match="held by cluster a of"):
        create("b", 2)
    assert not list(Path(os.environ["SKYIAC_HOME"]).glob("nodes/b-*"))


def test_a_claim_follows_the_task_is_repaired_and_ends_with_its_directory(create, gpus):
    inputs, made = create("a", 3)
    claims.release(made.directory.name)
    assert NODES.read(inputs, made).fault == "its claim on its GPUs is gone"
    assert held(NODES.update(inputs, made, inputs)) == gpus
    assert held(NODES.update(inputs, made, inputs.model_copy(update={"claim": None}))) == []

    shutil.rmtree(create("b", 3)[1].directory)
    assert held(create("c", 3)[1]) == gpus
    assert [path.name for path in Path(claims.DIRECTORY).glob("skyiac-claim-*")] == ["skyiac-claim-c-l-0.json"]


def test_a_gpu_is_passed_over_while_a_job_of_a_node_without_a_claim_runs_on_it(create, gpus):
    inputs, old = create("old", 0)
    old = old.model_copy(update={"settings": old.settings.model_copy(update={"devices": None})})  # As first released.
    marks, env = Marks(f"{old.directory}/agent"), {"CUDA_VISIBLE_DEVICES": gpus[0]}
    command, pipes = ["/bin/sh", "-c", "echo; read line"], dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)

    with subprocess.Popen(command, env=env, preexec_fn=lambda: marks.apply(1), **pipes) as job:
        job.stdout.readline()  # Until its exec has ended, /proc shows no environment.
        assert held(create("new", 1)[1]) == [gpus[1]]
        assert held(NODES.update(inputs, old, inputs.model_copy(update={"claim": {"L4": 1}}))) == [gpus[0], gpus[2]]
