"""Team state on a real S3 server: SeaweedFS, on loopback."""

import shutil

import pytest

from skyiac.deploy.costs import ledgers
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.object_location import shared_store
from skyiac.state.objects import StoreError
from skyiac.state.store import Store
from tests.rig.local.seaweed import running_s3
from tests.support.cli import local_volume
from tests.support.lifetime import lose, nodes_of
from tests.support.objects import check_store
from tests.support.programs import check_seen_and_left_alone, start_program
from tests.support.team import check_locks, check_sharing, two_users
from tests.support.users import become


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


def test_teammates_share_a_bucket(skyiac, s3):
    check_sharing(*two_users(skyiac, s3.backend("sharing"), **s3.env))


def test_the_store_beside_a_bucket_finds_credentials_in_a_profile(s3, monkeypatch, tmp_path):
    keys = "[team]\naws_access_key_id = test\naws_secret_access_key = {}\n[wrong]\naws_access_key_id = test\n"
    (tmp_path / "keys").write_text(keys.format("test") + "aws_secret_access_key = guess\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")

    check_store(shared_store(Backend(s3.backend("objects") + "&profile=team")))
    for profile, cause in (("wrong", "403"), ("absent", "could not be found")):
        with pytest.raises(StoreError, match=f"cannot list s3://state/objects/.skyiac: .*{cause}"):
            shared_store(Backend(f"{s3.backend('objects')}&profile={profile}")).names("things")


def test_a_teammates_ledger_is_read_again_once_it_has_changed(skyiac, s3, monkeypatch, tmp_path):
    writer, reader = two_users(skyiac, url := s3.backend("ledgers"), **s3.env)
    store, notes = Store(Backend(url), OperationContext()), {}
    for name in ("first.json", "second.json"):
        notes[name] = f'{{"name": "{name}"}}'
        (tmp_path / name).write_text(notes[name])
        become(writer, monkeypatch)
        ledgers.publish(store, tmp_path)
        become(reader, monkeypatch)
        ledgers.fetch(store)
        assert ledgers.fetched(store) == notes

    next(store.backend.metadata_dir.glob("spend/ledgers/*.json")).write_text('{"cut')
    ledgers.fetch(store)
    assert ledgers.fetched(store) == notes


@pytest.mark.full
def test_a_saved_plan_is_applied_once_whoever_tries_it_again(skyiac, s3):
    first, second = two_users(skyiac, s3.backend("receipts"), **s3.env)
    first("preview", first.write("v.yaml", local_volume("once")), "--save-plan", "plan.json")
    first("up", "--plan", "plan.json", "-y")
    first("volumes", "delete", "once", "-y")

    assert second.json("up", "--plan", "plan.json", "-y", code=1)["error"]["code"] == "plan-applied"
    assert second.volumes() == {}


@pytest.mark.full
def test_locks(skyiac, s3):
    user, _ = two_users(skyiac, s3.backend("locks"), **s3.env)
    check_locks(user, lambda stack, text: s3.put(f"locks/.pulumi/locks/organization/skyiac/{stack}/left.json", text))


@pytest.mark.full
def test_of_two_ups_at_once_from_two_homes_one_makes_the_cluster(skyiac, s3):
    users = two_users(skyiac, s3.backend("race"), **s3.env)
    skyiac.write("t.yaml", "name: raced\nresources: {infra: local}\nrun: echo once\n")

    ups = [user.start("up", "t.yaml", "-y") for user in users]
    said = [up.communicate()[1] for up in ups]

    assert sorted(up.returncode for up in ups) == [0, 1], said
    assert sum(len(user.node_directories()) for user in users) == 1
    assert list(users[0].jobs("raced")) == [1]


@pytest.mark.full
def test_a_lost_head_gets_its_files_and_its_queue_from_the_bucket(skyiac, s3, monkeypatch):
    user, _ = two_users(skyiac, url := s3.backend("restore"), **s3.env)
    user.write("code/word", "kept")
    user(
        "up",
        user.write("lab.yaml", {"resources": {"infra": "local"}, "workdir": "code", "run": "sleep 600"}),
        "-y",
        "-d",
    )
    user("exec", "lab", "-d", "--after-any", "1", "--secret", "TOKEN=s3cret", "--", "echo $(cat word) $TOKEN")
    user("watch", "--once")
    for directory in (user.cwd / "code", user.home / "backends", user.home / "cache"):
        shutil.rmtree(directory)
    lose(*nodes_of(user, "lab"))

    assert "with jobs 1-2 unfinished" in user("watch", "--once").out

    user("cancel", "lab", "1")
    assert user("logs", "lab", "2").out == "kept s3cret\n"
    user("down", "lab", "-y")
    become(user, monkeypatch)
    assert not any(map(shared_store(Backend(url)).names, ("files", "file-sets", "queues", "queue-parts")))


@pytest.mark.full
@pytest.mark.parametrize("route", ["bucket", "engine"])
def test_a_program_in_the_same_bucket_is_seen(skyiac, s3, route, tmp_path):
    """With `state.store` the backend is read through the engine, as Pulumi Cloud or a database is."""
    url = s3.backend(f"programs-{route}")
    user = start_program(skyiac.but(env={**s3.env, "PULUMI_BACKEND_URL": url}))
    store = {"store": str(tmp_path / "store")} if route == "engine" else {}
    user.write(".skyiac.yaml", {"state": {"backend": url, **store}})

    check_seen_and_left_alone(user)
