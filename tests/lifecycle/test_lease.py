import pytest

from skyiac.errors import SkyiacError
from skyiac.lifecycle.lease import Controller, Lease, claim, release, renew


def controller(name, mode="background", version="1.9.0"):
    return Controller(name, mode, version, "ada", "laptop", 1)


A, B, WATCH, HOSTED = controller("a"), controller("b"), controller("w", "foreground"), controller("h", "hosted")
NEWER = controller("n", version="1.10.0.dev1")
HELD = Lease(A, renewed_at=100, seconds=90)


def test_a_free_or_abandoned_lease_is_taken_and_an_equal_waits():
    assert claim(Lease(), B, 30, 110, is_abandoned=False) == Lease(B, 110, 30)
    assert claim(HELD, B, 30, 110, is_abandoned=True) == Lease(B, 110, 30)
    assert claim(HELD, B, 30, 110, is_abandoned=False) == HELD


def test_the_best_of_those_who_outrank_the_holder_is_handed_the_lease():
    lease, successors = HELD, []
    for each in (HOSTED, WATCH, NEWER, HOSTED):
        lease = claim(lease, each, 90, 110, is_abandoned=False)
        successors.append(lease.successor)

    assert (successors, lease.holder, lease.renewed_at) == ([HOSTED, HOSTED, NEWER, NEWER], A, 100)
    assert release(lease, A, 120) == Lease(NEWER, 120, 90)
    assert release(lease, NEWER, 120) == HELD


@pytest.mark.parametrize("lease", [Lease(), Lease(B, 100, 90)])
def test_one_that_has_lost_the_lease_neither_renews_nor_releases_it(lease):
    assert renew(lease, A, {"train": "stuck"}, ("train",), 200) == release(lease, A, 200) == lease


@pytest.mark.parametrize(
    ("unchanged_for", "now", "has_expired"), [(0, 700, False), (89, 700, False), (91, 0, True), (0, 86400, True)]
)
def test_a_clock_that_is_minutes_off_neither_shortens_nor_lengthens_a_lease(unchanged_for, now, has_expired):
    assert HELD.has_expired(unchanged_for, now) == has_expired


def test_its_format():
    holder = {"id": "a", "mode": "background", "version": "1.9.0", "user": "ada", "host": "laptop", "pid": 1}
    stored = {"format": 1, "holder": holder, "renewed_at": 100, "seconds": 90, "successor": None, "problems": {}}

    assert (HELD.to_json(), Lease.from_json({})) == (stored | {"failing": []}, Lease())
    assert Lease.from_json(stored | {"failing": ["train"]}).failing == ("train",)
    assert Lease.from_json(stored | {"added": 1, "holder": holder | {"added": 1}}) == HELD
    with pytest.raises(SkyiacError, match="newer skyiac"):
        Lease.from_json(stored | {"format": 2})
