"""The agent's side of autostop, with scripts that only write down what they were given."""

import os
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from skyiac.client import zipapp
from skyiac.client.install import probe
from skyiac.client.status_report import StatusReport
from skyiac.errors import SkyiacError
from skyiac.runtime import heartbeats
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory
from tests.support.agents import Gate, running_cluster, set_lease
from tests.support.idle_target import Target
from tests.support.processes import is_alive, processes_under
from tests.support.waiting import eventually


@pytest.fixture
def target(tmp_path):
    return Target(tmp_path)


def autostopped(cluster):
    eventually(lambda: not processes_under(cluster.root))
    return probe(cluster.nodes[0]).autostop


@pytest.mark.full
def test_the_status_report_comes_first_and_the_head_stops_last_even_after_a_restart(tmp_path, target):
    with running_cluster(tmp_path, 2, idle=target.idle(down=True)) as cluster:
        gate = cluster.gate()
        cluster.submit("exit 3", setup=gate.wait)
        cluster.client.defer_autostop(0)
        eventually(lambda: "busy" in target.events)
        cluster.kill("agent")
        gate.open()

        mark = autostopped(cluster)

        assert (mark.state, mark.jobs) == ("down", {1: "FAILED"})
        assert target.events[-4:-2] == ["idle", "down"]
        assert sorted(target.events[-2:]) == ["halted 0", "halted 1"]
        with pytest.raises(SkyiacError, match="has stopped"):
            cluster.submit()
        assert processes_under(tmp_path) == []

        resumed = cluster.install()
        assert (resumed.autostop, resumed.last_autostop) == (None, mark)
        assert cluster.run().id == 2


@pytest.mark.full
def test_a_setup_and_a_session_on_a_worker_hold_autostop_off(tmp_path):
    """A third cluster, which is idle from the start, shows when the time is up."""
    targets = [Target(root) for name in ("setup", "session", "clock") if not (root := tmp_path / name).mkdir()]
    with (
        running_cluster(tmp_path / "setup", idle=targets[0].idle()) as setting_up,
        running_cluster(tmp_path / "session", 2, idle=targets[1].idle()) as in_use,
        running_cluster(tmp_path / "clock", idle=targets[2].idle()) as clock,
    ):
        gate, worker = setting_up.gate(), in_use.nodes[1]
        setting_up.submit(setup=gate.wait)
        shell = zipapp.command(worker, "shell", worker.agent_dir, "dumb", "echo; cat")
        with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
            session.stdout.readline()
            for cluster in (setting_up, in_use, clock):
                cluster.client.defer_autostop(0)
            assert autostopped(clock).state == "stop"
            assert [each.client.info().autostop for each in (setting_up, in_use)] == [None, None]
        gate.open()

        assert [autostopped(each).jobs for each in (setting_up, in_use)] == [{1: "SUCCEEDED"}, {}]


@pytest.mark.full
def test_one_that_needs_a_job_first_stays_on_until_it_has_had_one(tmp_path):
    targets = [Target(root) for name in ("new", "clock") if not (root := tmp_path / name).mkdir()]
    with (
        running_cluster(tmp_path / "new", idle=targets[0].idle(needs_job=True)) as new,
        running_cluster(tmp_path / "clock", idle=targets[1].idle()) as clock,
    ):
        for cluster in (new, clock):
            cluster.client.defer_autostop(0)
        autostopped(clock)

        new.submit("true")

        assert autostopped(new).jobs == {1: "SUCCEEDED"}


@pytest.mark.full
def test_an_autodown_leaves_its_head_on_for_a_watching_controller_and_no_longer(tmp_path):
    """A cluster that is only to stop shows when the head would have halted."""
    (tmp_path / "down").mkdir(), (tmp_path / "stop").mkdir()
    down, stop = Target(tmp_path / "down"), Target(tmp_path / "stop")
    with (
        running_cluster(tmp_path / "down", 2, idle=down.idle(down=True)) as watched,
        running_cluster(tmp_path / "stop", idle=stop.idle()) as clock,
    ):
        head = watched.nodes[0]
        for cluster in (watched, clock):
            probe(cluster.nodes[0], heartbeats=[heartbeats.WATCHING])
        watched.client.defer_autostop(0)
        eventually(lambda: "halted 1" in down.events)
        clock.client.defer_autostop(0)
        assert autostopped(clock).state == "stop"

        info = probe(head)
        assert (info.autostop.state, info.pid is None, "halted 0" in down.events) == ("down", False, False)
        with pytest.raises(SkyiacError, match="is stopping"):
            watched.submit()

        os.utime(Path(head.agent_dir, "heartbeat.watching"), (info.autostop.at - 90,) * 2)
        assert autostopped(watched).state == "down"


@pytest.mark.full
def test_wait_for_none_ends_a_running_job_which_runs_again_on_resume(tmp_path, target):
    with running_cluster(tmp_path, idle=target.idle(wait_for="none")) as cluster:
        gate = cluster.gate()
        cluster.until(cluster.submit(gate.wait), "RUNNING")
        cluster.client.defer_autostop(0)

        assert autostopped(cluster).jobs == {1: "RUNNING"}

        gate.open()
        cluster.install()
        assert (cluster.ended(1).status, cluster.ended(1).attempts) == ("SUCCEEDED", 2)


def test_a_worker_autostops_once_its_head_is_gone(tmp_path, target):
    idle = target.idle() | {"autostop": None, "halts_without_head": True}
    with running_cluster(tmp_path, 2, idle=idle) as cluster:
        cluster.submit(cluster.gate().wait)
        head, worker = (AgentDirectory(node.agent_dir) for node in cluster.nodes)
        set_lease(cluster.nodes[1], 0.03)
        cluster.kill("agent", "supervisor")
        cluster.kill("agent", rank=1)

        eventually(lambda: AutostopState(worker).is_halted)

        assert (target.events[-1], AutostopState(head).report) == ("halted 1", None)
        assert all(node.joined for node in cluster.install().nodes)


@pytest.mark.full
def test_a_status_report_that_cannot_be_stored_does_not_keep_the_node_billing(tmp_path, target):
    with running_cluster(tmp_path, idle=target.idle(mark="false")) as cluster:
        cluster.client.defer_autostop(0)

        assert autostopped(cluster).state == "stop"

        log = Path(cluster.nodes[0].agent_dir, "agent.log")
        assert target.events == ["halted 0"]
        assert "the script that stores the status report failed" in log.read_text()
        log.unlink()


@pytest.mark.parametrize(
    "text",
    [None, "", "[]", "{", '{"format": 2, "state": "down", "at": 1, "jobs": {}}', '{"format": 1, "state": "down"}'],
)
def test_a_malformed_status_report_counts_as_none(text):
    assert StatusReport.parse(text) is None


@pytest.mark.parametrize("days", [1, -1])
def test_a_clock_that_jumps_neither_ends_nor_extends_the_idle_time(tmp_path, target, days):
    with running_cluster(tmp_path, idle=target.idle(idle_minutes=10), own_clock=True) as cluster:
        cluster.client.defer_autostop(0)
        cluster.jump_clock(days * 86400)
        state = AutostopState(AgentDirectory(cluster.nodes[0].agent_dir))

        eventually(lambda: abs(state.idle_since - (time.time() + days * 86400)) < 200)

        assert state.report is None


def test_a_report_that_is_stored_as_the_agent_dies_logs_no_error(tmp_path, target):
    gate, started = Gate(tmp_path / "gate"), tmp_path / "started"
    script = f"[ -e {started} ] || echo $PPID >{started}; {gate.wait}"
    with running_cluster(tmp_path, idle=target.idle(mark=script, idle_minutes=60)) as cluster:
        shell = psutil.Process(int(eventually(lambda: started.exists() and started.read_text())))
        cluster.kill("agent")
        gate.open()

        eventually(lambda: not is_alive(shell))

        assert cluster.take_complaints() == ""


def test_a_stall_whose_report_did_not_fit_on_the_disk_is_still_no_autostop(tmp_path):
    state = AutostopState(AgentDirectory(str(tmp_path)))
    state.trigger({"state": "busy", "missing_workers": [1]})
    (tmp_path / "rest.json").write_bytes(b"")

    assert (state.report["state"], state.describe()["rest"]) == ("busy", None)
    state.resume()
    assert (state.report, state.is_stalled, state.describe()["last_rest"]) == (None, False, None)
