import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from skyiac.client import install, zipapp
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory
from tests.support.agents import is_alive, pids_in
from tests.support.waiting import eventually

NOTE = 'echo "$SKYPILOT_HOOK_EVENT" >>seen'


def hook(run=NOTE, events=("stop", "down", "preemption"), timeout=60):
    return {"run": run, "events": events, "timeout": timeout}


def seen(cluster, rank=0):
    path = Path(cluster.nodes[rank].home, "seen")
    return path.read_text().split() if path.exists() else []


@contextmanager
def service(cluster, rank=0):
    """The node's service, which gets SIGTERM at the end, as when its machine shuts down."""
    node = cluster.nodes[rank]
    with subprocess.Popen(zipapp.command(node, "serve", node.agent_dir)) as process:
        try:
            cluster.pid("serve", rank)
            yield
        finally:
            process.terminate()


def test_hooks_run_in_order_past_a_failure_and_a_timeout(start):
    hanging = hook("setsid sleep 1000 & echo $! $$ >pids; echo stuck; sleep 1000", timeout=1)
    cluster = start(hooks=[hook("echo oops; exit 4"), hanging, hook("echo never >>seen", ["stop"]), hook()])
    assert install.before_down(cluster.nodes) == [
        "`down` hook 1 exited with code 4; its log ends with: oops",
        "`down` hook 2 was ended after 1 s; its log ends with: stuck",
    ]
    home = Path(cluster.nodes[0].home)
    assert seen(cluster) == ["down"]
    assert (home / ".sky/hooks/down.log").read_text() == "oops\nstuck\n"
    eventually(lambda: not any(map(is_alive, pids_in((home / "pids").read_text()))))


def test_a_stop_runs_them_once_on_the_head_and_is_no_preemption(start):
    cluster = start(2, hooks=[hook()])
    for node in cluster.nodes:  # As some minutes after `up`.
        AutostopState(AgentDirectory(node.agent_dir)).keep_alive(-1)
    with service(cluster), service(cluster, 1):
        install.before_stop(cluster.nodes)
        install.before_stop(cluster.nodes)
    assert (seen(cluster), seen(cluster, 1)) == (["stop"], [])


def test_any_other_shutdown_is_a_preemption_on_that_node(start):
    cluster = start(2, hooks=[hook()])
    with service(cluster, 1):
        pass
    assert (seen(cluster), seen(cluster, 1)) == ([], ["preemption"])


@pytest.mark.parametrize("event", ["stop", pytest.param("down", marks=pytest.mark.full)])
def test_autostop_runs_them_before_it_reports_and_outlasts_one_that_hangs(start, event):
    autostop = {"idle_minutes": 0, "down": event == "down", "wait_for": "jobs"}
    is_unreported = hook("[ -e ../agent/rest.json ] || echo unreported >>seen; sleep 1000", timeout=1)
    cluster = start(idle={"autostop": autostop, "halt": "true"}, hooks=[hook(), is_unreported])
    cluster.client.defer_autostop(0)
    eventually(lambda: AutostopState(AgentDirectory(cluster.nodes[0].agent_dir)).is_halted)
    skipped = ["the `down` hooks did not run, since the cluster is stopped"] if event == "stop" else []
    assert install.before_down(cluster.nodes) == skipped
    assert seen(cluster) == [event, "unreported"]


@pytest.mark.full
def test_a_job_that_comes_during_the_hooks_keeps_the_cluster(start, tmp_path):
    wait = f"{NOTE}; until [ -e '{tmp_path}/go' ]; do sleep 0.02; done"
    idle = {"autostop": {"idle_minutes": 0, "down": False, "wait_for": "jobs"}, "halt": "true"}
    cluster = start(idle=idle, hooks=[hook(wait)])
    cluster.client.defer_autostop(0)
    eventually(lambda: seen(cluster))
    assert cluster.run(f"touch '{tmp_path}/go'; sleep 1").status == "SUCCEEDED"
    eventually(lambda: AutostopState(AgentDirectory(cluster.nodes[0].agent_dir)).is_halted)
    assert seen(cluster) == ["stop", "stop"]


@pytest.mark.full
def test_a_hook_that_logs_in_to_a_worker_does_not_keep_the_cluster(start):
    idle = {"autostop": {"idle_minutes": 0, "down": False, "wait_for": "jobs_and_ssh"}, "halt": "true"}
    cluster = start(2, idle=idle)
    cluster.client.defer_autostop(60)
    login = "import fcntl, sys, time; fcntl.lockf(file := open(sys.argv[1], 'w+'), fcntl.LOCK_SH); time.sleep(1)"
    command = shlex.join([sys.executable, "-c", login, f"{cluster.nodes[1].agent_dir}/sessions.lock"])
    cluster.install(hooks=[hook(f"{NOTE}; {command}")])
    cluster.client.defer_autostop(0)
    eventually(lambda: seen(cluster)[1:] or AutostopState(AgentDirectory(cluster.nodes[0].agent_dir)).is_halted)
    assert seen(cluster) == ["stop"]
