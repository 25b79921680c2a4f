from dataclasses import replace

import pytest

from skyiac.client.agent import Offline
from skyiac.client.jobs import JobStatus
from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import AutostopPlan, IdleScripts
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import (
    Cause,
    FinishShutdown,
    Health,
    Launch,
    RecordProgress,
    Remove,
    RepairState,
    StartAgents,
    Stop,
    Wait,
)
from skyiac.lifecycle.decide import LOCKED, UNFINISHED, decide, decide_after_launch
from skyiac.lifecycle.failover import may_move_to_recover
from skyiac.lifecycle.observation import NodeState, Observation
from skyiac.lifecycle.parents import next_action
from skyiac.lifecycle.phase import Incomplete, Launching, Removed, Removing, Stopped, Stopping, Up
from skyiac.lifecycle.pipeline import has_finished
from skyiac.lifecycle.records import after_deletion, after_shutdown
from skyiac.lifecycle.status import describe
from tests.support.lifecycle import agent, nodes, pipeline, plan, record

NOW = 100_000
SUCCEEDED, FAILED, RUNNING = JobStatus.SUCCEEDED, JobStatus.FAILED, JobStatus.RUNNING
STOPPED, PREEMPTED, POWERED_OFF, LOST = NodeState
SILENT = SkyiacError("unreachable", "no answer")
AUTOSTOP, AUTODOWN = AutostopPlan(idle_minutes=60), AutostopPlan(idle_minutes=60, down=True)
UP, DONE = Up((1,)), Up((1,), SUCCEEDED)
BUSY, IDLE = StatusReport("busy", 1000, {}), StatusReport("idle", 1000, {1: SUCCEEDED})


def summary(**keys):
    return record(plan(**keys)).summary


def stage(index=0):
    return record(pipeline(index, autostop=AUTODOWN)).summary


def seen(planned, phase, *states, report=None, answer=SILENT):
    return Observation.of_agent(answer).with_target(planned, phase, nodes(*states), report, NOW)


def when(*states, phase=UP, report=None, answer=SILENT, planned=None, **keys):
    planned = planned or summary(**keys)
    return next_action(planned, phase, seen(planned, phase, *states, report=report, answer=answer), NOW)


@pytest.mark.parametrize(
    ("phase", "action"),
    [
        (Incomplete(), UNFINISHED),
        (Incomplete(is_repairable=True), RepairState()),
        (Stopping(), FinishShutdown()),
        (Removing(), FinishShutdown()),
        (Stopped("user"), Wait(Health.INACTIVE, "it is stopped")),
        (Stopped("autostop"), Wait(Health.INACTIVE, "it is stopped")),
        (Removed(FAILED), Wait(Health.INACTIVE, "its job FAILED, and it is removed")),
    ],
)
def test_most_phases_need_no_observation_and_all_give_way_to_a_users_command(phase, action):
    assert decide(summary(), phase, Observation(), NOW) == action
    assert decide(summary(), phase, Observation(is_locked=True), NOW) == LOCKED
    assert decide(summary(), phase, Observation(is_being_deleted=True), NOW) == UNFINISHED


def test_agents_that_do_not_run_are_started():
    assert decide(summary(), UP, Observation(agent(RUNNING)), NOW) == Wait()
    assert decide(summary(), UP, Observation(agent(RUNNING, pid=None)), NOW) == StartAgents((0,))
    assert when(None, None, answer=agent(RUNNING, joined=(True, False))) == StartAgents((1,))


def test_what_cannot_be_asked_is_not_gone():
    unknown = Observation(SILENT, nodes=SkyiacError("service-unavailable", "the cloud is down"))

    assert decide(summary(), UP, unknown, NOW) == Wait(Health.FAILED, "the cloud is down")
    assert describe(summary(), UP, unknown) == ("UNKNOWN", "the cloud is down")
    assert when(None).health is Health.WAITING


@pytest.mark.parametrize("why", [PREEMPTED, LOST])
def test_a_cluster_with_work_is_launched_again_and_one_that_has_finished_is_not(why):
    assert when(why, report=BUSY) == Launch(f"train-head was {why.value}")
    assert not isinstance(when(why, report=IDLE), Launch)
    assert isinstance(when(why, phase=Up(), report=replace(IDLE, jobs={})), Launch)  # It is there to log in to.


@pytest.mark.parametrize(
    ("has_other_jobs", "why", "is_recovered"), [(True, PREEMPTED, True), (False, PREEMPTED, False), (True, LOST, False)]
)
def test_with_no_report_only_a_queue_that_had_work_is_recovered(has_other_jobs, why, is_recovered):
    assert isinstance(when(why, phase=replace(DONE, has_other_jobs=has_other_jobs)), Launch) == is_recovered


def test_a_lost_head_does_not_run_a_finished_job_again_and_its_workers_are_reported():
    wait = when(LOST, None, phase=DONE, report=BUSY)

    assert wait.health is Health.INACTIVE
    assert wait.message.endswith("queue is gone; its remaining nodes still bill, and `skyiac down train` ends that")


@pytest.mark.parametrize("report", [BUSY, None])
@pytest.mark.parametrize(("head", "answer"), [(LOST, SILENT), (None, None)])
def test_a_queue_that_may_have_had_work_is_idle_only_from_when_it_was_lost(report, head, answer):
    def lost_at(at):
        return when(head, None, phase=replace(DONE, queue_lost_at=at), report=report, answer=answer, autostop=AUTODOWN)

    assert lost_at(None) == RecordProgress(SUCCEEDED, False, queue_lost_at=NOW)
    assert "the rest of the queue is gone" in lost_at(NOW - 3599).message
    assert (type(lost_at(NOW - 4000)), lost_at(NOW - 4000).at) == (Remove, NOW)


def test_a_queue_on_a_preempted_head_is_recovered_though_a_worker_is_lost():
    assert isinstance(when(PREEMPTED, LOST, phase=replace(DONE, has_other_jobs=True)), Launch)


def test_a_head_without_its_files_does_not_run_a_finished_job_again_between_two_attempts():
    assert isinstance(when(None, LOST, phase=Launching(1, 0, (1,), SUCCEEDED), answer=None), Wait)


def test_an_autodown_after_a_launch_that_was_killed_is_finished():
    def reported(at):
        report = replace(IDLE, state="down", at=at)
        return when(PREEMPTED, phase=Launching(1, 500, (1,)), report=report, autostop=AUTODOWN)

    assert reported(1000) == Remove(Cause.AUTOSTOP, 1000, SUCCEEDED)
    assert isinstance(reported(400), Launch)  # That one may be an earlier stage's.


def test_a_stage_bills_in_full_until_it_is_deleted():
    removing = after_shutdown(record(pipeline()), Remove(Cause.JOB_ENDED, NOW, SUCCEEDED))

    assert (removing.summary.hourly, after_deletion(removing).summary.hourly) == (10, 0)
    assert describe(stage(), Removing(SUCCEEDED), Observation())[0] == "UNKNOWN"


@pytest.mark.parametrize("phase", [UP, Launching(1, 0, (1,))])
def test_a_node_that_somebody_stopped_stays_off(phase):
    assert "stopped outside skyiac" in when(STOPPED, PREEMPTED, phase=phase, report=BUSY).message
    assert "stopped outside skyiac" in when(POWERED_OFF, PREEMPTED, phase=phase, report=BUSY).message


def test_a_worker_that_powered_off_for_want_of_its_head_is_started_with_it():
    scripts = IdleScripts(halts_without_head=True)
    assert isinstance(when(PREEMPTED, POWERED_OFF, report=BUSY, idle_scripts=scripts), Launch)
    assert isinstance(when(PREEMPTED, POWERED_OFF, report=BUSY), Wait)


@pytest.mark.parametrize(("worker", "health"), [(PREEMPTED, Health.INACTIVE), (None, Health.STUCK)])
def test_nodes_that_bill_for_a_job_which_is_not_to_be_recovered_need_a_person(worker, health):
    assert when(PREEMPTED, worker, recovery="NONE").health is health


def test_a_cluster_that_was_preempted_while_idle_is_charged_until_it_would_have_autostopped():
    stop, remove = (when(PREEMPTED, report=IDLE, autostop=each) for each in (AUTOSTOP, AUTODOWN))

    assert (type(stop), type(remove)) == (Stop, Remove)
    assert (stop.at, stop.outcome) == (1000 + 3600, SUCCEEDED)
    assert isinstance(when(PREEMPTED, report=replace(IDLE, at=NOW - 60), autostop=AUTODOWN), Wait)
    assert when(PREEMPTED, report=IDLE).at == NOW  # With no autostop it would count as running for ever.


@pytest.mark.parametrize(
    ("autostop", "reported", "kind"),
    [(AUTOSTOP, "stop", Stop), (AUTODOWN, "down", Remove), (AUTOSTOP, "down", Stop), (AUTODOWN, "stop", Stop)],
)
def test_an_autostop_is_recorded_and_deletes_only_if_both_plan_and_report_say_so(autostop, reported, kind):
    report = replace(IDLE, state=reported)
    assert when(POWERED_OFF, report=report, autostop=autostop) == kind(Cause.AUTOSTOP, 1000, SUCCEEDED)


def test_a_report_that_a_job_could_have_written_or_a_stale_one_ends_nothing():
    report = replace(IDLE, state="down")

    assert isinstance(when(None, report=report, autostop=AUTODOWN), Wait)
    assert isinstance(when(PREEMPTED, phase=Up((1,), last_autostop_at=1000), report=report, autostop=AUTODOWN), Launch)
    assert when(POWERED_OFF, autostop=AUTODOWN) == Stop(Cause.AUTOSTOP, NOW, None)  # With no report, no deletion.


def test_a_cluster_that_only_looked_preempted_is_stopped_again():
    woken, planned = agent(SUCCEEDED, last_autostop=replace(IDLE, state="stop")), summary(autostop=AUTOSTOP)

    assert decide_after_launch(planned, UP, UP, woken) == Stop(Cause.AUTOSTOP, 1000, SUCCEEDED)
    assert decide_after_launch(planned, Up((1,), last_autostop_at=1000), UP, woken) is None


@pytest.mark.parametrize(("is_followed", "action"), [(True, Wait()), (False, RecordProgress(SUCCEEDED, False))])
def test_the_lock_is_left_to_an_up_that_is_about_to_delete_its_cluster(is_followed, action):
    observation = Observation(agent(SUCCEEDED, is_autostop_deferred=is_followed), {1: SUCCEEDED})
    assert decide(summary(), Up((1,), has_down_flag=True), observation, NOW) == action


@pytest.mark.parametrize(
    ("attempts", "now", "left"), [(1, 1005, 10), (1, 1015, None), (3, 1000, 60), (10_000, 1000, 300), (1, 0, None)]
)
def test_backoff_doubles_up_to_five_minutes_and_bears_a_wrong_clock(attempts, now, left):
    action = decide(summary(), Launching(attempts, 1000), Observation(nodes=nodes(PREEMPTED)), now)
    assert action == (
        Wait(Health.WAITING, f"attempt {attempts} failed", left)
        if left
        else Launch("the last attempt to launch it failed", attempts)
    )


def test_a_job_that_is_cancelled_between_two_attempts_is_known_to_the_next():
    observation = Observation(agent(JobStatus.CANCELLED), {1: JobStatus.CANCELLED}, nodes(None, PREEMPTED))
    assert decide(summary(), Launching(1, 0, (1,)), observation, NOW).outcome is JobStatus.CANCELLED


def test_a_stage_gives_its_cluster_up_once_its_queue_is_done_and_nobody_follows_it():
    def while_up(*others, **fields):
        return next_action(stage(), UP, Observation(agent(SUCCEEDED, *others, **fields), {1: SUCCEEDED}), NOW)

    assert while_up() == Remove(Cause.JOB_ENDED, NOW, SUCCEEDED)
    assert while_up(is_autostop_deferred=True) == Wait()
    assert while_up(RUNNING) == RecordProgress(SUCCEEDED, False)
    assert isinstance(when(PREEMPTED, report=replace(IDLE, at=NOW - 1), planned=stage()), Remove)
    assert isinstance(when(STOPPED, report=IDLE, planned=stage()), Wait)


@pytest.mark.parametrize(
    ("index", "outcome", "action"),
    [
        (0, SUCCEEDED, Launch("stage 2 of 2 is due", stage=1)),
        (0, FAILED, Wait(Health.INACTIVE, "stage 1 of 2 FAILED, and it is removed")),
        (0, None, Wait(Health.INACTIVE, "it is removed")),
        (1, SUCCEEDED, Wait(Health.INACTIVE, "stage 2 of 2 SUCCEEDED, and it is removed")),
    ],
)
def test_a_pipeline_goes_on_only_after_a_success(index, outcome, action):
    assert next_action(stage(index), Removed(outcome), Observation(), NOW) == action
    assert next_action(stage(index), Removed(outcome), Observation(is_locked=True), NOW) == LOCKED
    assert next_action(stage(index), Removing(outcome), Observation(), NOW) == FinishShutdown()
    assert has_finished(stage(index), Removed(outcome)) == (index == 1)


@pytest.mark.parametrize(
    ("states", "status"),
    [((None,), "UNKNOWN"), ((LOST,), "GONE"), ((PREEMPTED, LOST), "STOPPED"), ((PREEMPTED, None), "UNKNOWN")],
)
def test_a_silent_cluster_is_called_off_only_if_every_node_is(states, status):
    assert describe(summary(), UP, seen(summary(), UP, *states))[0] == status


@pytest.mark.parametrize("phase", [UP, Launching(1, NOW - 1000)])
def test_a_head_whose_report_has_expired_is_started_where_it_is_to_finish_its_autodown(phase):
    def action(*states, **keys):
        return when(*states, phase=phase, planned=replace(summary(**keys), report_expires=True))

    launch = action(POWERED_OFF, autostop=AUTODOWN)

    assert (type(launch), launch.in_place) == (Launch, True)
    assert not may_move_to_recover(plan(autostop=AUTODOWN), launch)
    for other in (action(POWERED_OFF, autostop=AUTOSTOP), action(STOPPED, autostop=AUTODOWN)):
        assert not getattr(other, "in_place", False)


@pytest.mark.parametrize(("is_pending", "health"), [(True, Health.WAITING), (False, Health.INACTIVE)])
def test_an_offline_cluster_is_left_to_its_scheduler_or_its_user(is_pending, health):
    offline = agent(JobStatus.PENDING, pid=None, joined=(False,), offline=Offline("why", is_pending))
    assert decide(summary(), UP, Observation(offline), 0) == Wait(health, "why")
