import os

import pytest

from skyiac.engine.checkpoints import Checkpoint
from skyiac.home import write_private
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.state_cache import StateCache
from skyiac.state.store import Store
from tests.support.lifecycle import plan, record, state

A, B = (StackId(Kind.CLUSTER, name) for name in "ab")


@pytest.fixture
def store(tmp_path):
    return Store(Backend(f"file://{tmp_path}"), OperationContext())


def write(store, stack, applied="one"):
    path = store.backend.checkpoints(stack.kind).file(stack.name)
    write_private(path, Checkpoint(stack.name, state(record(plan(stack.name)), applied=applied).deployment).to_bytes())
    os.utime(path, (0, 0))
    return path


def test_a_stack_is_parsed_again_after_any_change_though_its_size_and_time_stay(store):
    cache, path = StateCache(), write(store, A)
    first = cache.last_seen(store, A)
    assert cache.last_seen(store, A) is first

    write(store, A, applied="two")
    assert cache.last_seen(store, A) == store.last_seen(A) != first
    path.unlink()
    assert not cache.last_seen(store, A).exists


def test_a_full_cache_keeps_what_it_has_until_that_is_gone(store):
    cache = StateCache(max(write(store, stack).stat().st_size for stack in (A, B)))

    def is_kept(stack):
        return cache.last_seen(store, stack) is cache.last_seen(store, stack)

    assert [is_kept(A), is_kept(B), is_kept(A)] == [True, False, True]
    cache.keep_only({"b"})
    assert is_kept(B)
