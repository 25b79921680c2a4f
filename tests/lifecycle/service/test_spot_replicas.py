import pytest

from tests.lifecycle.service.examples import NOW, VM, ZONES, cluster, decide, draining, failing, ready, spec, unrouted

A, B, C, D = ZONES
BOTH, SPOT, ON_DEMAND = (A, B, VM), (0, 1), (2,)
DYNAMIC = spec(2, templates=BOTH, dynamic_on_demand=True)
SPREAD = spec(3, templates=ZONES, spreads_spot=True)


def templates(changes):
    return [each.templates for each in changes.add]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"base_on_demand": 1}, [ON_DEMAND, SPOT]),
        ({"base_on_demand": 5}, [ON_DEMAND] * 2),
        ({"dynamic_on_demand": True}, [SPOT] * 2 + [ON_DEMAND] * 2),
        ({"dynamic_on_demand": True, "base_on_demand": 1}, [ON_DEMAND, SPOT, ON_DEMAND]),
        ({"dynamic_on_demand": True, "overprovision": 1}, [SPOT] * 3 + [ON_DEMAND] * 2),
    ],
)
def test_the_first_replicas(keys, expected):
    assert templates(decide(spec(2, templates=BOTH, **keys))) == expected


def test_a_preempted_replica_is_replaced_at_once_and_is_no_failure():
    changes = decide(DYNAMIC, ready(1, place=A), cluster(2, "PREEMPTED", place=B))
    assert (templates(changes), changes.remove) == ([SPOT, ON_DEMAND], {2: "it was preempted"})
    assert changes.rollout.failures == 0
    unproven = decide(spec(1, templates=(A,)), cluster(1, "PREEMPTED", place=A), is_proven=False, has_previous=True)
    assert (unproven.roll_back, len(unproven.add)) == (None, 1)


def test_the_backoff_of_a_failed_replica_does_not_hold_up_a_preempted_one():
    keys = {"failures": 9, "failed_at": NOW, "postponed": 1}
    assert len(decide(spec(3, templates=(A,)), ready(1), cluster(2, "PREEMPTED", place=A), **keys).add) == 1


def test_a_temporary_replica_serves_until_the_spot_one_is_ready():
    waiting = decide(DYNAMIC, ready(1, place=A), cluster(2, "PENDING", place=B), ready(3))
    assert (waiting.add, draining(waiting), waiting.is_settled) == ((), [], False)
    assert draining(decide(DYNAMIC, ready(1, place=A), ready(2, place=B), ready(3))) == [3]


@pytest.mark.parametrize("doubtful", [failing(2, 5, place=B), unrouted(ready(2, place=B))])
def test_a_moment_of_doubt_neither_adds_nor_removes_a_temporary_replica(doubtful):
    assert not decide(DYNAMIC, ready(1, place=A), doubtful).add
    assert not decide(DYNAMIC, ready(1, place=A), doubtful, cluster(3, "PENDING")).remove


def test_a_spot_replica_that_keeps_failing_gets_a_temporary_one():
    assert templates(decide(DYNAMIC, ready(1, place=A), failing(2, 40, place=B))) == [ON_DEMAND]


def test_an_edit_of_the_base_keeps_the_capacity():
    changes = decide(spec(2, templates=BOTH, base_on_demand=1), ready(1, place=A), ready(2, place=B))
    assert (templates(changes), draining(changes)) == ([ON_DEMAND], [])


def test_replicas_are_spread_only_if_asked():
    assert [each[0] for each in templates(decide(SPREAD, ready(1, place=B)))] == [0, 2]
    assert templates(decide(spec(2, templates=ZONES))) == [(0, 1, 2, 3)] * 2


def test_the_place_of_a_preemption_is_tried_last():
    changes = decide(SPREAD, cluster(1, "PREEMPTED", place=A), ready(2, place=B), ready(3, place=C))
    assert (changes.rollout.preempted, templates(changes)) == ((A.infra,), [(3, 1, 2, 0)])


def test_two_places_are_always_left():
    changes = decide(SPREAD, preempted=(D.infra, B.infra, A.infra, C.infra))
    assert [each[0] for each in templates(changes)] == [3, 1, 3]
