import pytest

from skyiac.client.jobs import JobStatus
from skyiac.compiler.plan import Cost, Mount
from skyiac.lifecycle.phase import Incomplete, Launching, Removed, Removing, Stopped, Stopping, Up, phase_of
from skyiac.state.backend import Kind, StackId
from skyiac.state.state import StackState
from skyiac.tokens import AGENT, RECORD
from tests.support.lifecycle import plan, record, state

STOPPED, FREE = plan(stopped=True), plan(cost=Cost(hourly=0))
CASES = {
    "no stack": (StackState(StackId(Kind.CLUSTER, "train")), Incomplete()),
    "up": (state(), Up((1,))),
    "up --down": (state(record(flags=["--gpus H100", "--down"])), Up((1,), has_down_flag=True)),
    "its job's end is recorded": (state(record(outcome="FAILED")), Up((1,), JobStatus.FAILED)),
    "an unfinished up": (state(applied="earlier"), Incomplete()),
    "an unfinished stop": (state(record(STOPPED), applied="earlier"), Incomplete()),
    "an unfinished down": (state(has_agent=False), Incomplete()),
    "an unfinished down after a recovery": (state(record(attempts=1), pending=[AGENT]), Incomplete()),
    "killed as it wrote the record": (state(pending=[RECORD]), Incomplete(is_repairable=True)),
    "a failed launch": (state(record(attempts=2, tried_at=5), applied="earlier"), Launching(2, 5, (1,))),
    "recovered": (state(record(attempts=2)), Up((1,))),
    "stopped": (state(record(STOPPED)), Stopped("user")),
    "autostopped": (state(record(STOPPED, rest="stop")), Stopped("autostop")),
    "an unfinished autostop": (state(record(STOPPED, rest="stop"), applied="earlier"), Stopping()),
    "autodown, with resources": (state(record(FREE, rest="down")), Removing()),
    "autodown, with a cost": (state(record(STOPPED, rest="down"), has_agent=False), Removing()),
    "autodown, with a volume": (
        state(record(plan(cost=Cost(hourly=0), mounts=[Mount(path="/d", volume="d")]), rest="down"), has_agent=False),
        Removing(),
    ),
    "removed": (state(record(FREE, rest="down", outcome="SUCCEEDED"), has_agent=False), Removed(JobStatus.SUCCEEDED)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_phase_of(case):
    stack, phase = CASES[case]
    assert phase_of(stack) == phase
