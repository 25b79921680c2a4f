from dataclasses import replace

import pytest

from skyiac.client.jobs import JobStatus
from skyiac.client.peers import Peers
from skyiac.compiler.plan import GroupPlan
from skyiac.lifecycle.group import Member, Rerun, outcome_of, reconcile, what_to_rerun
from skyiac.lifecycle.phase import Incomplete, Launching, Removed, Removing, Up
from tests.support.lifecycle import plan, record

NOW = 10_000
SUCCEEDED, FAILED, CANCELLED = JobStatus.SUCCEEDED, JobStatus.FAILED, JobStatus.CANCELLED
ADDRESSES = {"trainer": ("10.0.0.1", "10.0.0.2"), "server": ("10.0.0.3",)}
STARTED = Peers(is_started=True)


def member(task, **facts):
    delay = 30 * (task == "server")
    group = GroupPlan(
        name="rl", task=task, tasks=tuple(ADDRESSES), primaries=("trainer",), termination_delay=delay, is_connected=True
    )
    running = Member(record(plan(f"rl.{task}", group=group)).summary, Up(), addresses=ADDRESSES[task], peers=STARTED)
    return replace(running, **facts)


GROUP = member("trainer").group


def members(**facts):
    """A task whose facts are None has no stack."""
    return {task: member(task, **facts.get(task, {})) for task in ADDRESSES if facts.get(task, {}) is not None}


def changes(**facts):
    return reconcile(GROUP, members(**facts), NOW)


def ended(outcome, ago=0):
    return {"outcome": outcome, "ended_at": NOW - ago}


def removed(outcome):
    return {"phase": Removed(outcome), "peers": None, "addresses": (), **ended(outcome, 100)}


def test_every_head_learns_every_nodes_name_and_starts_once_all_are_up():
    found = changes(trainer={"peers": Peers()}, server={"peers": Peers()})

    hosts = {"trainer-0.rl": "10.0.0.1", "trainer-1.rl": "10.0.0.2", "server-0.rl": "10.0.0.3"}
    assert found.peers == dict.fromkeys(ADDRESSES, Peers(True, hosts, ("10.0.0.1",)))
    assert (found.is_needed, found.cancel, found.remove) == (True, (), ())


@pytest.mark.parametrize(
    "server", [None, {"phase": Incomplete(), "peers": None}, {"is_locked": True, "peers": Peers()}]
)
def test_no_task_starts_while_another_is_missing(server):
    assert not changes(trainer={"peers": Peers()}, server=server).peers["trainer"].is_started


def test_a_recovered_task_keeps_its_name_at_its_new_address_and_starts_at_once():
    found = changes(server={"addresses": ("10.0.0.9",), "peers": Peers()})

    assert found.peers["trainer"].hosts["server-0.rl"] == "10.0.0.9"
    assert found.peers["server"].is_started


def test_a_removed_task_loses_its_name():
    assert "server-0.rl" not in changes(server=removed(SUCCEEDED)).peers["trainer"].hosts


@pytest.mark.parametrize(
    ("trainer", "cancel", "retry_in"),
    [
        ({}, (), None),
        (ended(SUCCEEDED, ago=10), (), 20),
        (ended(SUCCEEDED, ago=30), ("server",), None),
        (ended(FAILED), ("server",), None),
        (ended(CANCELLED), ("server",), None),
        ({**removed(SUCCEEDED), "phase": Removing(SUCCEEDED), "is_locked": True}, ("server",), None),
        (None, ("server",), None),
        ({"peers": None}, (), None),
    ],
)
def test_the_others_end_after_the_primaries_with_a_delay_only_for_success(trainer, cancel, retry_in):
    found = changes(trainer=trainer)
    assert (found.cancel, found.retry_in) == (cancel, retry_in)


def test_the_failure_of_another_task_ends_no_primary():
    assert changes(server=ended(FAILED)).cancel == ()
    assert outcome_of(GROUP, members(server=ended(FAILED))) is None
    assert outcome_of(GROUP, members(server=ended(FAILED), trainer=ended(SUCCEEDED))) is SUCCEEDED


@pytest.mark.parametrize(
    ("server", "cancel", "remove"),
    [
        ({"peers": Peers()}, ("server",), ()),
        ({"peers": None, "phase": Launching(3, NOW)}, (), ("server",)),
        ({"peers": None}, (), ()),
        ({"is_locked": True}, (), ()),
    ],
    ids=["recovered too late", "finds no capacity", "does not answer", "is run again"],
)
def test_a_task_that_is_needed_no_longer(server, cancel, remove):
    found = changes(trainer=removed(SUCCEEDED), server=server)
    assert (found.cancel, found.remove) == (cancel, remove)


@pytest.mark.parametrize(
    ("trainer", "server", "comes_back"),
    [
        ({}, removed(None), True),
        ({"peers": None, "phase": Launching(1, NOW)}, removed(None), True),
        ({"peers": None}, removed(None), False),
        (removed(SUCCEEDED), removed(None), False),
        ({}, removed(FAILED), False),
    ],
)
def test_a_task_that_gave_up_on_its_primaries_comes_back_only_with_them(trainer, server, comes_back):
    assert changes(trainer=trainer, server=server).relaunch == ("server",) * comes_back


BOTH, SERVER = frozenset(ADDRESSES), frozenset({"server"})
FINISHED = {"trainer": removed(SUCCEEDED), "server": removed(CANCELLED)}
HAS_FAILED = FINISHED | {"trainer": removed(FAILED)}


@pytest.mark.parametrize(
    ("facts", "options", "expected"),
    [
        ({}, {}, Rerun()),
        (FINISHED, {}, Rerun(left_alone=BOTH)),
        (FINISHED, {"changed": ["trainer"]}, Rerun(again=BOTH)),
        (FINISHED, {"is_forced": True}, Rerun(again=BOTH)),
        (HAS_FAILED, {}, Rerun(again=BOTH)),
        (HAS_FAILED, {"retries": False}, Rerun(left_alone=BOTH)),
        ({"server": removed(FAILED)}, {}, Rerun(again=SERVER)),
        ({"server": removed(SUCCEEDED)}, {}, Rerun(left_alone=SERVER)),
        ({"trainer": None, "server": removed(CANCELLED)}, {"retries": False}, Rerun(again=SERVER)),
    ],
)
def test_what_another_up_runs(facts, options, expected):
    options = {"changed": (), "is_forced": False, "retries": True} | options
    assert what_to_rerun(GROUP, members(**facts), **options) == expected
