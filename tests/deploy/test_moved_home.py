"""Local nodes and volumes whose SKYIAC_HOME has moved, is another's, or is on another machine."""

import shutil
import subprocess
import sys

import pytest

from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home
from skyiac.provider.resource import Context
from skyiac.targets.local.provider.directory import Directory, DirectoryInputs
from skyiac.targets.local.provider.machine import find_node, identify, this_machine
from tests.support.cli import local_task, local_volume
from tests.support.processes import processes_under
from tests.support.waiting import eventually


@pytest.mark.full
def test_after_a_move_each_command_says_so_and_a_delete_deletes(skyiac, tmp_path):
    skyiac.write("infra/data.yaml", local_volume("data"))
    skyiac.write("infra/train.yaml", local_task("train", run="sleep 600", volumes={"~/data": "data"}))
    skyiac("up", "infra", "-y")
    # The agent writes this in the background, and would make the old home again.
    eventually(lambda: any('"busy"' in mark.read_text() for mark in skyiac.home.glob("marks/*")))
    moved = skyiac.but(home=skyiac.home.rename(tmp_path / "moved"))

    for command in (["preview", "infra"], ["queue", "train"], ["exec", "train", "--", "true"], ["drift", "train"]):
        assert f"SKYIAC_HOME has moved from {skyiac.home} to {moved.home}" in moved(*command, code=1).err
    status = moved.clusters("--refresh")["train"]
    assert (status["status"], "has moved" in status["details"]) == ("UNKNOWN", True)
    assert moved.volumes()["data"]["handle"] == {"path": f"{moved.home}/volumes/data/data"}
    assert moved.json("drift", "data")["changes"] == []

    skyiac.home.symlink_to(moved.home)
    assert list(moved.jobs("train")) == [1]
    skyiac.home.unlink()

    moved("down", "train", "-y")
    assert (moved.node_directories(), processes_under(skyiac.home / "nodes")) == ([], [])
    moved("volumes", "delete", "data", "-y")
    assert (list(moved.home.glob("volumes/*")), skyiac.home.exists()) == ([], False)


@pytest.fixture
def node():
    """As stored, and its directory is gone."""
    return {"directory": f"{skyiac_home()}/nodes/a-0", "machine": this_machine(), "home_id": identify(skyiac_home())}


def test_a_moved_node_is_found_though_its_job_has_made_the_old_path_again(node, tmp_path, monkeypatch):
    old = skyiac_home()
    (old / "nodes/a-0").mkdir(parents=True)
    monkeypatch.setenv("SKYIAC_HOME", str(old.rename(tmp_path / "moved")))
    (old / "nodes/a-0").mkdir(parents=True)

    assert find_node(node) == tmp_path / "moved/nodes/a-0"


def test_only_the_home_that_made_a_node_can_call_it_gone(node, tmp_path, monkeypatch):
    made_in = skyiac_home()
    assert not find_node(node | {"machine": "its name on another network"}).exists()
    with pytest.raises(SkyiacError, match="it is on other, which is not this machine"):
        find_node(node | {"machine": "other", "home_id": "same path, another machine"})
    with pytest.raises(SkyiacError, match="made in another SKYIAC_HOME"):
        find_node(node | {"home_id": "same path and name, another machine"})

    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / "second"))
    for stored in (node, node | {"home_id": None}):
        assert find_node(stored) == made_in / "nodes/a-0"
    made_in.rename(tmp_path / "third")
    for stored in (node, node | {"home_id": None}):
        with pytest.raises(SkyiacError, match="made in another SKYIAC_HOME"):
            find_node(stored)


def test_a_node_in_a_shared_home_is_not_here_while_another_machine_runs_its_agent(node):
    (agent := skyiac_home() / "nodes/a-0/agent").mkdir(parents=True)
    lock = "import os, sys; from skyiac.runtime.directory import AgentDirectory as D; D(os.getcwd()).claim('agent')"
    argv = [sys.executable, "-c", f"{lock}; print(flush=True); sys.stdin.read()"]
    elsewhere = node | {"machine": "other"}

    with subprocess.Popen(argv, cwd=agent, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        stranger.stdout.readline()
        with pytest.raises(SkyiacError, match="it is on other"):
            find_node(elsewhere)
    with subprocess.Popen([*argv, agent], cwd=agent, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as own:
        own.stdout.readline()
        assert find_node(elsewhere) == agent.parent


def test_a_volume_is_deleted_with_its_copy_and_never_taken_for_another_of_its_name(tmp_path, monkeypatch):
    resource, first = Directory(Context(tmp_path, print, print)), skyiac_home()
    ours, theirs = (DirectoryInputs(name="data", label=label) for label in ("ours", "theirs"))
    made = resource.create(ours)
    shutil.copytree(first, copy := tmp_path / "copy")

    first.rename(aside := tmp_path / "aside")
    other = resource.create(theirs)
    for action in (resource.read, resource.delete):
        with pytest.raises(SkyiacError, match="made in another SKYIAC_HOME"):
            action(ours, made)
    assert other.path.is_dir()

    shutil.rmtree(first)
    aside.rename(first)
    monkeypatch.setenv("SKYIAC_HOME", str(copy))
    resource.delete(ours, made)
    assert not [*first.glob("volumes/*"), *copy.glob("volumes/*")]
