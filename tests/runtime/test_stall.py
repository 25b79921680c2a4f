"""A head whose jobs wait for a worker that is gone."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from skyiac.client import zipapp
from skyiac.client.install import probe
from skyiac.runtime import heartbeats
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory
from tests.support.agents import running_cluster, set_lease
from tests.support.idle_target import Target
from tests.support.waiting import eventually

pytestmark = pytest.mark.full


@pytest.fixture
def start(tmp_path):
    """Gives a cluster whose job of two nodes runs until its gate opens. It has an autodown, which must not fire."""
    with ExitStack() as running:

        def start(name, **scripts):
            (root := tmp_path / name).mkdir()
            target = Target(root)
            idle = target.idle(down=True, idle_minutes=60) | {"halts_when_stalled": True, **scripts}
            cluster = running.enter_context(running_cluster(root, 2, idle=idle))
            cluster.target, cluster.job_gate = target, cluster.gate()
            cluster.until(cluster.submit(cluster.job_gate.wait, num_nodes=2), "RUNNING")
            return cluster

        yield start


def lose_worker(cluster):
    cluster.client.defer_autostop(0)
    cluster.kill("agent", "supervisor", rank=1)
    set_lease(cluster.nodes[0], 0.1)
    cluster.kill("agent")


def has_halted(cluster):
    return AutostopState(AgentDirectory(cluster.nodes[0].agent_dir)).is_halted


def test_it_stops_as_busy_and_its_job_runs_again_on_resume(start):
    cluster = start("stalled")
    lose_worker(cluster)

    eventually(lambda: has_halted(cluster) and probe(cluster.nodes[0]).pid is None)

    report = cluster.target.last_report
    assert (report.state, report.missing_workers, cluster.target.events[-1]) == ("busy", (1,), "halted 0")
    assert probe(cluster.nodes[0]).autostop is None

    cluster.job_gate.open()
    assert cluster.install().last_autostop is None
    assert (cluster.ended(1).status, cluster.ended(1).attempts) == ("SUCCEEDED", 2)
    eventually(lambda: cluster.target.last_report.state == "idle")


def test_a_running_job_a_session_and_a_launch_each_hold_it_off(start):
    """A fourth cluster, which stalls last, shows when the time is up."""
    clusters = running, in_use, launching, clock = list(map(start, ("running", "session", "launching", "clock")))
    gate, head = running.gate(), in_use.nodes[0]
    assert running.until(running.submit(gate.wait), "RUNNING").nodes == (0,)
    probe(launching.nodes[0], heartbeats=[heartbeats.LAUNCHING])
    heartbeat = Path(launching.nodes[0].agent_dir, "heartbeat.launching")
    os.utime(heartbeat, (time.time() + 600,) * 2)  # As if the tries went on.
    shell = zipapp.command(head, "shell", head.agent_dir, "dumb", "echo; cat")
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
        session.stdout.readline()
        for cluster in clusters:
            lose_worker(cluster)
        eventually(lambda: has_halted(clock))
        assert [each.target.last_report.missing_workers for each in clusters] == [(), (), (), (1,)]
    gate.open()
    os.utime(heartbeat)

    eventually(lambda: all(map(has_halted, clusters)))
    assert running.target.last_report.missing_workers == (1,)


def test_nodes_that_a_stop_would_wipe_stay_for_a_job_that_nobody_would_submit_again(start):
    with_exec, own = (start(name, wipes_disks=True) for name in ("with-exec", "own"))
    own.client.cancel([1])
    own.ended(1)
    own.until(own.submit(own.job_gate.wait, num_nodes=2, setup_key="of the task"), "RUNNING")
    for cluster in (with_exec, own):
        lose_worker(cluster)

    eventually(lambda: has_halted(own))

    assert not has_halted(with_exec)
