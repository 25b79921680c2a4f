"""Which of the engine's locks are cleared without asking."""

import os
import socket
from datetime import datetime, timedelta, timezone

import pytest

from skyiac.engine.failures import explain_failure
from skyiac.engine.locks import LockInfo, StartedEngines

NO_PROCESS = 2**22 + 42


def lock(pid=NO_PROCESS, host=None, age=0):
    since = datetime.now(timezone.utc) - timedelta(seconds=age)
    return LockInfo("ann", host or socket.gethostname(), pid, since.strftime("%Y-%m-%dT%H:%M:%SZ"))


def message(count, *lines):
    return "\n  ".join([f"error: the stack is currently locked by {count} lock(s). Either wait", *lines])


@pytest.mark.parametrize("secret", ["42", "pid", "locked", "@", "e", "1"])
def test_a_secret_never_hides_a_lock_or_who_took_it(secret):
    text = message(1, "file://a.json: created by ann@box (pid 4217) at 2030-01-02T03:04:05Z")

    error = explain_failure("s", text, [], [secret])

    assert error.locks == (LockInfo("ann", "box", 4217, "2030-01-02T03:04:05Z"),)
    assert secret not in error.message.removeprefix("s is locked by").replace("[secret]", "")


@pytest.mark.parametrize("text", [message(1, "held by 4217"), message(2, "a: created by a@b (pid 1) at 2030", "b: ?")])
def test_a_lock_that_cannot_be_read_is_held(text, tmp_path):
    error = explain_failure("s", text, [], [])

    assert error.code == "locked"
    assert not StartedEngines(tmp_path, is_backend_shared=False).are_stale(error.locks)


def test_in_a_shared_backend_only_a_lock_of_an_engine_that_ran_here_is_stale(tmp_path):
    started = StartedEngines(tmp_path)
    assert not started.are_stale([lock()])

    for pid in (NO_PROCESS, os.getpid()):
        started.add(pid)
    assert started.are_stale([lock()])
    for other in (lock(age=3600), lock(host="elsewhere"), lock(NO_PROCESS + 1), lock(os.getpid())):
        assert not started.are_stale([lock(), other])

    started.remove(NO_PROCESS)
    assert not started.are_stale([lock()])
