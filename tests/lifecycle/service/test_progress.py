"""When an `up` stops waiting, and when the controller looks again soon."""

import pytest

from skyiac.lifecycle.service.progress import is_moving, may_wake, serving, why_waiting
from skyiac.lifecycle.service.reconcile import reconcile
from tests.lifecycle.service.examples import NOW, cluster, ready, situation, spec, starting


@pytest.mark.parametrize(
    ("second", "moves"),
    [
        (ready(2), False),
        (cluster(2, "PENDING", detail="no capacity"), False),
        (cluster(2, "PENDING"), True),
        (cluster(2, "LAUNCHING"), True),
        (starting(2), True),
        (ready(2, traffic="draining", in_flight=1), True),
    ],
)
def test_a_service_moves_while_a_replica_needs_only_time(second, moves):
    service, front = situation(spec(2), ready(1), second)

    assert is_moving(service, front, reconcile(service, front, NOW)) == moves
    assert why_waiting(service) == second[0].detail


@pytest.mark.parametrize(("wanted", "wakes"), [(spec(0, 3, target_qps=1), True), (spec(0), False), (spec(1), False)])
def test_only_a_service_that_has_scaled_to_zero_can_be_woken(wanted, wakes):
    service, front = situation(wanted)

    assert may_wake(service, reconcile(service, front, NOW)) == wakes


def test_a_ready_replica_on_standby_does_not_serve():
    pairs = ready(1), ready(2), ready(3, version=2, traffic="standby"), cluster(4, "PENDING", 2, detail="no quota")

    assert serving(*situation(spec(2, update="blue_green"), *pairs, version=2)) == 0
