import shutil
from pathlib import Path

import pytest

from skyiac.deploy.apply.destroy import prepare_teardown
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind
from skyiac.state.context import OperationContext
from tests.support.cli import local_task, local_volume
from tests.support.processes import kill, processes_under


def _make(skyiac, name, **keys):
    skyiac("volumes", "apply", skyiac.write(f"{name}.yaml", local_volume(name, **keys)), "-y")
    return Path(skyiac.volumes()[name]["handle"]["path"])


@pytest.mark.full
def test_delete_removes_what_was_made_and_forgets_what_was_borrowed(skyiac):
    skyiac.write("mine/keep.txt", "mine")
    own, vanished = _make(skyiac, "own", size="2Gi"), _make(skyiac, "vanished")
    _make(skyiac, "lent", config={"host_path": str(skyiac.cwd / "mine")})
    shutil.rmtree(vanished)
    assert [skyiac.volumes()["own"][key] for key in ("type", "infra", "size_gib", "status")] == [
        "local-dir",
        "local",
        2,
        "READY",
    ]
    assert "-y" in skyiac("volumes", "delete", "*", code=1).err

    said = skyiac("volumes", "delete", "*", "-y").err

    assert "only forgotten" in said
    assert (skyiac.volumes(), own.exists(), (skyiac.cwd / "mine/keep.txt").read_text()) == ({}, False, "mine")


@pytest.mark.full
def test_what_is_forgotten_stays_and_comes_back_only_by_import(skyiac):
    (_make(skyiac, "data") / "file").write_text("kept")
    skyiac("volumes", "forget", "data", "-y")
    assert skyiac.volumes() == {}
    assert "volumes import" in skyiac("volumes", "apply", "data.yaml", "-y", code=1).err

    skyiac("volumes", "import", "data.yaml", "-y")

    path = Path(skyiac.volumes()["data"]["handle"]["path"])
    assert (path / "file").read_text() == "kept"
    skyiac("volumes", "delete", "data", "-y")
    assert not path.exists()


def test_a_replacement_is_refused_before_any_step(skyiac):
    path = _make(skyiac, "data")
    skyiac.write("data.yaml", "name: data\ntype: local-dir\ninfra: local\nconfig: {host_path: /srv}\n")

    (change,) = skyiac.json("preview", "data.yaml")["changes"]

    assert (change["op"], change["loses_data"], change["reasons"]) == (
        "replace",
        True,
        ["data.yaml:4 config.host_path: /srv is added"],
    )
    assert skyiac.json("up", "data.yaml", "-y", code=1)["error"]["code"] == "would-lose-data"
    assert path.is_dir()


@pytest.mark.full
def test_drift_is_found_and_a_lost_volume_is_never_made_again_quietly(skyiac):
    path = _make(skyiac, "data")
    skyiac("up", skyiac.write("t.yaml", local_task("c", volumes={"~/data": "data"}, run="true")), "-y")
    kill(processes_under(skyiac.node_directories()[0]))

    for _ in range(2):  # To look repairs nothing.
        assert [change["reasons"] for change in skyiac.json("drift", code=3)["changes"]] == [
            ["the agent is not running"]
        ]
    skyiac("up", "t.yaml", "-y")
    assert (skyiac.json("drift")["changes"], list(skyiac.jobs("c"))) == ([], [1])

    shutil.rmtree(path)
    assert {change["stack"] for change in skyiac.json("drift", code=3)["changes"]} == {"c", "data"}
    assert "is gone" in skyiac("up", "t.yaml", "-y", code=1).err
    assert "--allow-loss data" in skyiac("volumes", "apply", "data.yaml", "-y", code=1).err
    assert not path.exists()
    skyiac("volumes", "apply", "data.yaml", "-y", "--allow-loss", "data")
    skyiac("up", "t.yaml", "-y")
    skyiac("drift")


@pytest.mark.full
def test_a_volume_that_was_mounted_while_delete_asked_is_kept(skyiac):
    path = _make(skyiac, "data")
    with prepare_teardown(Kind.VOLUME, ["data"], OperationContext(skyiac.cwd)) as teardown:
        skyiac("up", skyiac.write("t.yaml", local_task("late", volumes={"~/data": "data"})), "-y")
        with pytest.raises(SkyiacError, match="in use by late"):
            teardown.destroy_all()
    assert path.is_dir()
