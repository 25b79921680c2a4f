"""Controllers on several machines, with the lease in a real directory."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from skyiac.controller import presence
from skyiac.controller.lease import Candidate
from skyiac.engine.process import Interrupt
from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.lifecycle.lease import Controller, Lease
from skyiac.state.backend import Backend
from tests.support.waiting import eventually


@pytest.fixture
def backend(tmp_path):
    return Backend(f"file://{tmp_path / 'state'}")


def controller(name):
    return Controller(name, "background", "1.0.0", "ada", socket.gethostname(), 1)


def candidate(backend, name, seconds=90):
    return Candidate(backend, controller(name), seconds)


def sleep_the_machine(monkeypatch, seconds):
    """The monotonic clock stands still meanwhile."""
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + seconds)


def test_of_many_at_once_one_takes_it(backend):
    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(Candidate.try_to_take, [candidate(backend, name) for name in "abcdefgh"])) == 1


def test_it_is_taken_from_one_that_renews_it_no_more(backend):
    eventually(candidate(backend, "a", seconds=0.5).try_to_take)
    eventually(candidate(backend, "b").try_to_take)
    assert presence.read_lease(backend).holder.id == "b"


def test_it_is_taken_at_once_from_one_that_was_killed_on_this_machine(backend):
    with presence.registered(backend, controller("a")):
        assert candidate(backend, "a").try_to_take()
        assert not candidate(backend, "b").try_to_take()
        assert presence.running_here(backend) == [controller("a")]

    assert (presence.read_lease(backend).holder, presence.running_here(backend)) == (None, [])
    assert candidate(backend, "b").try_to_take()


def test_after_a_long_sleep_it_goes_on_only_if_nobody_took_the_lease(backend, monkeypatch):
    sleeper = candidate(backend, "a")
    assert sleeper.try_to_take()
    with sleeper.holding() as interrupt:
        sleep_the_machine(monkeypatch, 3600)
        interrupt.check()
        assert presence.read_lease(backend).live_holder(time.time())

        sleep_the_machine(monkeypatch, 3600)
        assert candidate(backend, "b").try_to_take()
        with pytest.raises(SkyiacError, match="lost the lease: another has taken it"):
            interrupt.check()
        with pytest.raises(SkyiacError, match="lost the lease"), interrupt.with_timeout(60, "it ends"):
            pass
    sleeper.give_up()
    assert presence.read_lease(backend).holder.id == "b"


def test_one_that_has_lost_the_lease_does_not_take_it_back_from_a_live_holder(backend, monkeypatch):
    frozen, other = candidate(backend, "a"), candidate(backend, "b")
    assert [frozen.try_to_take(), other.try_to_take()] == [True, False]
    real = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + 100)

    assert [other.try_to_take(), frozen.try_to_renew(), frozen.try_to_take()] == [True, False, False]


def test_one_that_is_cut_off_from_the_backend_stops_before_the_lease_expires(backend, tmp_path):
    holder = candidate(backend, "a", seconds=1)
    eventually(holder.try_to_take)
    (tmp_path / "state").rename(tmp_path / "elsewhere")
    (tmp_path / "state").write_text("no directory")

    with holder.holding() as interrupt, pytest.raises(SkyiacError, match="it could not be renewed in time"):
        interrupt.sleep(600)


def test_its_engines_are_interrupted_in_time_and_only_once_though_a_renewal_hangs(backend, monkeypatch):
    holder, answered, fired = candidate(backend, "a", seconds=0.3), threading.Event(), []
    eventually(holder.try_to_take)
    monkeypatch.setattr(holder, "try_to_renew", lambda: not answered.wait())
    monkeypatch.setattr(Interrupt, "fire", lambda _: fired.append(True))

    with holder.holding() as interrupt:
        try:
            eventually(lambda: fired)
        finally:
            answered.set()
        with pytest.raises(SkyiacError, match="lost the lease"):
            interrupt.check()
    assert fired == [True]


@pytest.mark.parametrize(
    "damage",
    [
        {"holder": "a"},
        {"holder": {"id": "a"}},
        {"renewed_at": "now"},
        {"renewed_at": 1e30},
        {"seconds": float("nan")},
        {"seconds": 1e9},
        {"problems": ["one"]},
    ],
)
def test_a_damaged_lease_is_free(backend, tmp_path, damage):
    stored = Lease(controller("a"), time.time(), 90).to_json() | damage
    write_private(tmp_path / "state/.skyiac" / presence.LEASE_KEY, json.dumps(stored).encode())

    assert presence.read_lease(backend) == Lease()
    assert candidate(backend, "b").try_to_take()


def test_a_damaged_copy_of_it_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / "home"))
    backend = Backend("https://api.example", store_url=f"file://{tmp_path}")
    assert candidate(backend, "a").try_to_take()
    write_private(presence.directory_for(backend) / "lease.json", b"{")

    assert presence.read_lease(backend, recent_will_do=True).holder.id == "a"


def test_one_that_was_renewed_by_a_clock_a_day_ahead_keeps_no_controller_from_starting():
    lease = Lease(controller("a"), 86400, 90)

    assert [bool(lease.live_holder(now)) for now in (0, 86300, 86489, 86491)] == [False, True, True, False]
