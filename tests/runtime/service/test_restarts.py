"""The front, a gateway and a server as jobs of a real agent, and what comes back after a crash."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from skyiac.client import binaries
from skyiac.client.jobs import JobSpec
from skyiac.client.service.messages import Route
from skyiac.compiler import service_jobs
from skyiac.runtime.binaries import CADDY
from skyiac.runtime.service.gateway import IDENTITY_VARIABLE
from tests.support.agents import is_alive, running_cluster
from tests.support.proxies import PROBE, Front, free_port
from tests.support.waiting import eventually


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path) as cluster:
        yield cluster


def submit(cluster, plan, **more):
    fields = plan.model_dump(include={"run", "name", "cpus", "builtin", "restarts_always"})
    return cluster.client.submit(JobSpec(**fields, **more))


def test_a_killed_front_comes_back_with_its_config_health_and_load(cluster, start, keys):
    (replica,), port = start(1), free_port()
    binaries.provide(CADDY, cluster.nodes[0])
    front = Front(cluster.nodes[0], identity=keys[0], token="kept")
    assert front.report().problem == "the front's process is not running"
    submit(cluster, service_jobs.gateway_job(port, replica.port), secrets={IDENTITY_VARIABLE: keys[1]})
    job = submit(cluster, service_jobs.front_job())
    front.serve(Route(1, f"127.0.0.1:{port}", PROBE, has_gateway=True))
    assert front.get(headers={"Authorization": "Bearer kept"}).text == "1"
    assert sum(sample.requests for sample in front.push().load) == 1
    replica.status = 500
    front.until(lambda report: not report.replicas[1].is_ready)
    saved = Path(cluster.nodes[0].agent_dir, "front/state.json")
    eventually(lambda: "status 500" in saved.read_text())

    os.kill(killed := cluster.pid("front"), signal.SIGKILL)  # Its Caddy is left with the port.
    eventually(lambda: not is_alive(killed))

    report = front.until(lambda report: report.revision == front.config.revision)
    assert (report.replicas[1].is_ready, report.replicas[1].has_been_ready) == (False, True)
    assert sum(sample.requests for sample in report.load) == 1
    replica.status = 200
    assert [front.get(headers=each).status_code for each in ({}, {"Authorization": "Bearer kept"})] == [401, 200]
    assert "Traceback" not in cluster.log(job)


@pytest.mark.full
@pytest.mark.parametrize("has_gateways", [True])
def test_requests_wait_while_a_killed_caddy_is_started_again(front, proxy, start):
    (replica,) = start(1)
    front.serve(replica.route())

    for each in (replica.gateway, proxy):
        (caddy := each.caddy).kill()
        psutil.wait_procs([caddy], 30)

        assert front.post().text == "1"
    assert len(replica.requests) == 2


@pytest.mark.full
def test_a_damaged_config_leaves_the_last_one_that_worked(front, proxy, start):
    (replica,) = start(1)
    good = front.serve(replica.route()).revision
    (proxy.directory / "front/config.json").write_text("{")

    proxy.caddy.kill()

    report = front.until(lambda report: report.problem == "its stored config cannot be read")
    assert (report.revision, front.get().text) == (good, "1")


def test_a_server_is_restarted_whatever_its_exit_code_with_growing_pauses_and_few_logs(cluster):
    starts, setups = cluster.file(), cluster.file()
    now = "python3 -c 'import time; print(time.time())'"
    script = f'{now} >>{starts}; n=$(wc -l <{starts}); echo "start $((n))"; ((n < 7)) && exit $((n % 2)); sleep 600'

    job = cluster.submit(script, setup=f"echo set up | tee -a {setups}", restarts_always=True)

    lines = cluster.until_printed(job, "start 7").splitlines()
    assert [line for line in lines if line.startswith(("start", "set up"))] == [
        "set up",
        *(f"start {n}" for n in range(4, 8)),
    ]
    times = [float(line) for line in starts.read_text().split()]
    assert all(times[n + 1] - times[n] >= cluster.settings.backoff * 2**n for n in range(6))
    assert setups.read_text() == "set up\n"
    cluster.client.cancel([job])
    assert cluster.ended(job).status == "CANCELLED"


@pytest.mark.full
def test_a_server_whose_setup_fails_is_not_restarted(cluster):
    assert cluster.run(setup="exit 1", restarts_always=True).status == "FAILED_SETUP"
