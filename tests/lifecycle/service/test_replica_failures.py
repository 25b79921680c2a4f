from dataclasses import asdict

import pytest

from tests.lifecycle.service.examples import NOW, added, cluster, decide, failing, ready, spec, starting

UPDATE = {"version": 2, "is_proven": False, "has_previous": True}
FAILED = [
    (cluster(2, "FAILED", 2, detail="`setup` exited with 1"), "`setup` exited with 1"),
    (cluster(2, "FAILED_PROVISION", 2, detail="no quota"), "it could not be launched: no quota"),
    (starting(2, 2, seconds=8, restarts=3), "its server exited 3 times before it was ready"),
    (starting(2, 2, seconds=1200), "it was not ready within `initial_delay_seconds` (1200): refused"),
    (cluster(2, "SETTING_UP", 2, setting_up_for=7200), "its `setup` did not end in 7200 s"),
]


@pytest.mark.parametrize(("replica", "reason"), FAILED)
def test_a_version_that_never_got_ready_is_rolled_back(replica, reason):
    changes = decide(spec(), ready(1), replica, cluster(3, "PENDING", 2), **UPDATE)
    assert changes.roll_back == f"replica 2 of version 2 failed: {reason}"
    assert (changes.failed, sorted(changes.remove), changes.add, changes.routes[1]) == (2, [2, 3], (), "active")


@pytest.mark.parametrize(("replica", "reason"), FAILED)
def test_with_nothing_to_go_back_to_it_is_given_up(replica, reason):
    changes = decide(spec(2), replica, starting(3, 2), version=2, is_proven=False)
    assert changes.rollout.failure == f"replica 2 of version 2 failed: {reason}"
    assert (changes.roll_back, changes.failed, sorted(changes.remove), changes.add) == (None, 2, [2, 3], ())
    assert not decide(spec(2), waiting=1, **asdict(changes.rollout)).add


@pytest.mark.parametrize(
    "replica",
    [
        starting(2, 2, seconds=1199, restarts=2),
        starting(2, 2, seconds=100, probed_for=5000),
        starting(2, 2, seconds=1200, probed_for=1),
        starting(2, 2, seconds=5000, running_for=None),
        cluster(2, "SETTING_UP", 2, setting_up_for=7000),
        cluster(2, "UNKNOWN", 2),
    ],
)
def test_a_slow_or_silent_replica_has_not_failed(replica):
    changes = decide(spec(), ready(1), replica, **UPDATE)
    assert (changes.roll_back, changes.remove, changes.add) == (None, {}, ())


@pytest.mark.parametrize("state", ["SETTING_UP", "UNKNOWN"])
def test_the_probes_bound_a_replica_whose_times_are_unknown(state):
    replica = cluster(2, state, 2)[0], starting(2, seconds=7200 + 1200)[1]
    assert decide(spec(), ready(1), replica, **UPDATE).roll_back


def test_one_ready_replica_proves_its_version():
    changes = decide(spec(2), cluster(2, "FAILED", 2), ready(3, 2), **UPDATE)
    assert (changes.roll_back, changes.rollout.is_proven, changes.rollout.failures) == (None, True, 1)


def test_without_a_report_a_version_that_may_serve_is_not_rolled_back():
    changes = decide(spec(2), cluster(2, "FAILED", 2), ready(3, 2), is_silent=True, **UPDATE)
    assert (changes.roll_back, list(changes.remove)) == (None, [2])
    assert decide(spec(), cluster(2, "FAILED", 2), is_silent=True, **UPDATE).roll_back


def test_a_failure_counts_once_and_its_replacement_waits():
    assert not decide(spec(2), ready(1), failing(2, 179)).remove
    first = decide(spec(2), ready(1), failing(2, 180))
    assert first.remove == {2: "it failed its readiness probe for 180 s: status 500"}
    assert (first.rollout.failures, first.add, first.retry_in) == (1, (), 15)
    again = decide(spec(2), ready(1), failing(2, 195), now=NOW + 15, **asdict(first.rollout))
    assert (again.rollout.failures, list(again.remove), added(again)) == (1, [2], [3])


@pytest.mark.parametrize(("size", "failures", "seconds"), [(1, 3, 60), (10, 10, 15), (10, 11, 30), (1, 99, 7200)])
def test_the_backoff_doubles_for_each_full_set_of_replicas(size, failures, seconds):
    assert decide(spec(size), failures=failures, failed_at=NOW, postponed=size).retry_in == seconds


def test_the_backoff_ends_once_the_replicas_have_stayed_ready():
    assert decide(spec(), ready(1, since=299), failures=4).rollout.failures == 4
    assert decide(spec(), ready(1, since=300), failures=4).rollout.failures == 0


def test_an_old_replicas_failure_is_not_the_new_versions():
    changes = decide(spec(), cluster(1, "FAILED"), starting(2, 2), **UPDATE)
    assert (changes.roll_back, changes.rollout.failures, list(changes.remove)) == (None, 0, [1])


def test_when_every_probe_fails_one_replica_is_replaced_first():
    first = decide(spec(3), failing(1, 200), failing(2, 200), failing(3, 200))
    assert list(first.remove) == [3]

    def later(seconds, replacement):
        rest = failing(1, 200 + seconds), failing(2, 200 + seconds)
        return sorted(decide(spec(3), *rest, replacement, now=NOW + seconds, **asdict(first.rollout)).remove)

    assert later(600, starting(4)) == []
    assert later(600, ready(4, since=1)) == [1, 2]
    assert later(3400, starting(4)) == [1, 2]


def test_a_version_that_keeps_losing_its_on_demand_nodes_before_it_is_ready_is_rolled_back():
    def after_loss(failures):
        update = {"version": 2, "is_proven": False, "has_previous": True, "failures": failures}
        return decide(spec(1), ready(1), cluster(2, "PREEMPTED", 2), **update)

    assert (after_loss(0).roll_back, after_loss(0).retry_in) == (None, 15)
    assert after_loss(2).roll_back == "replica 2 of version 2 failed: its nodes were lost"
