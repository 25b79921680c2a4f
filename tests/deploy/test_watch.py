import os
import threading
from dataclasses import replace
from unittest.mock import MagicMock

import pytest

from skyiac.client.agent import AgentInfo
from skyiac.client.jobs import JobStatus
from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import AutostopPlan, Cost, JobPlan, Placement, Plan
from skyiac.controller import execute as examination
from skyiac.controller import rounds
from skyiac.controller.loop import watch_forever
from skyiac.controller.report import Launch, Report
from skyiac.controller.status import cluster_statuses
from skyiac.deploy.apply import autostop as autostopping
from skyiac.deploy.clusters import agents as answers
from skyiac.deploy.clusters.observe import Sighting
from skyiac.deploy.preview.resume import Rest
from skyiac.engine.deployment import Deployment, Operation, Resource
from skyiac.engine.urns import ROOT
from skyiac.errors import SkyiacError
from skyiac.remote.transport import UnreachableError
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.locks import lock_stack
from skyiac.state.record import Owner, Record
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT, JOB, RECORD
from tests.support.agents import Gate
from tests.support.lifetime import await_mark, lines_of, lose, nodes_of
from tests.support.waiting import eventually


def test_a_lost_head_is_replaced_once_from_the_stored_plan_and_a_finished_one_is_not(skyiac, tmp_path):
    runs, gate = tmp_path / "runs", Gate(tmp_path / "gate")
    skyiac.write("code/train.sh", f'echo "$SKYPILOT_TASK_ID $TOKEN" >>{runs}; {gate.wait}')
    file = {"resources": {"infra": "local"}, "workdir": "code", "secrets": {"TOKEN": None}, "run": "bash train.sh"}
    skyiac("up", skyiac.write("train.yaml", file), "-y", "-d", "--secret", "TOKEN=s3cret")
    (skyiac.cwd / "train.yaml").unlink()
    await_mark(skyiac, "train", "busy")
    (first,) = eventually(lambda: lines_of(runs))
    lose(*nodes_of(skyiac, "train"))

    skyiac.write("code/unreviewed.py", "")
    assert "need the task's files as they were applied" in skyiac("watch", "--once", code=1).out
    (skyiac.cwd / "code/unreviewed.py").unlink()
    elsewhere = skyiac.but(cwd=tmp_path)
    said = "".join(watch.communicate()[0] for watch in [elsewhere.start("watch", "--once") for _ in range(2)])

    assert said.count("it is up on local") == 1
    assert "the rest of the queue is gone" in said
    gate.open()
    skyiac("wait", "train")
    assert lines_of(runs) == [first, first]
    assert first.endswith("_train_1 s3cret")

    await_mark(skyiac, "train", "SUCCEEDED")
    lose(*nodes_of(skyiac, "train"))
    assert "after its jobs had ended" in skyiac("watch", "--once").out
    assert nodes_of(skyiac, "train") == []


@pytest.mark.full
def test_up_recovers_its_own_cluster_while_it_follows(skyiac, tmp_path):
    runs, gate = tmp_path / "runs", Gate(tmp_path / "gate")
    skyiac.write("train.yaml", {"resources": {"infra": "local"}, "run": f"echo >>{runs}; echo hello; {gate.wait}"})
    up = skyiac.start("up", "train.yaml", "-y")
    assert up.stdout.readline() == "hello\n"

    lose(*nodes_of(skyiac, "train"))
    assert up.stdout.readline() == "hello\n"
    gate.open()

    _, err = up.communicate()
    assert (up.returncode, len(lines_of(runs))) == (0, 2), err
    assert "train-head was lost" in err


def need(name, priority=500, *, gpu="H100", cloud="gcp", attempts=0, fallbacks=(), applied=None, asks=None, **noted):
    plan = Plan(
        name=name,
        physical_name=name,
        cost=Cost(),
        infrastructure={},
        placement=Placement(cloud=cloud, accelerators={gpu: 8}),
        jobs=(JobPlan(priority=priority),),
        **asks or {},
    )
    record = Record("run", "label", Owner("user", ""), "", "", [], plan.to_json())
    record = replace(record, attempts=attempts, tried_at=1000, fallbacks=[each.plan.to_json() for each in fallbacks])
    resources = (
        Resource("root", ROOT, outputs={"applied": applied}),
        Resource("record", RECORD, inputs={"record": replace(record, **noted).to_text()}),
        Resource("agent", AGENT, outputs={"pid": 1}),
        Resource("job", JOB, outputs={"ids": [1]}),
    )
    return Launch(StackState(StackId(Kind.CLUSTER, name), Deployment(resources)), plan, "")


@pytest.fixture
def store(tmp_path):
    return Store(Backend(f"file://{tmp_path}"), OperationContext())


def pretend(monkeypatch, needs, launch):
    """Each of `needs` is what examining its cluster gives, or raises. Gives their states."""

    def examine(store, state):
        if isinstance(found := needs[state.id.name], Exception):
            raise found
        return found

    monkeypatch.setattr(rounds, "examine", examine)
    monkeypatch.setattr(rounds, "launch", lambda store, need: launch(need.name) or Report(need.name, "well"))
    return [need(name).state for name in needs]


def test_a_launch_holds_up_only_those_behind_it_and_an_error_holds_up_none(store, monkeypatch):
    needs = {"later": need("later", 900), "urgent": need("urgent", 0), "small": need("small", 1000, gpu="L4")}
    verdicts = {}
    states = pretend(
        monkeypatch,
        needs | {"odd": KeyError("a bug"), "full": OSError("no space")},
        lambda name: name == "urgent" and not eventually(lambda: "small" in verdicts),
    )

    rounds.reconcile(store, states, lambda report: verdicts.update({report.name: report.verdict}))

    assert list(verdicts)[2:] == ["small", "urgent", "later"]
    assert verdicts == {"odd": "stuck", "full": "failed", "small": "well", "urgent": "well", "later": "well"}


def test_rounds_go_on_beside_a_long_launch_until_ctrl_c(store, monkeypatch):
    launches, over = [], threading.Event()

    def launch(name):
        launches.append(name)
        return name == "slow" and not over.wait()

    def read():
        if launches.count("quick") >= 3 and "slow" in launches:
            monkeypatch.setattr(store.context.interrupt, "fire", over.set)
            raise KeyboardInterrupt
        return states

    states = pretend(monkeypatch, {"slow": need("slow"), "quick": need("quick")}, launch)
    with pytest.raises(KeyboardInterrupt):
        watch_forever(store, read, 0.01, lambda report: None)
    assert launches.count("slow") == 1


def test_a_command_that_waits_for_an_answer_does_not_count_as_launching(store, monkeypatch):
    urgent, reports = need("urgent", 0, applied="run").state, []
    monkeypatch.setattr(store, "read_all", lambda kind, on_damage: [urgent])
    states = pretend(monkeypatch, {"later": need("later")}, lambda name: None)

    with lock_stack(store.backend, urgent.id, store.context) as lock:
        rounds.reconcile(store, states, reports.append)
        os.utime(lock, (0, 0))
        rounds.reconcile(store, states, reports.append)

    assert [report.verdict for report in reports] == ["waiting", "well"]


def test_an_unfinished_down_of_a_cluster_that_was_once_recovered_is_left_alone(store):
    state = need("train", attempts=1, applied="run").state
    state = replace(
        state, deployment=replace(state.deployment, pending=(Operation("deleting", Resource("agent", AGENT)),))
    )
    assert examination.examine(store, state).verdict == "at-rest"


@pytest.mark.parametrize(
    ("has_other_jobs", "fate", "is_recovered"),
    [(True, "preempted", True), (False, "preempted", False), (True, "lost", False)],
)
def test_with_no_mark_only_a_queue_that_had_work_is_recovered(store, monkeypatch, has_other_jobs, fate, is_recovered):
    state = need("train", applied="run", outcome="SUCCEEDED", has_other_jobs=has_other_jobs).state
    pretend_to_see(monkeypatch, Sighting({"train-head": fate}, fate == "lost", None, None))
    assert isinstance(examination.examine(store, state), Launch) == is_recovered


def pretend_to_see(monkeypatch, sighting, answer=None):
    monkeypatch.setattr(examination, "connection_of", lambda *_: None)
    monkeypatch.setattr(examination, "ask_agent", lambda *_, quick: answer or UnreachableError("it is off"))
    monkeypatch.setattr(examination, "sight", lambda *_: sighting)


def idle_agent(*, is_kept_awake):
    return AgentInfo(1, "", "", "", (), {JobStatus.SUCCEEDED: 1}, True, is_kept_awake=is_kept_awake)


@pytest.mark.parametrize(("is_off", "verdict"), [(True, "at-rest"), (False, "stuck")])
def test_nodes_that_bill_for_a_job_which_is_not_to_be_recovered_need_a_person(store, monkeypatch, is_off, verdict):
    pretend_to_see(monkeypatch, Sighting({"train-head": "preempted"}, False, None, None, is_off))
    assert examination.examine(store, need("train", applied="run", asks={"recovery": "NONE"}).state).verdict == verdict


def test_a_cluster_that_was_preempted_while_idle_is_charged_until_it_would_have_halted(store, monkeypatch):
    state = need("train", applied="run", asks={"autostop": AutostopPlan(idle_minutes=60)}).state
    mark = StatusReport("idle", 1000, {1: JobStatus.SUCCEEDED})
    pretend_to_see(monkeypatch, Sighting({"train-head": "preempted"}, False, mark, None, True))
    settle = MagicMock(return_value=need("train", applied="run", asks={"stopped": True}).state)
    monkeypatch.setattr(examination, "settle", settle)

    assert examination.examine(store, state).message == "it is stopped"
    assert settle.call_args.args[2].at == 1000 + 3600


@pytest.mark.parametrize(("applied", "is_half_done"), [("an earlier run", True), ("run", False)])
def test_an_autostop_that_failed_to_stop_every_node_is_finished_and_not_undone(
    store, monkeypatch, applied, is_half_done
):
    stopped = need("train", applied=applied, rest="stop", asks={"stopped": True})
    monkeypatch.setattr(examination, "finish_settling", finish := MagicMock())

    assert (examination.examine(store, stopped.state).verdict, finish.called) == ("at-rest", is_half_done)
    assert cluster_statuses(store, [stopped.state])[0].status == ("UNKNOWN" if is_half_done else "STOPPED")
    assert Rest(stopped.state, stopped.state.record, False, None).is_left_alone(stopped.plan, in_directory=True)


@pytest.mark.parametrize(("is_followed", "is_noted"), [(True, False), (False, True)])
def test_the_lock_is_left_to_an_up_that_is_about_to_remove_its_cluster(store, monkeypatch, is_followed, is_noted):
    state = need("train", applied="run", flags=["--down"]).state
    pretend_to_see(monkeypatch, None, idle_agent(is_kept_awake=is_followed))
    monkeypatch.setattr(examination, "_client", MagicMock())
    monkeypatch.setattr(examination, "_own_statuses", lambda *_: {1: JobStatus.SUCCEEDED})
    monkeypatch.setattr(store, "read", lambda stack: state)
    monkeypatch.setattr(examination, "write_record", write := MagicMock())

    assert (examination.examine(store, state).verdict, write.called) == ("well", is_noted)


@pytest.mark.parametrize("is_held_off", [True, False])
def test_an_up_that_changed_nothing_does_not_start_the_idle_time_again(store, monkeypatch, is_held_off):
    state, client = need("box", asks={"autostop": AutostopPlan(idle_minutes=60)}).state, MagicMock()
    client.__enter__.return_value, client.info.return_value = client, idle_agent(is_kept_awake=is_held_off)
    monkeypatch.setattr(store, "last_seen", lambda stack: state)
    monkeypatch.setattr(autostopping, "connection_of", MagicMock())
    monkeypatch.setattr(autostopping, "Client", lambda node: client)

    autostopping.release_autostop(store, ["box"])

    assert client.keep_awake.called == is_held_off


def test_a_state_that_cannot_be_opened_does_not_fail_a_refresh(store, monkeypatch):
    refuse = MagicMock(side_effect=SkyiacError("wrong-passphrase", "the passphrase does not open it"))
    monkeypatch.setattr(answers, "cached_connection", lambda *_: None)
    monkeypatch.setattr(answers, "connection_of", refuse)
    monkeypatch.setattr("skyiac.deploy.clusters.observe.sight", refuse)

    (found,) = cluster_statuses(store, [need("theirs", applied="run").state], refresh=True)

    assert (found.status, found.details) == ("UNKNOWN", "the passphrase does not open it")


def test_only_a_more_urgent_cluster_that_may_want_the_same_nodes_goes_ahead():
    urgent, movable = need("urgent", 100), need("movable", 200, cloud="nebius", fallbacks=[need("movable")])
    bystanders = [need("equal"), need("later", 900), need("small", 0, gpu="L4"), need("away", 0, cloud="nebius")]

    assert need("own").first_ahead(bystanders) is None
    assert need("own").first_ahead([*bystanders, movable]) == movable
    assert need("own").first_ahead([movable, urgent]) == urgent


@pytest.mark.parametrize(
    ("attempts", "now", "left"),
    [(0, 1000, 0), (1, 1005, 10), (1, 1015, 0), (3, 1000, 60), (10_000, 1000, 300), (1, 0, 0)],
)
def test_backoff_doubles_up_to_five_minutes_and_bears_a_wrong_clock(attempts, now, left):
    assert need("own", attempts=attempts).backoff_left(now) == left
