"""Damage to the files that skyiac keeps. A disk that is really full, or read-only, is in tests/rig/local."""

import json
import os
import shutil
import signal

import pytest

from skyiac.cli.main import run
from skyiac.deploy.clusters.connection import cached_connection
from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private
from skyiac.provider.resource import Context
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.locks import is_locked, lock_stack
from skyiac.state.selection import select
from skyiac.state.store import Store
from skyiac.targets.local.provider.node import LocalNode, NodeInputs
from tests.formats.stored import RELEASES
from tests.support.cli import local_task

TRAIN = StackId(Kind.CLUSTER, "train")


@pytest.fixture
def store():
    shutil.copytree(RELEASES[-1] / "home", skyiac_home())
    return Store(Backend.private(), OperationContext())


@pytest.fixture
def state_file(store):
    path = store.backend.directory / ".pulumi/stacks/skyiac/train.json"
    shutil.copy(path, f"{path}.bak")
    return path


def refusal(action, *arguments):
    with pytest.raises(SkyiacError) as raised:
        action(*arguments)
    return raised.value


@pytest.mark.full
def test_a_cluster_in_an_awkward_home_outlives_every_file_being_cut_short_and_a_terminated_up(skyiac, tmp_path):
    user = skyiac.but(home=tmp_path / 'a b\'s "é" %41 #1 ?$x' / ("long" * 60))
    task = user.write("train.yaml", local_task("train", setup="pip --version", run="echo ran >>~/runs; cat ~/runs"))
    up = user.start("up", task, "-y")
    assert any("creating Node" in line for line in up.stderr)
    up.terminate()
    up.send_signal(signal.SIGHUP)
    assert "interrupted" in up.communicate()[1]
    assert user("up", task, "-y").out.endswith("ran\n")

    kept = (
        "passphrase",
        "state/.pulumi/meta.yaml",
        "state/.pulumi/stacks/*/*.json",
        "backends/**/*.json",
        "plugins/*/*",
    )
    for path in (path for pattern in kept for path in user.home.glob(pattern)):
        os.truncate(path, min(path.stat().st_size // 2, 7))

    again = user("up", task, "-y")
    assert "was truncated" in again.err
    assert (list(user.jobs("train")), user("logs", "train").out.count("ran\n")) == ([1], 1)
    user("down", "train", "-y")
    assert (user.node_directories(), list(user.home.glob("state/.pulumi/stacks/*/*"))) == ([], [])


@pytest.mark.parametrize("cut", [lambda whole: b"", lambda whole: whole[:-9], lambda whole: bytes(len(whole))])
def test_a_state_that_was_truncated_is_rolled_back_one_write(store, state_file, cut):
    whole = state_file.read_bytes()
    state_file.chmod(0o664)
    state_file.write_bytes(cut(whole))

    assert store.read(TRAIN).is_complete
    assert (state_file.read_bytes(), state_file.stat().st_mode & 0o777) == (whole, 0o664)


def test_a_state_that_was_badly_edited_is_left_to_its_owner_with_the_newest_whole_copy(store, state_file):
    backups = store.backend.directory / ".pulumi/backups/skyiac/train"
    backups.mkdir(parents=True)
    for name, content in {"train.1.json": state_file.read_bytes(), "train.2.json": b""}.items():
        (backups / name).write_bytes(content)
    state_file.write_text(edited := state_file.read_text().replace(",", "", 1))

    assert f"cp {state_file}.bak {state_file}" in refusal(store.read, TRAIN).hint
    assert state_file.read_text() == edited
    os.truncate(f"{state_file}.bak", 0)
    assert f"cp {backups}/train.1.json {state_file}" in refusal(store.read, TRAIN).hint
    shutil.rmtree(backups)
    assert "status --orphans" in refusal(store.read, TRAIN).hint


def test_one_damaged_state_keeps_no_other_cluster_from_being_listed_watched_or_named(store, state_file, capsys):
    state_file.with_name("bad.json").write_text("<<<<<<< HEAD\n}")

    assert run(["status", "--format", "json"]) == 1
    listed, said = capsys.readouterr()
    assert "train" in [cluster["name"] for cluster in json.loads(listed)]
    assert "the state of cluster bad is damaged" in said
    assert run(["watch", "--once", "bad"]) == 1
    assert "bad: the state of cluster bad is damaged" in capsys.readouterr().out
    assert [state.id for state in select(store, Kind.CLUSTER, ["tr*"]).states] == [TRAIN]
    assert refusal(select, store, Kind.CLUSTER, ["*"]).code == "damaged-state"
    assert refusal(store.read_all, Kind.CLUSTER).code == "damaged-state"


@pytest.mark.parametrize("envelope", [{"version": 5}, {"version": 4, "features": ["views"]}])
def test_a_state_of_an_unknown_format_is_left_as_it_is_and_hides_no_other(store, state_file, envelope, capsys):
    state_file.write_text(newer := json.dumps(json.loads(state_file.read_text()) | envelope))

    assert run(["down", "train", "-y"]) == 1
    assert "which skyiac does not know\nhelp: upgrade skyiac" in capsys.readouterr().err
    assert state_file.read_text() == newer
    selection = select(store, Kind.CLUSTER, ["*"], past_damage=True)
    assert [(each.stack, each.code) for each in selection.damaged] == [(TRAIN, "unknown-state-format")]
    assert len(selection.states) == len(store.names_last_seen(Kind.CLUSTER)) - 1 > 0


def test_a_mirror_without_a_version_is_read_without_the_engine(store, state_file, monkeypatch):
    monkeypatch.setenv("SKYIAC_PULUMI", "/no/such/engine")
    bucket = Store(Backend("s3://bucket"), store.context)
    latest = json.loads(state_file.read_text())["checkpoint"]["latest"]
    write_private(
        bucket.backend.cache / "stacks/skyiac/train.json", json.dumps({"checkpoint": {"latest": latest}}).encode()
    )

    assert bucket.last_seen(TRAIN) == store.read(TRAIN)


def test_a_file_system_that_ignores_case_does_not_pass_one_cluster_off_as_another(store, state_file):
    if not state_file.with_name("Train.json").exists():
        state_file.with_name("Train.json").symlink_to(state_file)
    assert refusal(store.read, StackId(Kind.CLUSTER, "Train")).code == "name-taken"


@pytest.mark.parametrize("name", ["passphrase", "passphrase.bak"])
@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 9)])
def test_either_copy_of_the_passphrase_repairs_the_other(name, harm):
    passphrase = Backend.private().passphrase()
    harm(path := skyiac_home() / name)

    assert Backend.private().passphrase() == passphrase == path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_passphrase_that_its_owner_wrote_is_used_and_an_empty_one_is_not():
    generated = Backend.private().passphrase()
    (skyiac_home() / "passphrase").write_text("my own\r\n")
    assert (Backend.private().passphrase(), (skyiac_home() / "passphrase.bak").read_text()) == ("my own", generated)

    for path in skyiac_home().glob("passphrase*"):
        os.truncate(path, 0)
    assert refusal(Backend.private().passphrase).code == "damaged-passphrase"


@pytest.mark.parametrize("content", ["", '{"format": 1, "ur', "[]", '{"user": "a", "newer": 1}'])
def test_a_damaged_note_or_lock_counts_as_none(store, content):
    files = [
        store.connection_file(TRAIN),
        store.backend.cache / "backend.json",
        store.backend.metadata_dir / "locks/cluster-train",
    ]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)

    assert cached_connection(store, store.read(TRAIN)) is None
    assert store.backend not in Backend.used_here()
    store.backend.remember()
    assert store.backend in Backend.used_here()
    assert not is_locked(store.backend, TRAIN)
    with lock_stack(store.backend, TRAIN, store.context):
        assert is_locked(store.backend, TRAIN)


def test_a_home_too_long_for_a_local_node_is_refused_with_nothing_made(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYIAC_HOME", str(home := tmp_path / ("long" * 60) / ("long" * 60)))
    node = LocalNode(Context(tmp_path, print, print))

    assert "shorten SKYIAC_HOME" in refusal(node.create, NodeInputs(cluster="train", label="0", rank=0)).hint
    assert not home.exists()


def test_a_relative_home_is_one_backend_from_every_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKYIAC_HOME", "../home")
    assert Backend.private().directory == tmp_path.parent / "home" / "state"


def test_a_home_that_is_a_file_is_named_with_the_way_out(tmp_path, monkeypatch, capsys):
    (task := tmp_path / "task.yaml").write_text(json.dumps(local_task("train")))
    monkeypatch.setenv("SKYIAC_HOME", str(task))

    assert run(["up", str(task), "-y"]) == 1
    assert f"{task}: Not a directory\nhelp: skyiac keeps its files in {task}" in capsys.readouterr().err
