"""The order and isolation of a round's work, with the decisions and their execution replaced."""

import os
from unittest.mock import MagicMock

import pytest

from skyiac.client.jobs import JobStatus
from skyiac.compiler.plan import AutostopPlan
from skyiac.controller import launch_queue, rounds
from skyiac.controller.report import Report
from skyiac.controller.status import cluster_statuses
from skyiac.deploy.apply import autostop
from skyiac.deploy.clusters import agents, connection, observe
from skyiac.deploy.preview.resume import find_inactive
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health, Launch, RepairState
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.locks import lock_stack
from skyiac.state.store import Store
from skyiac.tokens import JOB
from tests.support.lifecycle import agent, plan, record, state
from tests.support.waiting import eventually

LAUNCH = Launch("it was preempted")


@pytest.fixture
def store(tmp_path):
    return Store(Backend(f"file://{tmp_path}"), OperationContext())


def cluster(name, **keys):
    return state(record(plan(name, **keys)))


def pretend(monkeypatch, execute, decisions=None):
    """Every cluster needs a launch, but for those whose entry in `decisions` is another action, or an error."""

    def next_action(summary, *_):
        if isinstance(found := (decisions or {}).get(summary.name, LAUNCH), Exception):
            raise found
        return found

    monkeypatch.setattr(rounds, "next_action", next_action)
    monkeypatch.setattr(rounds, "observe", MagicMock())
    for module in (rounds, launch_queue):
        monkeypatch.setattr(module, "execute", lambda store, stack, action: (execute(stack.id.name), stack)[1])
    monkeypatch.setattr(launch_queue, "decide_after_launch", lambda *_: None)
    for name in ("connection_of", "Client"):
        monkeypatch.setattr(launch_queue, name, MagicMock())


def test_a_launch_holds_up_only_those_behind_it_and_an_error_holds_up_none(store, monkeypatch):
    states = [cluster("later", priority=900), cluster("urgent", priority=0), cluster("small", priority=1000, gpu="L4")]
    healths, errors = {}, {"odd": KeyError("a bug"), "full": OSError("no space")}
    pretend(monkeypatch, lambda name: name == "urgent" and eventually(lambda: "small" in healths), errors)

    rounds.reconcile(store, [*states, *map(cluster, errors)], lambda each: healths.update({each.name: each.health}))

    assert list(healths)[2:] == ["small", "urgent", "later"]
    assert healths == {"odd": Health.STUCK, "full": Health.FAILED} | dict.fromkeys(list(healths)[2:], Health.OK)


def test_a_command_that_waits_for_an_answer_does_not_count_as_launching(store, monkeypatch):
    urgent, reports = cluster("urgent", priority=0), []
    monkeypatch.setattr(store, "read_all", lambda kind, on_damage: [urgent])
    pretend(monkeypatch, lambda name: None)

    with lock_stack(store.backend, urgent.id, store.context) as lock:
        rounds.reconcile(store, [cluster("later")], reports.append)
        os.utime(lock, (0, 0))
        rounds.reconcile(store, [cluster("later")], reports.append)

    assert [report.health for report in reports] == [Health.WAITING, Health.OK]


def test_an_action_that_changes_nothing_does_not_keep_a_round_for_ever(store, monkeypatch):
    reports = []
    pretend(monkeypatch, lambda name: None, {"train": RepairState()})

    rounds.reconcile(store, [cluster("train")], reports.append)

    assert [report.health for report in reports] == [Health.FAILED]


def test_the_tasks_job_is_looked_up_only_if_it_may_have_ended_since_the_last_round(store, monkeypatch):
    running, ended = JobStatus.RUNNING, JobStatus.SUCCEEDED
    stack, client = cluster("train", use_spot=True), MagicMock()
    stack.deployment.find(JOB).inputs["database"] = ""
    jobs = client.return_value.__enter__.return_value.jobs
    monkeypatch.setattr(observe, "Client", client)
    monkeypatch.setattr(observe, "connection_of", MagicMock())
    monkeypatch.setattr(observe, "_unfinished_at", {})

    def after_round(position, own, *others):
        monkeypatch.setattr(observe, "ask_agent", lambda *_, **__: agent(own, *others, position=position))
        jobs.return_value = [MagicMock(id=1, status=own)]
        return observe.observe(store, stack).own_jobs.get(1), jobs.call_count

    assert after_round([1], running, running) == (None, 0)
    assert [after_round([2], running, ended) for _ in range(2)] == [(running, 1), (None, 1)]
    assert [after_round([3], ended, running) for _ in range(2)] == [(ended, 2), (ended, 3)]


def test_a_countdown_is_no_news():
    first, second = (Report("train", Health.WAITING, "attempt 1 failed", seconds) for seconds in (14.5, 3))

    assert first.text == "attempt 1 failed; the next is in 15 s"
    assert (first.is_news_after(None), second.is_news_after(first)) == (True, False)
    assert not Report("train", Health.OK).is_news_after(first)


@pytest.mark.parametrize("is_held_off", [True, False])
def test_an_up_that_changed_nothing_does_not_start_the_idle_time_again(store, monkeypatch, is_held_off):
    box, client = cluster("box", autostop=AutostopPlan(idle_minutes=60)), MagicMock()
    client.__enter__.return_value = client
    client.info.return_value = agent(JobStatus.SUCCEEDED, is_autostop_deferred=is_held_off)
    monkeypatch.setattr(store, "last_seen", lambda stack: box)
    monkeypatch.setattr(autostop, "connection_of", MagicMock())
    monkeypatch.setattr(autostop, "Client", lambda node: client)

    autostop.release_autostop(store, ["box"])

    assert client.defer_autostop.called == is_held_off


def test_a_state_that_cannot_be_opened_does_not_fail_a_refresh(store, monkeypatch):
    refuse = MagicMock(side_effect=SkyiacError("wrong-passphrase", "the passphrase does not open it"))
    monkeypatch.setattr(agents, "cached_connection", lambda *_: None)
    monkeypatch.setattr(agents, "connection_of", refuse)
    monkeypatch.setattr(observe, "preview_refresh", refuse)

    (found,) = cluster_statuses(store, [cluster("theirs")], refresh=True)

    assert (found.status, found.details) == ("UNKNOWN", "the passphrase does not open it")


@pytest.mark.parametrize(("applied", "status"), [("an earlier run", "UNKNOWN"), ("run", "STOPPED")])
def test_a_directory_leaves_an_autostopped_cluster_alone_even_if_its_stop_is_unfinished(store, applied, status):
    stopped = state(record(plan(stopped=True), rest="stop"), applied=applied)

    assert cluster_statuses(store, [stopped])[0].status == status
    assert find_inactive(store, {stopped.id: stopped})[stopped.id].is_left_alone(stopped.plan, in_directory=True)


def test_a_cluster_that_is_deleted_while_status_looks_it_up_gets_an_error_of_its_own(store, monkeypatch):
    monkeypatch.setattr(store, "reveal", lambda stack: state(has_agent=False))
    monkeypatch.setattr(connection, "why_unusable", lambda _: None)
    monkeypatch.setattr(agents, "why_unusable", lambda _: None)

    assert agents.ask_agents(store, [cluster("train")], quick=True, lenient=True)["train"].code == "cluster-gone"
