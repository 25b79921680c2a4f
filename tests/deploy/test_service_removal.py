"""The order in which a service is deleted, and what a `down` that fails or is killed leaves."""

import shutil
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from skyiac.controller.loop import Loop
from skyiac.controller.service_wait import await_service
from skyiac.controller.services import reconcile_service
from skyiac.deploy.apply import removal_order
from skyiac.deploy.apply.removal_order import replicas_first, withdraw_deletion
from skyiac.deploy.preview.service_removal import lock_with_replicas
from skyiac.deploy.services.observe import observe_service
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health
from skyiac.state.backend import Kind
from skyiac.state.locks import Locks, is_locked
from skyiac.state.tombstones import is_being_deleted
from tests.support.parents import private_store, put_cluster, put_front, put_replica


class Killed(BaseException):
    pass


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setenv("SKYIAC_PULUMI", "/no/such/engine")
    store = private_store()
    put_front(store)
    put_replica(store, 1)
    put_replica(store, 2)
    put_cluster(store, "chat.3")  # It was there before the service.
    return store


def front_of(store):
    return store.read_all(Kind.CLUSTER)[0]


def delete_all(store, deleted, failures=None):
    def delete(removal):
        if failure := (failures or {}).get(removal.state.id.name):
            raise failure
        deleted.append(removal.state.id.name)

    replicas_first(store, [SimpleNamespace(state=each) for each in store.read_all(Kind.CLUSTER)], delete)


def is_deleted(store):
    return observe_service(store, front_of(store), answering=()).is_being_deleted


def test_a_replica_that_was_made_after_the_selection_goes_too(store):
    chosen = [front_of(store)]
    put_replica(store, 10)

    with ExitStack() as held:
        states = lock_with_replicas(store, Locks(store, held), chosen)

        assert [each.id.name for each in states] == ["chat", "chat.1", "chat.2", "chat.10"]
        assert all(is_locked(store.backend, each.id) for each in states)


def test_the_front_goes_after_its_replicas(store):
    delete_all(store, deleted := [])
    assert (set(deleted[:2]), set(deleted[2:])) == ({"chat.1", "chat.2"}, {"chat", "chat.3"})


def test_a_replica_that_cannot_be_deleted_keeps_only_its_front(store):
    with pytest.raises(SkyiacError, match="it is stuck"):
        delete_all(store, deleted := [], {"chat.1": SkyiacError("cloud-error", "it is stuck")})

    assert deleted == ["chat.2", "chat.3"]
    assert is_deleted(store)


def test_a_service_whose_front_cannot_be_deleted_goes_on_serving(store, monkeypatch):
    def refuse(state):
        raise SkyiacError("other-machine", "its files are elsewhere")

    monkeypatch.setattr(removal_order, "require_deletable", refuse)

    with pytest.raises(SkyiacError, match="elsewhere"):
        delete_all(store, deleted := [])

    assert deleted == ["chat.3"]
    assert not is_deleted(store)


@pytest.fixture
def killed(store):
    with pytest.raises(Killed):
        delete_all(store, [], {"chat.1": Killed(), "chat.2": Killed()})
    return store


def test_after_a_kill_no_replica_is_launched_or_recovered(killed):
    marked = [each.id.name for each in killed.read_all(Kind.CLUSTER) if is_being_deleted(killed.backend, each)]
    assert marked == ["chat", "chat.1", "chat.2"]


def test_a_controller_on_another_machine_adds_no_replica(killed):
    shutil.rmtree(killed.backend.metadata_dir / "deleted")  # Only the machine of the `down` has these.
    for number in (1, 2):
        killed.backend.checkpoints(Kind.CLUSTER).file(f"chat.{number}").unlink()

    assert reconcile_service(killed, front_of(killed)).health is Health.INACTIVE
    assert killed.names_last_seen(Kind.CLUSTER) == ["chat", "chat.3"]


def test_an_up_that_changes_nothing_takes_back_a_killed_down(killed):
    withdraw_deletion(killed, front_of(killed))
    assert not is_deleted(killed)


def test_an_up_that_waits_takes_back_a_killed_down_before_its_first_round(killed, monkeypatch):
    monkeypatch.setattr(Loop, "run", Mock(side_effect=Killed))

    with pytest.raises(Killed):
        await_service(killed, "chat")

    assert not is_deleted(killed)
