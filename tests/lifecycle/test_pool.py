from dataclasses import replace

import pytest

from skyiac.client.jobs import JobStatus
from skyiac.client.pool_load import PoolLoad, WorkerLoad
from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import AutostopPlan, Cost, PoolPlan
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health, Launch, Resize, Stop, Wait
from skyiac.lifecycle.decide import LOCKED
from skyiac.lifecycle.needs import why_controller_is_needed
from skyiac.lifecycle.observation import Nodes, NodeState, Observation, needs_own_jobs, needs_target
from skyiac.lifecycle.parents import next_action
from skyiac.lifecycle.phase import Incomplete, Launching, Up, phase_of
from skyiac.lifecycle.status import describe
from skyiac.state.resize import ResizeRecord
from skyiac.tokens import AGENT
from tests.support.lifecycle import agent, plan, record, state

NOW, BUSY, DUE = 100_000, None, 1200
UP = Up((1,), JobStatus.SUCCEEDED)
NO_CAPACITY = ResizeRecord(failures=1, failed_at=NOW, was_growing=True, problem="no capacity")


def pool(*nodes, least=1, from_end=False, **keys):
    sizes = {"min_nodes": least, "max_nodes": 5, "nodes": (), "shrinks_from_end": from_end}
    planned = PoolPlan(**sizes, upscale_delay=300, downscale_delay=DUE, max_cost=Cost(hourly=50))
    return plan(pool=planned, **keys).resized(nodes)


def observed(*workers, joined=None, **load):
    """A worker is its `WorkerLoad`, or for how long it has been idle."""
    loads = [each if isinstance(each, WorkerLoad) else WorkerLoad(rank, each) for rank, each in enumerate(workers, 1)]
    joined = joined or (True,) * (1 + len(loads))
    return Observation(agent(JobStatus.RUNNING, joined=joined, pool=PoolLoad(tuple(loads), **load)))


def when(planned, observation, resize=None, now=NOW):
    return next_action(record(planned).summary, replace(UP, resize=resize), observation, now)


def short_of(count, *workers, waited=300):
    return observed(*workers, missing_nodes=count, widest_waiting=1, waiting_seconds=waited)


def test_a_healthy_pool_needs_a_controller_but_only_one_call_of_its_agent():
    summary, answer = record(pool(0, 1)).summary, observed(BUSY).agent
    assert when(pool(0, 1), observed(BUSY)) == Wait()
    assert not needs_target(UP, answer)
    assert not needs_own_jobs(summary, UP, answer)
    assert "workers" in why_controller_is_needed(summary, UP)
    assert why_controller_is_needed(record(pool(*range(5), least=5)).summary, UP) is None


def test_it_grows_after_the_delay_within_its_bounds_and_fills_gaps_first():
    assert when(pool(0), short_of(2, waited=299)) == Wait()
    assert when(pool(0), short_of(2)) == Resize((0, 1, 2), "waiting jobs need 2 more workers", takes_turn=True)
    assert when(pool(0, 3), short_of(9, WorkerLoad(3))).nodes == (0, 1, 2, 3, 4)
    assert when(pool(0, 3), short_of(1, WorkerLoad(3))).nodes == (0, 1, 3)
    assert when(pool(*range(5)), short_of(1, *[BUSY] * 4)) == Wait()


@pytest.mark.parametrize(("widest", "waited", "takes_turn"), [(3, 3599, True), (3, 3600, False), (1, 9999, True)])
def test_growth_waits_for_its_turn_unless_a_job_has_long_been_too_wide_for_the_pool(widest, waited, takes_turn):
    action = when(pool(0), observed(missing_nodes=2, widest_waiting=widest, waiting_seconds=waited))
    assert action.takes_turn == takes_turn


@pytest.mark.parametrize(
    ("options", "idle", "left"),
    [
        ({}, (DUE, BUSY, DUE), (0, 2)),
        ({}, (DUE, DUE - 1, BUSY), (0, 2, 3)),
        ({"least": 3}, (DUE, DUE, DUE), (0, 1, 2)),
        ({"least": 3}, (WorkerLoad(1, 0, is_broken=True), DUE, DUE), (0, 2, 3)),
        ({"from_end": True}, (DUE, BUSY, DUE), (0, 1, 2)),
        ({"from_end": True}, (DUE, DUE, BUSY), None),
        ({"least": 4}, (DUE, DUE, DUE), None),
    ],
)
def test_it_removes_the_workers_that_have_been_idle_for_the_delay(options, idle, left):
    action = when(pool(0, 1, 2, 3, **options), observed(*idle))
    assert action.nodes == left if left else action == Wait()


def test_an_idle_worker_stays_for_a_wide_job_that_waits():
    assert when(pool(0, 1), observed(DUE, widest_waiting=2)) == Wait()


def test_after_a_failure_it_backs_off_and_then_asks_for_fewer_and_other_nodes_but_still_shrinks():
    waits = when(pool(0), short_of(4), NO_CAPACITY, NOW + 5)
    assert (waits.health, waits.retry_in, "no capacity" in waits.message) == (Health.OK, 10, True)
    sizes = [when(pool(0), short_of(4), replace(NO_CAPACITY, failures=each), NOW + 300).nodes for each in (1, 2, 99)]
    assert sizes == [(0, 2, 3), (0, 3), (0, 4)]
    assert when(pool(0, from_end=True), short_of(4), NO_CAPACITY, NOW + 15).nodes == (0, 1, 2)
    assert when(pool(0, 1), observed(DUE), NO_CAPACITY).nodes == (0,)


def test_status_tells_of_a_failed_growth_while_it_matters():
    summary, phase = record(pool(0)).summary, replace(UP, resize=NO_CAPACITY)
    assert describe(summary, phase, short_of(1)) == ("UP", "it could not grow, and tries again: no capacity")
    assert describe(summary, phase, observed()) == ("UP", None)


@pytest.mark.parametrize(
    ("planned", "workers", "left"),
    [
        ((0, 1, 2), (), (0,)),
        ((0, 1, 2), (BUSY, WorkerLoad(2, 0, is_admitted=False)), (0, 1)),
        ((0, 1, 2), (BUSY, BUSY), (0, 1, 2)),
        ((0,), (0, 0), (0,)),
    ],
)
def test_an_interrupted_resize_is_repaired_to_the_planned_workers_that_are_ready(planned, workers, left):
    action = when(pool(*planned), observed(*workers), replace(NO_CAPACITY, run="run"))
    assert (action.nodes, action.is_repair) == (left, True)


def test_a_pool_is_up_during_a_resize_but_not_during_a_command_that_came_after_it():
    resizing = record(pool(0, 1), resize=ResizeRecord("run"))
    assert phase_of(state(resizing, applied="earlier", pending=[AGENT])).resize == ResizeRecord("run")
    assert phase_of(state(replace(resizing, run="later"), applied="earlier")) == Incomplete()
    assert phase_of(state(resizing, applied="earlier", has_agent=False)) == Incomplete()


def test_a_lost_worker_is_given_up_if_the_pool_can_spare_it_and_else_launched():
    preempted = Nodes(frozenset({"train-head", "train-worker-1"}), off={"train-worker-1": NodeState.PREEMPTED})

    def lost(idle):
        return replace(observed(WorkerLoad(1, idle, is_broken=True), joined=(True, False)), nodes=preempted)

    assert when(pool(0, 1), lost(BUSY)).health is Health.WAITING
    assert when(pool(0, 1), lost(0)) == Resize((0,), "it lost 1 worker")
    assert isinstance(when(pool(0, 1, least=2), lost(0)), Launch)


@pytest.mark.parametrize(
    ("options", "down", "left"),
    [
        ({}, (1, 2, 4), (0,)),
        ({}, (2,), (0, 1, 4)),
        ({}, (), None),
        ({"least": 2}, (1, 2, 4), (0, 1)),
        ({"least": 2}, (1, 2), (0, 4)),
        ({"least": 4}, (1, 2, 4), None),
        ({"from_end": True}, (1, 4), (0, 1, 2)),
    ],
)
@pytest.mark.parametrize("phase", [Up((1,)), Launching(1, 0, (1,))])
def test_a_pool_whose_head_was_preempted_gets_back_only_the_workers_that_it_must_have(options, down, left, phase):
    names = {0: "train-head"} | {number: f"train-worker-{number}" for number in (1, 2, 4)}
    nodes = Nodes(frozenset(names.values()), off={names[number]: NodeState.PREEMPTED for number in (0, *down)})
    observation = Observation(SkyiacError("unreachable", "no answer"), nodes=nodes)

    action = next_action(record(pool(*names, **options)).summary, phase, observation, NOW)

    assert (type(action), action.nodes) == (Launch, left)


def test_a_lock_an_autostop_and_a_silent_head_come_before_any_resize():
    planned, unfinished = pool(0, 1, autostop=AutostopPlan(idle_minutes=1)), ResizeRecord("run")
    stopping = replace(observed(DUE).agent, autostop=StatusReport("stop", NOW, {}))
    assert when(planned, Observation(is_locked=True), unfinished) == LOCKED
    assert isinstance(when(planned, Observation.of_agent(stopping), unfinished), Stop)
    assert isinstance(when(planned, Observation(SkyiacError("unreachable", "no answer")), unfinished), Wait)
