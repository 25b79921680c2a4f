import pytest

from tests.lifecycle.service.examples import added, cluster, decide, draining, failing, ready, spec, starting, unrouted

OLD = (ready(1), ready(2))
UPDATE = {"version": 2, "is_proven": False, "has_previous": True}
BLUE_GREEN = spec(2, update="blue_green")


def test_a_settled_service_changes_nothing():
    changes = decide(spec(2), *OLD)
    assert (changes.routes, changes.add, changes.remove) == ({1: "active", 2: "active"}, (), {})
    assert changes.is_settled


def test_ids_go_on_from_the_highest_there_has_been():
    assert added(decide(spec(2), ready(1), last_id=7)) == [8]
    assert decide(spec(2), ready(9), last_id=7).rollout.last_id == 10


def test_a_rolling_update_drains_one_old_replica_for_each_ready_one():
    assert added(decide(spec(2), *OLD, **UPDATE)) == [3, 4]
    assert draining(decide(spec(2), *OLD, starting(3, 2), starting(4, 2), **UPDATE)) == []
    changes = decide(spec(2), *OLD, ready(3, 2), starting(4, 2), **UPDATE)
    assert (draining(changes), changes.remove, changes.rollout.is_proven) == ([2], {}, True)
    assert not changes.is_settled


def test_blue_green_switches_once_and_never_back():
    half = decide(BLUE_GREEN, *OLD, ready(3, 2, "standby"), unrouted(starting(4, 2)), **UPDATE)
    assert half.routes == {1: "active", 2: "active", 3: "standby", 4: "standby"}
    switch = decide(BLUE_GREEN, *OLD, ready(3, 2, "standby"), ready(4, 2, "standby"), **UPDATE)
    assert switch.routes == {1: "draining", 2: "draining", 3: "active", 4: "active"}
    anew = map(unrouted, (*OLD, ready(3, 2), ready(4, 2)))
    assert decide(BLUE_GREEN, *anew, version=2, switched_to=switch.rollout.switched_to).routes == switch.routes


def test_blue_green_switches_early_if_the_old_version_is_down():
    changes = decide(BLUE_GREEN, failing(1, 60), failing(2, 60), ready(3, 2, "standby"), starting(4, 2), **UPDATE)
    assert changes.routes[3] == "active"


def test_an_update_during_an_update_drops_what_serves_nothing():
    between = (ready(3, 2, "standby"), cluster(4, "PENDING", 2), starting(5, 2, "standby"))
    changes = decide(BLUE_GREEN, *OLD, *between, version=3, is_proven=False)
    assert (sorted(changes.remove), added(changes)) == ([3, 4, 5], [6, 7])


def test_after_a_rollback_the_higher_version_is_the_old_one():
    changes = decide(spec(2), *OLD, cluster(3, "LAUNCHING", 2), starting(4, 2))
    assert (changes.remove, draining(changes), changes.add) == ({3: "version 1 replaces it"}, [4], ())


def test_scaling_down_takes_the_least_started_then_the_oldest_version_then_the_highest_id():
    replicas = (ready(1, 1), ready(2, 2), ready(3, 2), starting(4, 3), cluster(5, "PENDING", 3))
    gone = [decide(spec(size), *replicas, version=3) for size in (3, 2, 1)]
    assert [(draining(each), list(each.remove)) for each in gone] == [([], []), ([1], []), ([1, 3], [5])]


@pytest.mark.parametrize(
    ("in_flight", "seconds", "stream_timeout", "is_removed"),
    [(0, 0, 120, True), (1, 299, 120, False), (1, 300, 120, True), (1, 300, 900, False), (1, 900, 900, True)],
)
def test_a_draining_replica_goes_when_it_is_idle_or_its_time_is_up(in_flight, seconds, stream_timeout, is_removed):
    leaving = ready(2, traffic="draining", in_flight=in_flight, traffic_for=seconds)
    changes = decide(spec(stream_timeout=stream_timeout), ready(1), leaving)
    assert (bool(changes.remove), draining(changes)) == (is_removed, [2])


def test_a_draining_replica_is_not_brought_back():
    changes = decide(spec(2), ready(1), ready(2, traffic="draining", in_flight=1))
    assert (added(changes), draining(changes)) == ([3], [2])


def test_with_no_room_one_old_replica_goes_at_a_time():
    full = spec(2, max_at_once=2)
    first = decide(full, *OLD, **UPDATE)
    assert (draining(first), first.add) == ([2], ())
    second = decide(full, ready(1), ready(2, traffic="draining"), **UPDATE)
    assert (draining(second), list(second.remove), second.add) == ([2], [2], ())
    assert added(decide(full, ready(1), last_id=2, **UPDATE)) == [3]
    assert draining(decide(full, ready(1), starting(3, 2), **UPDATE)) == []
    assert draining(decide(full, ready(1), ready(3, 2), **UPDATE)) == [1]


@pytest.mark.parametrize("keys", [{"is_silent": True}, {"problem": "the proxy is down"}])
def test_without_a_working_front_nothing_that_may_serve_is_removed(keys):
    replicas = (ready(1), failing(2, 9000), ready(3, traffic="draining"), cluster(4, "PREEMPTED"))
    changes = decide(spec(0), *replicas, **keys)
    assert (list(changes.remove), changes.is_settled) == ([4], False)
    assert draining(changes) == ([3] if "problem" in keys else [])


@pytest.mark.parametrize("probed_for", [None, 1, 60])
def test_a_new_front_does_not_take_old_replicas_for_ones_that_never_served(probed_for):
    old = [starting(number, seconds=90_000, probed_for=probed_for, restarts=5) for number in (1, 2)]
    changes = decide(spec(2), *(old if probed_for else map(unrouted, old)), **UPDATE)
    assert (changes.routes, changes.remove) == ({1: "active", 2: "active"}, {})


def test_without_a_working_front_an_update_only_replaces_what_is_lost():
    assert added(decide(spec(2), *OLD, is_silent=True, **UPDATE)) == []
    assert added(decide(spec(2), ready(1), cluster(2, "PREEMPTED"), is_silent=True, **UPDATE)) == [3]
