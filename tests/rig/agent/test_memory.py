"""Memory that really runs out, under a cgroup v1 limit of the test's own. It takes root to set one."""

import os
import shlex
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import agents
from tests.support.waiting import eventually
from tests.support.workloads import MIB, grow, hold, python, samplers_of

LIMIT = 500
TOO_MUCH = 2 * LIMIT
MIB_IN_GIB = 1 / 1024


@pytest.fixture
def cgroup(tmp_path):
    """A child of our own cgroup, so that its processes stay under our limits too."""
    own = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    parents = [f"/sys/fs/cgroup/memory{path}" for _, controller, path in own if controller == "memory"]
    assert parents, "this test needs the memory controller of cgroup v1"
    (path := Path(parents[0], f"skyiac-{os.getpid()}")).mkdir()
    try:
        for name in ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"):
            (path / name).write_text(str(LIMIT * MIB))
        yield path
    finally:
        eventually(lambda: not (path / "cgroup.procs").read_text())
        path.rmdir()


@pytest.fixture
def cluster(cgroup, tmp_path, monkeypatch):
    """A node under that limit. Its daemons must outlive whatever its jobs do."""
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n{entering(cgroup)}; exec {shlex.quote(agents.AGENT_PYTHON)} "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(agents, "AGENT_PYTHON", str(launcher))
    with agents.running_cluster(tmp_path, cpus=8, node={"memory_gib": LIMIT * MIB_IN_GIB}) as cluster:
        daemons = [cluster.pid(name) for name in ("agent", "supervisor")]
        yield cluster
        assert [cluster.pid(name) for name in ("agent", "supervisor")] == daemons


def entering(cgroup):
    return f"echo $$ >{shlex.quote(str(cgroup))}/cgroup.procs || exit"


def holding(cluster, mib, requested):
    job_id = cluster.submit(hold(mib), memory_gib=requested * MIB_IN_GIB)
    cluster.until_printed(job_id, "held")
    cluster.client.usage()
    return job_id


def kernel_kills(cgroup):
    return int((cgroup / "memory.oom_control").read_text().split()[-1])


@contextmanager
def sampler_stopped(cluster):
    (sampler,) = samplers_of(cluster)
    sampler.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        sampler.send_signal(signal.SIGCONT)


def test_the_job_over_its_request_ends_though_it_is_the_smaller_and_only_once_there_is_no_room(cluster, cgroup):
    innocent, over = holding(cluster, 280, 300), holding(cluster, 30, 10)
    job = cluster.run(grow(TOO_MUCH, pause=0.05), memory_gib=20 * MIB_IN_GIB)
    assert (job.status, job.exit_code) == ("FAILED", 137)
    assert job.details.startswith("out of memory: it used 1")
    assert " MiB and requested 20 MiB; the head had " in job.details
    assert job.details.endswith(" MiB of 500 MiB left")
    assert [each.status for each in cluster.client.jobs([innocent, over])] == ["RUNNING"] * 2
    assert kernel_kills(cgroup) == 0


@pytest.mark.parametrize(
    ("innocents_request", "request_"),
    [(300, 20), pytest.param(300, 0, marks=pytest.mark.full), pytest.param(0, 20, marks=pytest.mark.full)],
)
def test_a_job_that_outruns_the_sampler_is_the_one_that_the_kernel_kills(cluster, cgroup, innocents_request, request_):
    innocent = holding(cluster, 250, innocents_request)
    with sampler_stopped(cluster):
        job = cluster.run(f"{grow(TOO_MUCH)}; exit", memory_gib=request_ * MIB_IN_GIB)
    assert job.details.startswith("out of memory: the kernel killed it on the head; it used at least ")
    assert (cluster.client.job(innocent).status, kernel_kills(cgroup)) == ("RUNNING", 1)
    assert cluster.run("kill -9 $$").details == "exited with code 137"


@pytest.mark.full
def test_a_job_that_fails_because_the_kernel_killed_its_worker_says_so(cluster):
    holding(cluster, 250, 300)
    with sampler_stopped(cluster):
        job = cluster.run(f"{grow(TOO_MUCH)} || exit 1")
    assert job.details == "exited with code 1, just after the kernel killed a process on the head for lack of memory"


@pytest.mark.full
@pytest.mark.parametrize("pause", [0.1, 0])
def test_many_small_processes_count_as_one_job(cluster, pause):
    innocent = holding(cluster, 250, 300)
    job = cluster.run(f"for _ in 1 2 3 4 5 6; do {grow(TOO_MUCH // 4, pause=pause)} & done; wait; sleep 1000")
    assert job.details.startswith("out of memory: "), job
    assert cluster.client.job(innocent).status == "RUNNING"


@pytest.mark.full
@pytest.mark.parametrize("pause", [0.02, 0])
def test_pressure_from_another_program_ends_no_job_within_its_request(cluster, cgroup, pause):
    innocents = [holding(cluster, 60, 100), holding(cluster, 10, 30), holding(cluster, 10, 0)]
    other = subprocess.run(["sh", "-c", f"{entering(cgroup)}; exec {grow(TOO_MUCH, pause=pause)}"], check=False)
    assert other.returncode == -signal.SIGKILL
    assert [job.status for job in cluster.client.jobs(innocents)] == ["RUNNING"] * 3


def test_pressure_from_another_program_ends_no_job_that_is_a_little_over_its_request(cluster, cgroup):
    over = holding(cluster, 30, 10)
    other = subprocess.run(["sh", "-c", f"{entering(cgroup)}; exec {grow(TOO_MUCH, pause=0.02)}"], check=False)
    assert (other.returncode, cluster.client.job(over).status) == (-signal.SIGKILL, "RUNNING")


@pytest.mark.full
def test_a_full_page_cache_is_no_pressure(cluster):
    over = holding(cluster, 100, 10)
    path = cluster.file()
    cluster.output(python(f"file = open({str(path)!r}, 'wb')\nfor _ in range({TOO_MUCH}): file.write(bytes(1 << 20))"))
    cluster.client.usage()
    path.unlink()
    assert cluster.client.job(over).status == "RUNNING"
