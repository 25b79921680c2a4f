"""Kills `up` and `down` at seeded points. The same command must then finish the work."""

import random
import signal
import time
from contextlib import suppress
from subprocess import TimeoutExpired

import psutil
import pytest

from tests.support.cli import local_task
from tests.support.processes import kill, kill_with_children, processes_under

TASK = local_task("c", workdir="code", setup="echo set up", run="echo run >> ~/runs; cat ~/runs")
UP, DOWN = ("up", "t.yaml", "-y"), ("down", "c", "-y")


def _kill_the_engine(command):
    with suppress(psutil.NoSuchProcess):
        kill(psutil.Process(command.pid).children())


WAYS = [
    kill_with_children,
    lambda command: command.kill(),
    _kill_the_engine,
    lambda command: command.send_signal(signal.SIGINT),
]


def _interrupt(skyiac, arguments, seed, steps):
    """Waits for a seeded line of progress, and then for a seeded share of the time that it took to come."""
    chance, began = random.Random(seed), time.monotonic()
    command = skyiac.start(*arguments)
    step = steps[seed % len(steps)]
    assert any(step in line for line in command.stderr)
    is_long_wait = step == steps[0]  # The engine starts, and the stack is made and recorded.
    with suppress(TimeoutExpired):
        command.wait(chance.uniform(0, 1.2 if is_long_wait else 0.1) * (time.monotonic() - began))
    chance.choices(WAYS, weights=[4, 1, 1, 1])[0](command)
    command.communicate()


def _seeds(count, by_default):
    return [pytest.param(seed, marks=() if seed in by_default else pytest.mark.full) for seed in range(count)]


def _assert_nothing_is_left(skyiac):
    assert (skyiac.node_directories(), processes_under(skyiac.home), skyiac.clusters()) == ([], [], {})


@pytest.fixture
def user(skyiac):
    skyiac.write("code/file", "text")
    skyiac.write("t.yaml", TASK)
    return skyiac


@pytest.mark.parametrize("seed", _seeds(30, by_default=(0, 2, 3)))
def test_up(user, seed):
    _interrupt(user, UP, seed, ["to create", "creating Node", "creating Agent", "creating Job", "to create"])

    assert user(*UP).out == "set up\nrun\n"

    (node,) = user.node_directories()
    assert (node / "home/runs").read_text() == "run\n"
    assert list(user.jobs("c")) == [1]
    status = user.clusters()["c"]
    assert status["status"] == "UP"
    if seed % 3 == 0:
        user(*DOWN)
        _assert_nothing_is_left(user)


@pytest.mark.parametrize("seed", _seeds(10, by_default=(1,)))
def test_down(user, seed):
    user(*UP)
    _interrupt(user, DOWN, seed, ["to delete", "deleting Agent", "deleting Node", "deleted Node"])

    user(*DOWN)

    _assert_nothing_is_left(user)
    assert [(job["id"], job["status"]) for job in user.json("jobs")] == [(1, "SUCCEEDED")]
    assert user("logs", "c", 1).out == "set up\nrun\n"
