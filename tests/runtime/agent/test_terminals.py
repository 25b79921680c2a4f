"""Jobs with a terminal, whose client is a process on a real one."""

import json
import os
import signal
import stat
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from skyiac.client.agent import Bind
from skyiac.client.install import bubblewrap_problem
from tests.support.terminals import Window
from tests.support.waiting import eventually

_CLIENT = """
import json, sys
from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec
from skyiac.remote.node import Node
nodes, spec = [Node.from_json(each) for each in json.loads(sys.argv[1])], JobSpec(**json.loads(sys.argv[2]))
try:
    job = Client(nodes[0], nodes=nodes).run_in_terminal(spec)
except KeyboardInterrupt:
    sys.exit(130)
print(f"{job.status}: {job.details}")
"""
PROMPT = "[$#] $"
SAVER = """python3 -c 'import signal, sys, time
signal.signal(15, lambda *_: (time.sleep(0.7), print("x" * 300000, "saved"), sys.exit()))
print("ready", 1 + 1); time.sleep(1000)'"""


@pytest.fixture
def open_window():
    """Gives a window, and the id of the job that its client has submitted."""

    def open_window(cluster, run="", **spec):
        job_id = len(cluster.client.jobs()) + 1
        nodes = json.dumps([node.to_json() for node in cluster.nodes])
        argv = [sys.executable, "-c", _CLIENT, nodes, json.dumps({"run": run, **spec})]
        window = stack.enter_context(Window(argv, env=os.environ | {"TERM": "vt100"}))
        eventually(lambda: len(cluster.client.jobs()) >= job_id)
        return window, job_id

    with ExitStack() as stack:
        yield open_window


def test_a_shell_has_its_gpus_and_secrets_job_control_and_the_windows_size(start, open_window):
    cluster = start(gpus=2)
    Path(cluster.nodes[0].home, ".bashrc").write_text("export CUDA_VISIBLE_DEVICES=0,1; cd /")
    window, job_id = open_window(cluster, accelerator_count=1, secrets={"TOKEN": "a 'b'"})
    window.expect(PROMPT)
    window.type('echo "$CUDA_VISIBLE_DEVICES $TOKEN $TERM ${PWD##*/} $(stty size)"\r')
    window.expect("0 a 'b' vt100 sky_workdir 30 100$")
    window.type("sh -c 'echo awake $((1 + 1)); exec sleep 1000'\r")
    window.expect("awake 2")
    window.type("\x1a")
    window.expect("Stopped")
    window.type("fg\r")
    window.expect("fg\n.*sleep 1000")
    eventually(lambda: window.type("\x03") or "^C" in window.text)
    window.resize(40, 120)
    window.type("\recho $(stty size); exit 7\r")

    assert window.exit_code() == 0
    assert "40 120\n" in window.text
    assert window.text.endswith("FAILED: exited with code 7\n")
    assert window.modes == window.first_modes
    assert "40 120\nexit\n" in cluster.log(job_id)
    assert not list(Path(cluster.nodes[0].agent_dir).glob("terminal*"))


@pytest.mark.skipif(bubblewrap_problem() is not None, reason="bubblewrap does not work here")
def test_a_debugger_on_a_worker_with_mounts_survives_kills_of_both_agents(start, open_window, tmp_path):
    (tmp_path / "data").mkdir()
    cluster = start(2, node={"binds": {"/skyiac-data": Bind(str(tmp_path / "data"))}})
    cluster.until(cluster.submit("sleep 1000", cpus=2), "RUNNING")
    script = "import os\nanswer = 6\nbreakpoint()\nprint(os.path.isdir('/skyiac-data'))"
    window, job_id = open_window(cluster, [sys.executable, "-c", script], cpus=2)
    window.expect(r"\(Pdb\) $")
    window.type("import time; print('asleep'); time.sleep(1000)\r")
    window.expect("^asleep")
    window.type("\x03")
    window.expect(r"KeyboardInterrupt[\s\S]*\(Pdb\) $")
    cluster.kill("agent")
    cluster.kill("agent", rank=1)
    window.type("p answer * 7\rc\r")
    window.exit_code()
    assert "42\n" in window.text
    assert window.text.endswith("True\nSUCCEEDED: None\n")
    assert (list(cluster.client.job(job_id).nodes), cluster.client.job(job_id).attempts) == ([1], 1)


def test_no_output_is_lost_at_the_start_or_the_end_though_the_client_is_slow(start, open_window):
    cluster = start()
    gate = cluster.gate()
    # More than the sockets on the way hold, but so little that the job can end meanwhile.
    flood = "echo first; trap 'seq 300000; exit' TERM; while :; do sleep 0.02; done"
    window, job_id = open_window(cluster, flood, setup=f"echo setting up; {gate.wait}")
    window.expect("setting up")
    gate.open()
    window.expect("first")
    window.is_reading.clear()
    cluster.client.cancel([job_id])
    cluster.ended(job_id)
    window.is_reading.set()
    window.exit_code()
    numbers = "".join(f"{number}\n" for number in range(1, 300001))
    assert window.text.startswith("setting up\nfirst\n")
    assert f"{numbers}CANCELLED" in window.text
    assert numbers in cluster.log(job_id)


def test_the_screen_is_put_back_after_a_job_that_could_not_do_so(cluster, open_window):
    window, _ = open_window(cluster, r"printf '\e[?1049hediting\n'; kill -KILL $$")
    window.exit_code()
    assert window.text.endswith("editing\n\x1b[?1049l\x1b[mFAILED: exited with code 137\n")


def test_a_long_paste_arrives_whole(cluster, open_window):
    window, _ = open_window(cluster, "stty -echo; echo ready; wc -c")
    window.expect("ready")
    window.type(("é" * 49 + "x\r") * 5000 + "\x04")
    window.expect("^500000$")


def test_a_job_whose_client_is_killed_gets_its_grace_and_its_shell_ends_at_once(start, open_window):
    cluster = start(lease=3)
    window, job_id = open_window(cluster, grace=1000)
    window.type(SAVER + "\r")
    window.expect("ready 2")
    window.process.kill()
    job = cluster.ended(job_id)
    assert (job.status, job.details) == ("CANCELLED", "its terminal's client is gone")
    assert "x saved\n" in cluster.log(job_id)
    eventually(lambda: not cluster.processes_of_jobs())


@pytest.mark.full
def test_a_job_whose_stream_is_cut_is_cancelled_and_the_window_is_restored(cluster, open_window):
    window, _ = open_window(cluster, grace=1000)
    window.expect(PROMPT)
    for process in psutil.Process(window.process.pid).children():
        if "attach" in process.cmdline():
            process.kill()
    window.exit_code()
    assert window.text.endswith("CANCELLED: the link to its terminal was lost\n")
    assert window.modes == window.first_modes


@pytest.mark.parametrize("is_waiting", [True, False])
def test_a_silent_client_loses_its_job_also_across_a_restart_of_the_agent(start, open_window, is_waiting):
    cluster = start(lease=2)
    cluster.submit("sleep 1000", cpus=2 * is_waiting)
    window, job_id = open_window(cluster, "echo ready; exec sleep 1000")
    if not is_waiting:
        window.expect("ready")
    window.process.send_signal(signal.SIGSTOP)
    if is_waiting:
        cluster.kill("agent")
    job = cluster.ended(job_id)
    assert (job.details, job.attempts) == ("its terminal's client stopped answering", 0 if is_waiting else 1)
    window.process.send_signal(signal.SIGCONT)
    window.expect("CANCELLED: its terminal's client stopped answering")


def test_a_client_that_is_there_outlasts_its_lease_and_ctrl_c_cancels_its_waiting_job(start, open_window):
    cluster = start(lease=2)
    cluster.submit("sleep 1000", cpus=2)
    window, job_id = open_window(cluster)
    cluster.run("sleep 2.5", cpus=0)
    assert cluster.client.job(job_id).status == "PENDING"
    window.type("\x03")
    assert window.exit_code() == 130
    assert cluster.client.job(job_id).details.startswith("cancelled by")


def test_without_a_client_the_command_never_runs_and_only_the_agents_user_could_attach(start):
    cluster = start(lease=3)
    job_id = cluster.submit("echo ran", terminal=True)
    socket = Path(cluster.nodes[0].agent_dir, f"terminal-{job_id}.sock")
    eventually(lambda: socket.exists() and stat.S_IMODE(socket.stat().st_mode) == 0o600)
    assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
    assert cluster.ended(job_id).status == "CANCELLED"
    assert "ran" not in cluster.log(job_id)
    assert not socket.exists()


@pytest.mark.parametrize(
    ("spec", "disturb", "outcome"),
    [
        ({"preemptible": True}, lambda cluster: cluster.submit(cpus=2, priority=0), "CANCELLED: preempted by job 2"),
        ({}, lambda cluster: cluster.kill("supervisor"), "FAILED: .* was restarted"),
        ({"max_runtime": 1}, lambda cluster: None, "FAILED: ran past its max_runtime"),
    ],
)
def test_a_terminal_is_never_started_again(start, open_window, spec, disturb, outcome):
    cluster = start()
    window, job_id = open_window(cluster, grace=1000, **spec)
    if "max_runtime" not in spec:
        window.expect(PROMPT)
    disturb(cluster)
    window.expect(outcome)
    assert cluster.client.job(job_id).attempts == 1


def test_only_rank_0_has_the_terminal(start, open_window):
    cluster = start(2)
    window, job_id = open_window(cluster, "echo rank $SKYPILOT_NODE_RANK $(tty) $SKYIAC_TERMINAL", num_nodes=2)
    window.expect(r"rank 0 /dev/pts/\d+\nSUCCEEDED")
    assert cluster.log(job_id, rank=1) == "rank 1 not a tty\n"
