import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skyiac.client.service.messages import LoadSample, history_for
from skyiac.lifecycle.service.load import History, Load
from skyiac.state.service_summary import Template
from tests.lifecycle.service.examples import NOW, cluster, decide, history, ready, spec, starting

BY_QPS = spec(1, 10, target_qps=2)
FROM_ZERO = spec(0, 3, target_qps=2)
IDLE = history((1320, 0))
L4, A100 = Template("a", accelerator="L4:1"), Template("b", accelerator="A100:1")


def target(wanted, size, *stretches, **keys):
    replicas = [ready(number + 1) for number in range(size)]
    return decide(wanted, *replicas, size=size, load=history(*stretches), **keys).target


@pytest.mark.parametrize(
    ("size", "stretches", "expected"),
    [
        pytest.param(1, [(400, 7)], 4, id="a need that held"),
        pytest.param(1, [(400, 6)], 3, id="an exact multiple"),
        pytest.param(1, [(200, 5), (200, 15)], 3, id="only as far as it held"),
        pytest.param(1, [(400, 1), (200, 15)], 1, id="a spike"),
        pytest.param(1, [(200, 9), (70, 1), (130, 9)], 1, id="a need with a gap"),
        pytest.param(1, [(200, 9)], 1, id="too short a history to grow"),
        pytest.param(1, [(400, 99)], 10, id="the maximum"),
        pytest.param(6, [(1300, 1)], 1, id="a load that stayed low"),
        pytest.param(6, [(200, 1), (100, 7), (1000, 1)], 4, id="only to the peak"),
        pytest.param(6, [(1100, 0)], 6, id="too short a history to shrink"),
        pytest.param(3, [(1300, 3.9)], 3, id="just under a boundary"),
        pytest.param(3, [(1300, 3.6)], 2, id="well under a boundary"),
        pytest.param(3, [(1300, 0)], 1, id="the minimum"),
    ],
)
def test_the_size_follows_the_requests_a_second(size, stretches, expected):
    assert target(BY_QPS, size, *stretches) == expected


def test_without_delays_one_second_of_history_is_no_average():
    hasty = spec(1, 10, target_qps=0.5, upscale_delay=0, downscale_delay=0)
    assert decide(hasty, ready(1), load=(LoadSample(0, 1, 5, 0),)).target == 1
    assert target(hasty, 4, (10, 0)) == 4
    assert target(hasty, 4, (60, 0)) == 1


def test_with_two_targets_the_larger_need_wins():
    both = spec(1, 10, target_qps=2, target_in_flight=8)
    assert target(both, 1, (400, 1, 33)) == 5
    assert target(both, 1, (400, 5, 1)) == 3
    assert target(spec(1, 10, target_in_flight=8), 1, (400, 99, 9)) == 2


@pytest.mark.parametrize(
    ("places", "qps", "expected"),
    [((L4, L4), 13, 3), ((L4, L4, L4), 13, 4), ((A100, L4), 11, 2), ((A100, L4, L4), 9, 1), ((L4, L4, A100), 9, 3)],
)
def test_each_replica_counts_with_the_rate_of_its_accelerator(places, qps, expected):
    mixed = spec(1, 10, (L4, A100), target_qps={"L4:1": 2, "A100:1": 10, "H100:8": 500})
    replicas = [ready(number, place=place) for number, place in enumerate(places, 1)]
    assert decide(mixed, *replicas, size=len(places), load=history((1300, qps))).target == expected


def test_the_loss_of_slow_replicas_does_not_shrink_the_service():
    mixed = spec(1, 10, (L4, A100), target_qps={"L4:1": 2, "A100:1": 10})
    assert decide(mixed, ready(1, place=L4), size=4, load=history((1300, 7))).target == 4


def test_edits_of_the_bounds_act_at_once_and_overprovision_comes_on_top():
    assert target(spec(4, 10, target_qps=2), 1) == 4
    assert target(spec(1, 2, target_qps=2), 6, (400, 99)) == 2
    assert target(spec(1, 3, target_qps=2, overprovision=2), 1, (400, 99)) == 5


def test_a_size_that_was_lost_is_taken_from_the_replicas():
    assert decide(BY_QPS, ready(1), ready(2), ready(3), size=0, resized_at=0).target == 3


def test_an_update_keeps_the_size():
    changes = decide(BY_QPS, ready(1), ready(2), ready(3), size=3, version=2, is_proven=False)
    assert len(changes.add) == 3


def test_without_a_report_the_size_stays():
    assert target(BY_QPS, 4, (1300, 0), is_silent=True) == 4
    assert target(BY_QPS, 4, (1300, 0), problem="the proxy is down") == 4


def test_one_request_leaves_zero():
    assert decide(FROM_ZERO, load=IDLE).target == 0
    assert decide(FROM_ZERO, waiting=1).target == 1
    assert decide(FROM_ZERO, load=history((10, 0.1), (600, 0))).target == 1


def test_a_request_that_gave_up_long_before_the_round_leaves_zero_only_once():
    hasty, load = spec(0, 3, target_qps=2, downscale_delay=5), history((10, 0.1), (170, 0))
    assert decide(hasty, load=load, resized_at=NOW - 600).target == 1
    assert decide(hasty, load=load, resized_at=NOW - 100).target == 0


@pytest.mark.parametrize(
    ("replica", "expected"),
    [
        (cluster(1, "PENDING"), 1),
        (starting(1, seconds=900), 1),
        (ready(1, since=200), 1),
        (ready(1, in_flight=1), 1),
        (ready(1, since=300), 0),
        (cluster(1, "PREEMPTED"), 0),
    ],
)
def test_it_goes_to_zero_only_when_its_replica_had_its_chance_and_is_idle(replica, expected):
    assert decide(FROM_ZERO, replica, size=1, load=IDLE).target == expected


def test_a_kill_before_the_launch_does_not_undo_the_wake():
    assert decide(FROM_ZERO, size=1, resized_at=NOW - 20, load=IDLE).target == 1


def test_a_version_is_tried_even_at_zero():
    assert decide(FROM_ZERO, load=IDLE, is_proven=False).target == 1
    assert decide(spec(0), is_proven=False).is_settled


@settings(max_examples=25)
@given(st.lists(st.integers(0, 50), min_size=1, max_size=20))
def test_the_averages_do_not_depend_on_the_length_of_a_sample(rates):
    coarse = [LoadSample(0, 25, 25 * rate, rate) for rate in rates]
    fine = [LoadSample(0, 1, rate, rate) for rate in rates for _ in range(25)]
    recent = sum(sample.requests for sample in fine[-60:]) / 60
    assert History(coarse).averages(0) == History(fine).averages(0) == [Load(*[pytest.approx(recent)] * 2)]


@settings(max_examples=40)
@given(st.integers(1, 10), st.lists(st.tuples(st.sampled_from([50, 400, 1300]), st.integers(0, 25)), max_size=3))
def test_more_load_never_asks_for_less_and_a_second_round_asks_for_the_same(size, stretches):
    once = target(BY_QPS, size, *stretches)
    assert target(BY_QPS, size, *((seconds, qps + 1) for seconds, qps in stretches)) >= once
    assert target(BY_QPS, once, *stretches) == once


def test_the_history_covers_the_longer_delay_and_its_first_average():
    assert history_for(3000, 1200) > 3060
