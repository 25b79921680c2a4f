"""A cluster that has stopped itself for lack of a worker or of its head."""

from dataclasses import replace

import pytest

from skyiac.client.jobs import JobStatus
from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import AutostopPlan, GroupPlan, IdleScripts
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Cause, Health, Launch, RecordProgress, Remove
from skyiac.lifecycle.decide import decide
from skyiac.lifecycle.observation import NodeState, Observation
from skyiac.lifecycle.phase import Up
from skyiac.lifecycle.records import for_launch
from skyiac.lifecycle.status import describe
from tests.support.lifecycle import agent, nodes, plan, record

STOPPED, PREEMPTED, POWERED_OFF, LOST = NodeState
UP, NOW = Up((1,)), 5000
STALLED = StatusReport("busy", 1000, {}, missing_workers=(1,))
SPOT_TPU = {
    "idle_scripts": IdleScripts(halts_without_head=True, deletes_nodes=True),
    "autostop": AutostopPlan(idle_minutes=5, down=True),
    "use_spot": True,
}


def seen(*states, report=STALLED, **keys):
    summary = record(plan(**{"idle_scripts": IdleScripts(halts_without_head=True)} | keys)).summary
    silent = Observation(SkyiacError("unreachable", "no answer"))
    return summary, UP, silent.with_target(summary, UP, nodes(*states), report, NOW)


@pytest.mark.parametrize("head", [STOPPED, POWERED_OFF, PREEMPTED])
@pytest.mark.parametrize("autostop", [None, AutostopPlan(idle_minutes=0, down=True)])
def test_it_is_resumed_and_never_deleted_and_is_not_charged_meanwhile(head, autostop):
    action = decide(*seen(head, LOST, autostop=autostop), NOW)
    assert isinstance(action, Launch)
    assert for_launch(record(), action, NOW).autostopped_at == STALLED.at


def test_it_stays_off_if_somebody_stopped_the_worker_or_it_is_not_to_be_recovered():
    assert "train-worker-1 was stopped outside skyiac" in decide(*seen(STOPPED, STOPPED), NOW).message
    assert decide(*seen(POWERED_OFF, PREEMPTED, recovery="NONE"), NOW).health is Health.INACTIVE


def test_status_says_why_once_every_node_is_off():
    status, details = describe(*seen(POWERED_OFF, PREEMPTED))
    assert (status, "its jobs waited for worker 1" in details) == ("STOPPED", True)
    assert describe(*seen(None, PREEMPTED))[0] == "UNKNOWN"


def test_a_worker_on_demand_that_is_off_is_started_only_if_its_head_was_lost():
    assert isinstance(decide(*seen(LOST, STOPPED, report=None), NOW), Launch)
    assert decide(*seen(STOPPED, STOPPED, report=None), NOW).health is Health.INACTIVE
    assert decide(*seen(LOST, STOPPED, report=None, use_spot=True), NOW).health is Health.INACTIVE


@pytest.mark.parametrize("reported", ["down", "stop"])
def test_a_spot_tpu_that_deleted_itself_is_removed_and_not_launched_again(reported):
    report = StatusReport(reported, 1000, {1: JobStatus.SUCCEEDED})
    action = decide(*seen(LOST, LOST, report=report, **SPOT_TPU), NOW)
    assert action == Remove(Cause.AUTOSTOP, 1000, JobStatus.SUCCEEDED)


@pytest.mark.parametrize(("head", "report"), [(PREEMPTED, None), (LOST, STALLED)])
def test_one_that_still_had_work_is_launched_again(head, report):
    assert isinstance(decide(*seen(head, LOST, report=report, **SPOT_TPU), NOW), Launch)


def test_one_that_is_gone_with_no_report_may_have_finished_and_is_not_launched_again():
    assert decide(*seen(LOST, LOST, report=None, **SPOT_TPU), NOW).health is Health.INACTIVE


def test_one_that_stalled_and_is_not_to_be_recovered_is_removed():
    assert isinstance(decide(*seen(LOST, PREEMPTED, recovery="NONE", **SPOT_TPU), NOW), Remove)


def test_one_that_could_not_delete_itself_is_charged_until_it_is_removed():
    halted = Observation.of_agent(agent(autostop=StatusReport("down", 1000, {1: JobStatus.SUCCEEDED})))
    assert decide(record(plan(**SPOT_TPU)).summary, UP, halted, NOW) == Remove(Cause.AUTOSTOP, NOW, JobStatus.SUCCEEDED)


@pytest.mark.parametrize(("recovery", "outcome"), [("NONE", None), ("FAILOVER", JobStatus.SUCCEEDED)])
def test_its_workers_get_their_autodown_when_no_head_comes_back(recovery, outcome):
    summary, _, observation = seen(PREEMPTED, None, report=None, recovery=recovery, **SPOT_TPU)
    phase = replace(UP, outcome=outcome)
    assert decide(summary, phase, observation, NOW) == RecordProgress(outcome, False, NOW)
    phase = replace(phase, queue_lost_at=NOW)
    assert decide(summary, phase, observation, NOW + 299).health is Health.WAITING
    assert isinstance(decide(summary, phase, observation, NOW + 300), Remove)


def test_a_spot_tpu_is_not_deleted_on_a_guess():
    assert decide(*seen(STOPPED, STOPPED, report=None, **SPOT_TPU), NOW).health is Health.INACTIVE


def test_a_task_of_a_job_group_that_is_not_to_be_recovered_has_failed():
    group = GroupPlan(name="rl", task="train", tasks=("train",), primaries=("train",))

    action = decide(*seen(PREEMPTED, PREEMPTED, report=None, recovery="NONE", group=group), NOW)

    assert (type(action), action.outcome) == (Remove, JobStatus.FAILED)
