"""The launch queue on local nodes, where a limit is what makes launches wait."""

import os
import re
import signal
import time

import pytest
import yaml

import skyiac as api
from skyiac.client.heartbeats import LAUNCHING
from skyiac.client.jobs import JobStatus
from skyiac.client.pool_load import PoolLoad
from skyiac.compiler.plan import Cost, PoolPlan
from skyiac.controller import launch_queue, rounds
from skyiac.controller.report import Report
from skyiac.deploy.clusters import observe
from skyiac.deploy.launch_queue.contenders import read_holds
from skyiac.deploy.limits.latest import write_latest_limits
from skyiac.lifecycle.actions import Health
from skyiac.lifecycle.observation import Observation
from skyiac.lifecycle.records import while_pending
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.queued_launch import QueuedLaunch
from skyiac.state.store import Store
from tests.support import lifecycle
from tests.support.launch_queue import end_backoff, paused_while_pending
from tests.support.lifetime import lines_of
from tests.support.states import edit_stack
from tests.support.waiting import eventually

LOCAL = {"resources": {"infra": "local"}}


@pytest.fixture
def no_room(skyiac):
    """`blocker` takes the one cluster that the limit allows."""
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 1}}})
    skyiac("up", skyiac.write("blocker.yaml", LOCAL), "-y", "-d", "--queue")


def statuses(skyiac):
    return {name: cluster["status"] for name, cluster in skyiac.clusters().items()}


def pending_states(count, **fields):
    def pending(number):
        asked = lifecycle.record(lifecycle.plan(f"c{number}", gpu=f"G{number}"), **fields)
        return lifecycle.state(while_pending(QueuedLaunch(number, asked.to_json()), None, "run"), has_agent=False)

    return [lifecycle.state(lifecycle.record(lifecycle.plan("blocker"))), *map(pending, range(count))]


def test_a_round_of_launches_without_room_reads_the_backend_once_and_executes_nothing(tmp_path, monkeypatch):
    store, readings, reports = Store(Backend(f"file://{tmp_path}"), OperationContext(tmp_path)), [], []
    states = pending_states(20, limits={"total.clusters": 1})
    monkeypatch.setattr(store, "read_all", lambda kind, on_damage: readings.append(kind) or states)
    monkeypatch.delattr(launch_queue, "execute")

    rounds.reconcile(store, states[1:], reports.append)

    assert (len(readings), [each.health for each in reports]) == (1, [Health.WAITING] * 20)
    assert "policy.total.clusters allows 1" in reports[0].message


@pytest.mark.parametrize(("own", "latest", "launched"), [(9, 2, 1), (None, 2, 1), (2, 9, 1), (9, None, 3)])
def test_a_launch_keeps_within_its_own_limits_and_those_of_the_latest_up(tmp_path, own, latest, launched):
    store = Store(Backend(f"file://{tmp_path}"), OperationContext(tmp_path))
    states = pending_states(3, limits={"total.clusters": own} if own else {})
    write_latest_limits(store.backend, {"total.clusters": latest} if latest else {})

    assert len(read_holds(store, states=states)) == 3 - launched


def test_one_that_fails_without_a_trace_in_its_state_does_not_keep_the_room(tmp_path, monkeypatch):
    store, tried = Store(Backend(f"file://{tmp_path}"), OperationContext(tmp_path)), []
    states = pending_states(3, limits={"total.clusters": 2})
    monkeypatch.setattr(store, "read_all", lambda kind, on_damage: states)
    monkeypatch.setattr(launch_queue, "_launch", lambda _, due: Report(due.name, Health.FAILED))

    rounds.reconcile(store, states[:0:-1], lambda report: tried.append((report.name, report.health)))

    assert tried == [(name, Health.FAILED) for name in ("c0", "c1", "c2")]


@pytest.mark.parametrize(
    ("other", "limit", "grows"),
    [
        pytest.param({"priority": 100}, None, False, id="more urgent, in backoff"),
        pytest.param({}, None, False, id="equal, in backoff"),
        pytest.param({"priority": 900}, None, True, id="less urgent"),
        pytest.param({"priority": 100, "gpu": "L4"}, None, True, id="other nodes"),
        pytest.param({"priority": 100, "gpu": "L4", "cost": Cost(hourly=25)}, 30, False, id="waits for room"),
        pytest.param({"priority": 900, "gpu": "L4", "cost": Cost(hourly=25)}, 30, True, id="less urgent, no room"),
        pytest.param({"priority": 900, "gpu": "L4"}, 20, True, id="too large, so it is tried and halved"),
    ],
)
def test_a_pool_grows_in_its_turn(tmp_path, monkeypatch, other, limit, grows):
    store, executed, reports = Store(Backend(f"file://{tmp_path}"), OperationContext(tmp_path)), [], []
    limits = {"total.hourly_cost": limit} if limit else {}
    sizes = PoolPlan(min_nodes=1, max_nodes=5, nodes=(), upscale_delay=0, downscale_delay=0, max_cost=Cost(hourly=50))
    pool = lifecycle.state(lifecycle.record(lifecycle.plan("pool", pool=sizes).resized([0]), limits=limits))
    asked = lifecycle.record(lifecycle.plan("other", **other), limits=limits)
    launch = QueuedLaunch(0, asked.to_json(), failures=1, tried_at=time.time())
    states = [pool, lifecycle.state(while_pending(launch, None, "run"), has_agent=False)]
    load = PoolLoad(missing_nodes=2, widest_waiting=1)
    monkeypatch.setattr(store, "read_all", lambda kind, on_damage: states)
    monkeypatch.setattr(rounds, "observe", lambda *_: Observation(lifecycle.agent(JobStatus.RUNNING, pool=load)))
    monkeypatch.setattr(rounds, "update_backup", lambda *_: None)
    monkeypatch.setattr(launch_queue, "execute", lambda _store, _state, action: executed.append(action.nodes))

    rounds.reconcile(store, [pool], reports.append)

    behind = f"waiting jobs need 2 more workers; it is behind other (priority {other.get('priority', 500)})"
    assert (executed, reports) == ([(0, 1, 2)] * grows, [Report("pool", Health.OK, None if grows else behind)])


@pytest.mark.parametrize(("minutes", "sent"), [(10, [LAUNCHING]), (70, [])])
def test_a_recovery_that_gets_no_turn_stops_keeping_its_nodes_on(tmp_path, monkeypatch, minutes, sent):
    store, heard = Store(Backend(f"file://{tmp_path}"), OperationContext(tmp_path)), []
    state = lifecycle.state(lifecycle.record(attempts=1, tried_at=time.time() - 60 * minutes), applied="earlier")
    monkeypatch.setattr(observe, "connection_of", lambda *_: None)
    monkeypatch.setattr(observe, "ask_agent", lambda _, quick, heartbeats: heard.append(heartbeats))
    monkeypatch.setattr(observe, "_ask_target", lambda *_: None)

    observe.observe(store, state)

    assert heard == [sent]


@pytest.mark.full
def test_what_was_previewed_is_launched_and_commands_know_that_it_waits(skyiac, no_room):
    skyiac.write("src/version", "first\n")
    task = {**LOCAL, "workdir": "src", "secrets": {"TOKEN": None}, "run": 'cat version; echo "${TOKEN^^}"'}
    skyiac("up", skyiac.write("train.yaml", task), "-y", "-d", "--queue", "--secret", "TOKEN=s3cret")
    skyiac("up", skyiac.write("newer.yaml", LOCAL), "-y", "-d", "--queue")

    # Without the flag or the secret, and it stays ahead of the newer one.
    skyiac.write("src/version", "second\n")
    assert "policy.total.clusters allows 1" in skyiac.json("up", "train.yaml", "-y")["pending"]["train"]
    skyiac.write("src/version", "never previewed\n")

    assert skyiac.json("queue", "train") == skyiac.json("wait", "train", "--timeout", 0, code=101) == []
    assert "waits in the launch queue" in skyiac("logs", "train", "--no-follow", code=101).err
    for command, *rest in (("exec", "--", "true"), ("stop", "-y"), ("start", "-y"), ("autostop", "-i", "5")):
        assert "waits in the launch queue" in skyiac(command, "train", *rest, code=1).err
    assert skyiac.json("drift")["changes"] == []
    assert {each["name"]: each["status"] for each in skyiac.json("cost")["clusters"]}["train"] == "PENDING"

    logs = skyiac.start("logs", "train")
    skyiac("down", "blocker", "-y")
    skyiac("watch", "--once")

    assert (logs.communicate()[0], logs.returncode) == ("second\nS3CRET\n", 0)
    assert statuses(skyiac) == {"newer": "PENDING", "train": "UP"}


@pytest.mark.full
@pytest.mark.parametrize("down", [False, True])
def test_a_cluster_that_has_autostopped_waits_to_come_back(skyiac, down):
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 1}}})
    resources = {"infra": "local", "autostop": {"idle_minutes": 0, "down": down}}
    skyiac("up", skyiac.write("train.yaml", {"resources": resources, "run": "touch ~/file"}), "-y", "-d")
    eventually(lambda: statuses(skyiac)["train"] != "UP", timeout=120)
    skyiac("up", skyiac.write("blocker.yaml", LOCAL), "-y", "-d")

    skyiac.write("src/new", "new\n")
    skyiac.write("train.yaml", {**LOCAL, "workdir": "src", "run": "cat new; ls ~/file 2>/dev/null | wc -l"})
    skyiac("up", "train.yaml", "-y", "-d", "--queue")
    skyiac.write("src/new", "never previewed\n")
    assert "policy.total.clusters allows 1" in skyiac("watch", "--once").out
    assert statuses(skyiac) == {"blocker": "UP", "train": "PENDING"}

    skyiac("down", "blocker", "-y")
    skyiac("watch", "--once")
    assert skyiac("logs", "train").out.split() == ["new", "0" if down else "1"]


@pytest.mark.full
def test_a_lowered_limit_reaches_a_controller_that_has_no_config_until_it_is_removed(skyiac):
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 2}}})
    for name in ("a", "b", "train"):
        skyiac("up", skyiac.write(f"{name}.yaml", LOCAL), "-y", "-d", "--queue")
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 1}}})
    skyiac("up", "b.yaml", "-y", "-d")
    (skyiac.cwd / ".skyiac.yaml").unlink()
    skyiac("down", "b", "-y")

    assert "policy.total.clusters allows 1" in skyiac("watch", "--once").out
    assert statuses(skyiac) == {"a": "UP", "train": "PENDING"}

    skyiac("up", "train.yaml", "-y", "-d")
    assert statuses(skyiac) == {"a": "UP", "train": "UP"}


@pytest.mark.full
def test_stop_withdraws_the_restart_of_a_cluster_that_can_only_stop_itself(skyiac):
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 1}}})
    task = {"resources": {"infra": "local", "autostop": 0}, "run": "echo once"}
    skyiac("up", skyiac.write("train.yaml", task), "-y", "-d")
    eventually(lambda: statuses(skyiac)["train"] == "STOPPED", timeout=120)
    skyiac("up", skyiac.write("blocker.yaml", LOCAL), "-y", "-d")
    assert "`skyiac stop train` withdraws" in skyiac("up", "train.yaml", "-y", "-d", "--queue", "--rerun").err
    assert skyiac("logs", "train", 1).out == "once\n"

    skyiac("stop", "train", "-y")
    skyiac("down", "blocker", "-y")
    skyiac("watch", "--once")

    assert statuses(skyiac) == {"train": "STOPPED"}
    assert [(job["id"], job["status"]) for job in skyiac.json("jobs", "train")] == [(1, "SUCCEEDED")]


@pytest.mark.full
def test_up_exits_as_the_job_did_that_ended_before_it_looked(skyiac, no_room):
    task = {"resources": {"infra": "local", "autostop": {"idle_minutes": 0, "down": True}}, "run": "exit 4"}
    up = skyiac.start("up", skyiac.write("train.yaml", task), "-y", "--queue")
    assert any("waits in the launch queue" in line for line in up.stderr)
    up.send_signal(signal.SIGSTOP)
    try:
        skyiac("down", "blocker", "-y")
        eventually(lambda: "it is removed" in skyiac("watch", "--once").out, timeout=180)
    finally:
        up.send_signal(signal.SIGCONT)

    assert ("its job FAILED" in up.communicate()[1], up.returncode) == (True, 100)


@pytest.mark.full
@pytest.mark.parametrize("down", [False, True])
def test_wait_and_logs_exit_as_the_job_did_that_ended_before_they_looked(skyiac, no_room, down):
    task = {"resources": {"infra": "local", "autostop": {"idle_minutes": 0, "down": down}}, "run": "echo ran; exit 4"}
    skyiac("up", skyiac.write("train.yaml", task), "-y", "-d", "--queue")

    with paused_while_pending(skyiac, "train") as (wait, logs):
        skyiac("down", "blocker", "-y")
        eventually(lambda: re.search("it is (removed|stopped)", skyiac("watch", "--once").out), timeout=180)

    assert ("FAILED" in wait.communicate()[1], wait.returncode) == (True, 100)
    assert (logs.communicate()[0], logs.returncode) == ("ran\n", 100)
    assert [job["status"] for job in skyiac.json("wait", "train", code=100)] == ["FAILED"]


@pytest.mark.full
def test_up_down_leaves_a_cluster_whose_launch_was_replaced_by_one_without_the_flag(skyiac, no_room):
    up = skyiac.start("up", skyiac.write("train.yaml", {**LOCAL, "run": "echo ran"}), "-y", "--queue", "--down")
    assert any("waits in the launch queue" in line for line in up.stderr)
    skyiac("up", "train.yaml", "-y", "-d")
    skyiac("down", "blocker", "-y")

    assert (up.communicate()[0], up.returncode, statuses(skyiac)) == ("ran\n", 0, {"train": "UP"})


@pytest.mark.full
def test_up_waits_and_then_follows_a_pipeline_from_a_saved_plan(skyiac, no_room):
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 1}}, "local": {"accelerators": {"L4": 1, "T4": 1}}})
    stages = [
        {"name": gpu, "resources": {"infra": "local", "accelerators": gpu}, "run": f"echo {gpu}"}
        for gpu in ("L4", "T4")
    ]
    skyiac("preview", skyiac.write("flow.yaml", yaml.safe_dump_all([{"name": "flow"}, *stages])), "--save-plan", "plan")

    up = skyiac.start("up", "--plan", "plan", "-y", "--queue")
    assert any("waits in the launch queue" in line for line in up.stderr)
    skyiac("down", "blocker", "-y")

    assert (up.communicate()[0], up.returncode) == ("L4\nT4\n", 0)
    assert "already applied" in skyiac("up", "--plan", "plan", "-y", "--queue", code=1).err


@pytest.mark.full
def test_a_directory_goes_by_priority_with_or_without_the_queue(skyiac, monkeypatch):
    for name, priority in {"a": 900, "b": 100, "c": 500}.items():
        skyiac.write(f"team/{name}.yaml", {**LOCAL, "job": {"priority": priority}, "run": "true"})
    steps = re.findall(r"^ +creating \w+ (\S+)$", skyiac("up", "team", "-y").err, re.MULTILINE)
    assert "".join(step[0] for step in steps) == "bbbcccaaa"
    skyiac("down", "*", "-y")

    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 1}}})
    assert skyiac.json("up", "team", "-y", code=1)["error"]["code"] == "over-limit"
    assert statuses(skyiac) == {}

    monkeypatch.setenv("SKYIAC_HOME", str(skyiac.home))
    result = api.up("team", queue=True, directory=skyiac.cwd)
    assert (result.jobs, sorted(result.pending)) == ({"b": (1,)}, ["a", "c"])

    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 0}}})
    assert "alone needs 1" in skyiac("up", skyiac.write("huge.yaml", LOCAL), "-y", "--queue", code=1).err


@pytest.mark.full
@pytest.mark.parametrize("killed_at", ["Node", "Agent", "Job"])
def test_a_launch_that_is_killed_is_finished_and_its_job_runs_once(skyiac, no_room, tmp_path, killed_at):
    trace = tmp_path / "trace"
    up = skyiac.start("up", skyiac.write("train.yaml", {**LOCAL, "run": f"echo ran >>{trace}"}), "-y", "--queue")
    assert any("waits in the launch queue" in line for line in up.stderr)
    skyiac("down", "blocker", "-y")
    assert any(f"creating {killed_at}" in line for line in up.stderr)
    os.killpg(up.pid, signal.SIGKILL)
    up.communicate()

    skyiac("unlock", "train")  # It waits for the engine to finish its step.
    end_backoff(skyiac, "train")
    skyiac("watch", "--once")

    skyiac("wait", "train")
    assert (lines_of(trace), list(skyiac.jobs("train"))) == (["ran"], [1])


@pytest.mark.full
def test_a_local_cluster_is_launched_only_by_the_user_who_queued_it(skyiac, no_room):
    skyiac("up", skyiac.write("theirs.yaml", LOCAL), "-y", "-d", "--queue")
    edit_stack(skyiac, "theirs", lambda _, outputs: outputs.update(made_by="ada@laptop"))
    skyiac("down", "blocker", "-y")

    assert "it is to run as ada@laptop" in skyiac("watch", "--once", code=1).out
    assert statuses(skyiac) == {"theirs": "PENDING"}
