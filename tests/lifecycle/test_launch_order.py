from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyiac.lifecycle.launch_order import MOST_AT_ONCE, Claim, Contender, Progress, find_holds, progress_of
from skyiac.lifecycle.phase import Launching, Pending, Up
from tests.support.lifecycle import plan, record

DUE, LAUNCHING, BACKOFF = Progress


def queued(name, priority=500, at=0, *, progress=DUE, claims=(), fallbacks=(), **keys):
    contender = Contender.of(plan(name, priority=priority, **keys), fallbacks)
    return replace(contender, queued_at=at, progress=progress, is_short=progress is BACKOFF, claims=claims)


def room(free, amount=1, limit="clusters", **keys):
    return (Claim(limit, amount, free, f"no room under {limit}" if amount > free else None, **keys),)


def reasons(*contenders):
    return {name: hold.reason for name, hold in find_holds(contenders).items()}


@pytest.mark.parametrize("progress", Progress)
def test_only_a_more_urgent_cluster_that_may_want_the_same_nodes_goes_ahead(progress):
    def hold_for(**keys):
        return find_holds([queued("own"), queued("other", progress=progress, **{"priority": 100, **keys})]).get("own")

    assert hold_for().reason == "it is behind other (priority 100)"
    assert hold_for().is_brief == (progress is not BACKOFF)
    assert hold_for(cloud="nebius", fallbacks=[plan()])
    assert not any(hold_for(**keys) for keys in ({"priority": 900}, {"gpu": "L4"}, {"cloud": "x"}, {"region": "eu"}))


def test_equals_go_side_by_side_until_one_finds_no_capacity_and_then_by_age():
    assert reasons(queued("old", at=1, progress=LAUNCHING), queued("new", at=2)) == {}
    assert list(reasons(queued("older", at=0), queued("old", at=1, progress=BACKOFF), queued("new", at=2))) == ["new"]


def test_a_recovery_waits_for_no_equal():
    assert reasons(queued("old", progress=BACKOFF), queued("a", at=None, progress=BACKOFF), queued("b", at=None)) == {
        "old": "it is behind a (priority 500)"
    }


def test_the_last_room_goes_by_priority_and_then_age_whatever_the_nodes():
    one = room(free=1)
    contenders = [queued("late", 900, 0, claims=one), queued("new", 100, 2, claims=one, gpu="L4")]

    assert reasons(*contenders, queued("old", 100, 1, claims=one, gpu="T4")) == {
        "new": "it is behind old (priority 100)",
        "late": "it is behind new (priority 100)",
    }


def test_a_small_launch_does_not_pass_a_large_one_under_the_same_limit():
    large, small = queued("large", 100, claims=room(4, 8)), queued("small", claims=room(4, 1), gpu="L4")
    under_another, recovery = queued("other", claims=room(4, limit="theirs")), queued("recovery", 900, None, gpu="T4")

    assert reasons(large, small, under_another, recovery) == {
        "large": "no room under clusters",
        "small": "it is behind large (priority 100)",
    }


def test_one_that_can_never_fit_holds_nobody_back():
    assert list(reasons(queued("huge", 0, claims=room(4, 9, can_fit=False)), queued("own", claims=room(4)))) == ["huge"]


def test_one_that_waits_for_nodes_keeps_its_room_only_while_they_are_being_launched():
    def held(progress):
        first, second = queued("first", 1, progress=progress), queued("second", 2, claims=room(1))
        return list(reasons(first, second, queued("third", 3, claims=room(1), gpu="L4")))

    assert (held(LAUNCHING), held(BACKOFF)) == (["second", "third"], ["second"])


def test_only_so_many_queued_launches_go_at_once_and_they_hold_up_no_recovery():
    contenders = [queued(f"c{at}", at=at, progress=LAUNCHING if at > 17 else DUE) for at in range(20)]
    contenders += [queued("plain", at=None, progress=LAUNCHING), queued("recovery", 900, None, gpu="L4")]

    assert list(reasons(*contenders)) == [f"c{at}" for at in range(MOST_AT_ONCE - 2, 18)]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("AB"), st.integers(1, 3)), max_size=12), st.integers(0, 6))
def test_what_is_let_through_fits_and_passes_nobody(asked, free):
    contenders = [
        queued(f"c{at}", priority, at, gpu=gpu, claims=room(free, amount))
        for at, (priority, gpu, amount) in enumerate(asked)
    ]

    holds = find_holds(contenders)

    going = [each for each in contenders if each.name not in holds]
    assert sum(each.claims[0].amount for each in going) <= free
    assert not any(each.is_behind(other) for each in going for other in going)
    for held in (each for each in contenders if each.name in holds and not holds[each.name].is_brief):
        assert all(each.rank < held.rank for each in going)
    if contenders and (first := min(contenders, key=lambda each: each.rank)).claims[0].amount <= free:
        assert first in going


@pytest.mark.parametrize(
    ("phase", "locked_for", "progress"),
    [
        (Pending(""), None, DUE),
        (Pending("", attempts=1, tried_at=9999), None, BACKOFF),
        (Pending("", attempts=1, tried_at=0), None, DUE),
        (Pending("", attempts=1, errors=1), None, None),
        (Pending(""), 1, LAUNCHING),
        (Pending(""), 500, None),
        (Pending("", is_begun=True), 500, LAUNCHING),
        (Launching(1, 9000), None, BACKOFF),
        (Launching(1, 0), None, None),
        (Up(), None, None),
    ],
)
def test_who_counts_as_launching(phase, locked_for, progress):
    assert progress_of(record().summary, phase, locked_for, now=10_000) is progress


def test_a_replica_waits_for_no_other_of_its_service():
    def replica(name, service, **keys):
        return replace(queued(name, **keys), service=service)

    spot = replica("web.1", "web", at=1, progress=BACKOFF)

    assert list(reasons(spot, replica("web.2", "web", at=2), replica("api.1", "api", at=3))) == ["api.1"]
