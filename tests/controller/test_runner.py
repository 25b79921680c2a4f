"""Who looks after which cluster, and when a controller ends. Each cluster's reconciliation is replaced."""

import getpass
import json
import socket
import time
from dataclasses import replace

import pytest

from skyiac.cli.controller import leave_to_controller, print_controller
from skyiac.controller import background, presence, rounds, run
from skyiac.controller.lease import Candidate
from skyiac.controller.report import Report
from skyiac.controller.run import Runner
from skyiac.engine.checkpoints import Checkpoint
from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.lifecycle.actions import Health
from skyiac.lifecycle.lease import Controller
from skyiac.state.backend import Backend, Kind
from skyiac.state.context import OperationContext
from skyiac.state.store import Store
from skyiac.version import VERSION
from tests.support import lifecycle
from tests.support.lifecycle import plan, record, state
from tests.support.waiting import eventually

TEAMMATE = Controller("t", "background", VERSION, "bo", "elsewhere", 1)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SKYIAC_NO_CONTROLLER")
    return Store(Backend(f"file://{tmp_path}"), OperationContext())


@pytest.fixture
def seen(monkeypatch):
    names = []

    def converge(_, each):
        names.append(each.id.name)
        return Report(each.id.name, Health.OK)

    monkeypatch.setattr(rounds, "_converge", converge)
    return names


@pytest.fixture
def started(monkeypatch):
    """Whom each controller that was started replaces."""
    replaced = []
    monkeypatch.setattr(background, "start", lambda _, replacing=None: replaced.append(replacing) or True)
    return replaced


@pytest.fixture
def clusters(store, monkeypatch):
    """Spot clusters: one on a cloud, a local one of this machine, and a local one of another."""
    made = {}
    for name, cloud, maker in (
        ("cloud", "gcp", "bo@elsewhere"),
        ("mine", "local", f"{getpass.getuser()}@{socket.gethostname()}"),
        ("theirs", "local", "bo@elsewhere"),
    ):
        monkeypatch.setitem(lifecycle._MADE, "made_by", maker)
        made[name] = state(record(plan(name, cloud=cloud, use_spot=True)))
        write_private(file_of(store, name), Checkpoint(name, made[name].deployment).to_bytes())
    return made


def file_of(store, name):
    return store.backend.checkpoints(Kind.CLUSTER).file(name)


def hold(store, controller):
    assert Candidate(store.backend, controller, 90).try_to_take()


def one_round(store):
    Runner(store, "background", 30).run(should_end=lambda: True)


def test_the_holder_leaves_another_machines_local_cluster_alone(store, clusters, seen):
    one_round(store)

    assert sorted(seen) == ["cloud", "mine"]


def test_one_that_stands_by_looks_after_the_local_clusters_of_its_machine(store, clusters, seen):
    hold(store, TEAMMATE)
    one_round(store)

    assert (seen, presence.read_lease(store.backend).holder) == (["mine"], TEAMMATE)


@pytest.mark.parametrize("is_holder", [False, True])
def test_of_two_on_one_machine_only_one_does(store, clusters, seen, is_holder):
    other = Controller("0", "background", VERSION, getpass.getuser(), socket.gethostname(), 1)
    with presence.registered(store.backend, other):
        hold(store, other if is_holder else TEAMMATE)
        one_round(store)

    assert seen == []


def test_a_local_cluster_gets_a_controller_though_another_machine_holds_the_lease(store, clusters, started, capsys):
    hold(store, TEAMMATE)
    assert background.start_if_needed(store.backend, [clusters["theirs"]]) is None

    print_controller(store, list(clusters.values()), is_text=False, refresh=True)
    assert "a controller on this machine is needed to recover mine from a preemption;" in capsys.readouterr().err
    said = background.start_if_needed(store.backend, clusters.values())
    assert "recover mine from a preemption, which the one of bo@elsewhere cannot reach" in said
    assert started == [None]


def test_a_cloud_cluster_gets_one_that_stands_by_unless_the_holder_is_hosted_or_here(store, clusters, started):
    def said_under(holder, failing=()):
        candidate = Candidate(store.backend, holder, 90)
        candidate.failing = failing
        assert (candidate.try_to_take(), candidate.try_to_renew()) == (True, True)
        said = background.start_if_needed(store.backend, [clusters["cloud"]])
        candidate.give_up()
        return said

    hosted = replace(TEAMMATE, mode="hosted")
    assert "recover cloud from a preemption, in case the one of bo@elsewhere cannot;" in said_under(TEAMMATE)
    assert said_under(hosted) is None
    assert "recover cloud from a preemption, at which the hosted one fails;" in said_under(hosted, ("cloud",))
    with presence.registered(store.backend, own := replace(TEAMMATE, mode="foreground", host=socket.gethostname())):
        assert said_under(own) is None


@pytest.mark.parametrize(("code", "tried"), [("no-credentials", ["cloud", "mine"]), ("no-capacity", ["mine"])])
def test_one_that_stands_by_tries_what_the_holder_fails_at(store, clusters, seen, code, tried):
    holder = Runner(store, "background", 30)
    holder._candidate = Candidate(store.backend, TEAMMATE, 90)
    assert holder._candidate.try_to_take()
    holder._loop._note(Report.of_failure("cloud", SkyiacError(code, "it failed")))
    holder._publish_problems()

    one_round(store)

    assert (sorted(seen), presence.read_lease(store.backend).holder) == (tried, TEAMMATE)


def test_a_long_launch_keeps_one_that_stands_by_from_no_other_cluster(store, clusters, monkeypatch):
    holder, seen = Candidate(store.backend, TEAMMATE, 90), []
    assert holder.try_to_take()

    def converge(_, each):
        seen.append(each.id.name)
        if seen == ["mine"]:
            holder.failing = ("cloud",)
            assert holder.try_to_renew()
            eventually(lambda: "cloud" in seen)
        return Report(each.id.name, Health.OK)

    monkeypatch.setattr(rounds, "_converge", converge)
    Runner(store, "background", 0.05).run(should_end=lambda: True)

    assert seen[:2] == ["mine", "cloud"]


def test_one_with_fewer_credentials_than_the_command_is_replaced(store, clusters, started, monkeypatch):
    own = Controller("0", "background", VERSION, getpass.getuser(), socket.gethostname(), 1)
    monkeypatch.setenv("RUNPOD_API_KEY", "first")
    with presence.registered(store.backend, own):
        hold(store, own)
        monkeypatch.setenv("HF_TOKEN", "a task's")
        background.start_if_needed(store.backend, clusters.values())
        assert started == []

        monkeypatch.setenv("NEBIUS_IAM_TOKEN", "second")
        background.start_if_needed(store.backend, clusters.values())
        assert started == [own]

        monkeypatch.delenv("RUNPOD_API_KEY")  # A new one would lack what this one has.
        background.start_if_needed(store.backend, clusters.values())
        assert started == [own]


def test_machines_that_share_a_home_each_have_their_own(store, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    own = replace(TEAMMATE, host=socket.gethostname())
    with presence.registered(store.backend, own), background.open_lock(store.backend) as lock:
        assert background.take(lock.fileno())
        assert (background.is_running(store.backend), background.running(store.backend)) == (True, own)

        monkeypatch.setattr(socket, "gethostname", lambda: "login-2")
        assert (background.is_running(store.backend), background.running(store.backend)) == (False, None)


def test_a_damaged_stack_costs_no_other_its_controller(store, clusters, started, seen):
    file_of(store, "theirs").write_text("[not JSON]")
    leave_to_controller(store, list(clusters), is_quick=True)
    assert started == [None]

    file_of(store, "mine").write_text(file_of(store, "mine").read_text().replace('\\"plan\\"', '\\"what\\"'))
    one_round(store)
    assert seen == ["cloud"]


def test_it_ends_once_a_newer_one_has_changed_the_format_of_the_lease(store, tmp_path):
    write_private(tmp_path / ".skyiac" / presence.LEASE_KEY, json.dumps({"format": 2}).encode())

    with pytest.raises(SkyiacError, match="newer skyiac"):
        Runner(store, "background", 30).run(idle_seconds=0)


def test_cut_off_for_long_it_ends_unless_what_it_last_saw_needs_it(store, clusters, tmp_path, monkeypatch):
    (tmp_path / ".skyiac").write_text("no directory")
    runner, real = Runner(store, "background", 30), time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + run._MOST_SECONDS_CUT_OFF + 1)
    assert runner.is_needed()

    for name in clusters:
        file_of(store, name).unlink()
    runner.run(idle_seconds=0)
    assert not runner.is_needed()
