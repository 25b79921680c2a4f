"""A job that is stopped can use its grace period, however its script starts the program that saves."""

import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from skyiac.client.agent import Bind
from skyiac.client.install import bubblewrap_problem
from tests.support.stopping import SAVED, SCRIPTS, write_programs


def prepare(cluster):
    for node in cluster.nodes:
        write_programs(Path(node.home, "sky_workdir"))
    return {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}


def stop(cluster, run, ready="ready\n", **spec):
    job_id = cluster.submit(run, envs=prepare(cluster), **spec)
    cluster.until_printed(job_id, ready)
    cluster.client.cancel([job_id])
    assert cluster.ended(job_id).status == "CANCELLED"
    return cluster.log(job_id)


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.full
def test_the_trainer_gets_one_sigterm_and_saves(cluster, name):
    script, ending = SCRIPTS[name]
    log = stop(cluster, script)
    assert log.endswith(SAVED + ending), log
    assert log.startswith("ready\nskyiac: stopping the job: cancelled")


@pytest.mark.parametrize("name", ["nested scripts", "spawn", "forwarding trap", "exit trap"])
@pytest.mark.full
def test_a_trainer_in_a_container_gets_one_sigterm_and_saves(cluster, name):
    """`env` stands in for `docker exec`. `tests/rig/hosts/test_containers.py` has the real one."""
    script, ending = SCRIPTS[name]
    in_container = """
import os, sys
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.machine.container_job import ContainerJob
job = ContainerJob(AgentDirectory(sys.argv[1]))
sys.exit(job.run(["env"], os.environ, ["bash", "-c", sys.argv[2]], os.environ, is_setup=False))"""
    log = stop(cluster, [sys.executable, "-c", in_container, cluster.nodes[0].agent_dir, script])
    assert log.endswith(SAVED + ending), log


@pytest.mark.skipif(not shutil.which("script"), reason="needs util-linux's `script`")
def test_a_trainer_saves_under_script_which_would_kill_it_after_two_seconds(cluster):
    assert stop(cluster, "script -qec 'stty -onlcr; exec python3 train.py' /dev/null; echo next").endswith(SAVED)


def test_a_trainer_saves_under_uv_run(cluster):
    uv = shutil.which("uv") or Path(__file__).parents[3] / ".cache/uv/bin/uv"  # `./dev` builds the environment with it.
    run = shlex.join([str(uv), "run", "--no-project", "--no-cache", "--offline", "--python", sys.executable])
    assert stop(cluster, f"{run} python3 train.py fork | tee log; echo next").endswith(SAVED)


def test_a_trainer_started_from_an_argv_saves(cluster):
    assert stop(cluster, ["timeout", "1000", "python3", "train.py", "fork"]).endswith(SAVED)


@pytest.mark.full
def test_the_child_of_a_launcher_that_swallows_the_signal_has_half_the_grace_period(cluster):
    assert stop(cluster, "python3 launch.py swallow python3 train.py; echo next", grace=6).endswith(SAVED)


def test_the_log_says_why_on_a_line_of_its_own_and_when_the_grace_period_ran_out(cluster):
    lines = stop(cluster, "trap '' TERM; printf ready; sleep 1000", "ready", grace=0.2).splitlines()
    assert lines[::2] == ["ready", "skyiac: killing the job: its grace period of 0.2 s is over"]


def test_an_exit_trap_runs_even_if_a_program_outlasts_the_grace_period(cluster):
    stubborn = shlex.quote("trap : TERM; echo ready; while :; do sleep 0.1; done 2>/dev/null")
    assert "cleaned\n" in stop(cluster, f"trap 'echo cleaned' EXIT; bash -c {stubborn}", grace=3)


def test_a_preempted_job_is_told_by_whom(cluster):
    victim = cluster.submit(SCRIPTS["tee"][0], envs=prepare(cluster), cpus=2, preemptible=True)
    cluster.until_printed(victim, "ready\n")
    urgent = cluster.run(cpus=2, priority=0)
    assert cluster.log(victim).startswith(f"ready\nskyiac: stopping the job: preempted by job {urgent.id}\n{SAVED}")


def test_a_time_limit_is_named(cluster):
    job = cluster.run("sleep 1000", max_runtime=0.1)
    assert cluster.log(job.id) == "skyiac: stopping the job: ran past its max_runtime of 0.1 s\n"


def test_the_other_ranks_save_when_one_fails(start):
    cluster = start(2)
    gate = cluster.gate()
    run = f"if ((SKYPILOT_NODE_RANK)); then {SCRIPTS['tee'][0]}; else {gate.wait}; exit 3; fi"
    job_id = cluster.submit(run, envs=prepare(cluster), num_nodes=2)
    cluster.until_printed(job_id, "ready\n")
    gate.open()
    assert cluster.ended(job_id).exit_code == 3
    assert cluster.log(job_id, rank=1) == f"ready\nskyiac: stopping the job: rank 0 exited with code 3\n{SAVED}"


@pytest.mark.skipif(bubblewrap_problem() is not None, reason="bubblewrap does not work here")
def test_a_job_saves_through_its_wrappers_when_its_node_shuts_down(start, tmp_path):
    cluster = start(node={"binds": {"/skyiac-test": Bind(str(tmp_path))}})
    # As a bucket leaves it, so that jobs pass through the job wrapper.
    os.makedirs(f"{cluster.nodes[0].agent_dir}/mounts")
    job_id = cluster.submit(f"((SKYIAC_ATTEMPT > 1)) && exit; {SCRIPTS['tee'][0]}", envs=prepare(cluster))
    cluster.until_printed(job_id, "ready\n")
    os.kill(cluster.pid("supervisor"), signal.SIGTERM)
    cluster.ended(job_id)
    assert cluster.log(job_id) == f"ready\nskyiac: stopping the job: its node is shutting down\n{SAVED}"
