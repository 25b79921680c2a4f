import threading

from skyiac.periodic import every
from tests.support.waiting import eventually


def test_it_goes_on_after_a_failure():
    calls = []

    def fail():
        calls.append(True)
        raise OSError

    with every(0.001, fail, ignoring=OSError, join=True):
        eventually(lambda: len(calls) >= 3)


def test_no_call_outlasts_a_block_that_joins():
    callers = []

    with every(0.001, lambda: callers.append(threading.current_thread()), ignoring=OSError, join=True):
        eventually(lambda: callers)

    assert not callers[0].is_alive()
