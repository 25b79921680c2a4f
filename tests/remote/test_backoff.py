"""The retries and paging that every cloud's client uses, on a clock that only `sleep` moves."""

import math
from types import SimpleNamespace

import pytest

from skyiac.errors import SkyiacError
from skyiac.targets.common.api import backoff
from skyiac.targets.common.api.backoff import Backoff, TransientError, retry, tries
from skyiac.targets.common.api.paging import pages

BUSY = SkyiacError("service-unavailable", "busy")


@pytest.fixture(autouse=True)
def sleeps(monkeypatch):
    slept = []
    monkeypatch.setattr(backoff, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept)))
    return slept


def failing(*failures):
    """Returns an attempt that raises each of these in turn, and then succeeds."""
    left = list(failures)

    def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt


def http(status, retry_after=None):
    return TransientError.from_http(BUSY, status, {"Retry-After": retry_after} if retry_after else {})


@pytest.mark.parametrize(("retries", "longest"), [(0, 0.2), (1, 0.32), (5, 2.1), (8, 8), (10_000, 8)])
def test_delays_grow_up_to_a_limit_and_have_jitter(retries, longest):
    delays = {Backoff(math.inf).delay(retries, 0) for _ in range(50)}
    assert len(delays) > 1
    assert all(longest * 0.49 <= delay <= longest * 1.01 for delay in delays)


def test_a_transient_failure_is_retried_and_any_other_is_raised_at_once(sleeps):
    assert retry(failing(http(503), TransientError(BUSY)), Backoff(90)) == "done"
    with pytest.raises(SkyiacError, match="refused"):
        retry(failing(SkyiacError("cloud-refused", "refused")), Backoff(90))
    assert len(sleeps) == 2


def test_retries_end_at_the_timeout_with_the_last_error(sleeps):
    first = TransientError(SkyiacError("service-unavailable", "first"))
    with pytest.raises(SkyiacError) as raised:
        retry(failing(first, *[http(503)] * 1000), Backoff(90))
    assert raised.value is BUSY
    assert sum(sleeps[:-1]) < 90 <= sum(sleeps)


@pytest.mark.parametrize(("limits", "retries"), [(Backoff(0), 0), (Backoff(math.inf, max_retries=10), 10)])
def test_the_number_of_retries_is_bounded(sleeps, limits, retries):
    with pytest.raises(SkyiacError):
        retry(failing(*[http(503)] * 11), limits)
    assert len(sleeps) == retries


@pytest.mark.parametrize(("header", "seconds"), [("30", 30), ("0", 0), ("-1", 0), ("soon", 0)])
def test_no_retry_comes_before_retry_after(sleeps, header, seconds):
    assert retry(failing(http(429, header)), Backoff(90)) == "done"
    assert seconds < sum(sleeps) <= seconds + 0.2


@pytest.mark.parametrize("header", ["90", "9" * 5000], ids=["the timeout", "huge"])
def test_a_retry_after_beyond_the_timeout_is_not_waited_for(sleeps, header):
    with pytest.raises(SkyiacError):
        retry(failing(http(429, header)), Backoff(90))
    assert sleeps == []


@pytest.mark.parametrize("failure", [http(500), http(503, "1"), TransientError(BUSY)])
def test_what_is_not_idempotent_is_repeated_only_if_it_had_no_effect(sleeps, failure):
    with pytest.raises(SkyiacError):
        retry(failing(http(429), failure), Backoff(90), idempotent=False)
    assert len(sleeps) == 1


def test_polling_looks_at_once_and_again_after_the_timeout(sleeps):
    assert list(tries(0)) == [0]
    times = [sum(sleeps) for _ in tries(60)]
    assert times[0] == 0
    assert times[-2] < 60 <= times[-1]


@pytest.mark.parametrize("end", [None, ""])
def test_only_a_missing_token_ends_a_list(end):
    served = {None: ([1], "a"), "a": ([], "b"), "b": ([2], end)}
    assert list(pages(served.get, BUSY)) == [[1], [], [2]]


def test_a_list_whose_tokens_repeat_is_incomplete():
    served = {None: ([1], "a"), "a": ([2], "b"), "b": ([3], "a")}
    with pytest.raises(SkyiacError, match="busy"):
        list(pages(served.get, BUSY))
