"""Which of the engine's locks are cleared without asking."""

import os
import socket
from datetime import datetime, timedelta, timezone

import pytest

from skyiac.engine.failures import explain_failure
from skyiac.engine.locks import LockHolder, StartedEngines

NO_PROCESS = 2**22 + 42


def holder(pid=NO_PROCESS, host=None, age=0):
    since = datetime.now(timezone.utc) - timedelta(seconds=age)
    return LockHolder("ann", host or socket.gethostname(), pid, since.strftime("%Y-%m-%dT%H:%M:%SZ"))


def message(count, *lines):
    return "\n  ".join([f"error: the stack is currently locked by {count} lock(s). Either wait", *lines])


@pytest.mark.parametrize("secret", ["42", "pid", "locked", "@", "e", "1"])
def test_a_secret_never_hides_a_lock_or_its_holder(secret):
    said = message(1, "file://a.json: created by ann@box (pid 4217) at 2030-01-02T03:04:05Z")

    error = explain_failure("s", said, [], [secret])

    assert error.holders == (LockHolder("ann", "box", 4217, "2030-01-02T03:04:05Z"),)
    assert secret not in error.message.removeprefix("s is locked by").replace("[secret]", "")


@pytest.mark.parametrize("said", [message(1, "held by 4217"), message(2, "a: created by a@b (pid 1) at 2030", "b: ?")])
def test_a_lock_with_a_holder_that_cannot_be_read_is_held(said, tmp_path):
    error = explain_failure("s", said, [], [])

    assert error.code == "locked"
    assert not StartedEngines(tmp_path, is_backend_shared=False).are_stale(error.holders)


def test_in_a_shared_backend_only_a_lock_of_an_engine_that_ran_here_is_stale(tmp_path):
    locks = StartedEngines(tmp_path)
    assert not locks.are_stale([holder()])

    for pid in (NO_PROCESS, os.getpid()):
        locks.add(pid)
    assert locks.are_stale([holder()])
    for other in (holder(age=3600), holder(host="elsewhere"), holder(NO_PROCESS + 1), holder(os.getpid())):
        assert not locks.are_stale([holder(), other])

    locks.remove(NO_PROCESS)
    assert not locks.are_stale([holder()])
