import os
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from skyiac import Client, SkyiacError
from skyiac.client import zipapp
from skyiac.client.agent import Bind, Device, Hardware, NodeSettings
from skyiac.client.install import bubblewrap_problem, detect, install, probe, ship, uninstall
from skyiac.remote.transport import UnreachableError
from tests.support.agents import ESCAPES, Cluster, is_alive, local_node, pids_in
from tests.support.waiting import eventually


def test_installing_again_changes_nothing(start):
    cluster = start(2, gpus=1)
    before = probe(cluster.nodes[0])
    assert cluster.install() == before
    assert (before.pid, before.digest, before.ever_started) == (cluster.pid("agent"), zipapp.digest(), False)
    assert before.nodes[1].hardware == Hardware(2, 16, (Device("H100", "0"),))
    assert Path(cluster.nodes[0].agent_dir).stat().st_mode & 0o777 == 0o700


def test_probe_tells_a_dead_agent_from_a_lost_disk_and_starts_nothing(start):
    cluster = start()
    cluster.run()
    alive = probe(cluster.nodes[0])
    cluster.kill("agent", "supervisor")
    for _ in range(2):
        dead = probe(cluster.nodes[0])
        assert (dead.pid, dead.database_id, dead.ever_started, dead.jobs) == (
            None,
            alive.database_id,
            True,
            {"SUCCEEDED": 1},
        )
    shutil.rmtree(cluster.nodes[0].agent_dir)
    assert probe(cluster.nodes[0]) is None
    with pytest.raises(SkyiacError) as refusal:
        cluster.client.jobs()
    assert refusal.value.code == "agent-missing"
    assert cluster.install().database_id != alive.database_id


def test_a_head_that_lost_its_disk_does_not_mix_the_old_queue_into_the_new(start):
    cluster = start(2)
    cluster.until_printed(cluster.submit("echo $$; sleep 1000", num_nodes=2), "\n", times=2)
    old = [int(cluster.log(1, rank=rank)) for rank in (0, 1)]
    shutil.rmtree(cluster.nodes[0].agent_dir)
    cluster.install()
    assert not any(map(is_alive, old))
    assert cluster.run("echo new", num_nodes=2).id == 1
    assert cluster.log(1, rank=1) == "new\n"


def test_an_upgrade_ends_no_job_and_reaches_the_supervisor_once_that_is_idle(start, monkeypatch):
    cluster = start(2)
    gate = cluster.gate()
    job_id = cluster.submit(f"echo $NOTE; {gate.wait}", num_nodes=2)
    cluster.until_printed(job_id, "\n", times=2)
    agent, supervisor = cluster.pid("agent"), psutil.Process(cluster.pid("supervisor"))
    old_command = supervisor.cmdline()
    monkeypatch.setattr(zipapp, "digest", lambda: "newer")
    info = cluster.install(nodes=[NodeSettings(cpus=4, env={"NOTE": "new"})] * 2)
    assert (info.digest, info.nodes[0].hardware.cpus) == ("newer", 4)
    assert info.pid != agent
    assert cluster.output("echo $NOTE") == "new\n"
    gate.open()
    assert (cluster.ended(job_id).status, cluster.ended(job_id).attempts) == ("SUCCEEDED", 1)
    eventually(lambda: supervisor.cmdline() != old_command)
    assert cluster.run(num_nodes=2).status == "SUCCEEDED"


@pytest.mark.parametrize("damage", ["none", "daemons killed", "directory deleted"])
@pytest.mark.full
def test_uninstall_leaves_no_process(start, damage):
    cluster = start()
    job_id = cluster.submit(f"trap '' TERM; {ESCAPES}; sleep 1000", setup="setsid sleep 1000 & echo $!")
    pids = [*pids_in(cluster.until_printed(job_id, "escaped")), cluster.pid("agent"), cluster.pid("supervisor")]
    if damage == "daemons killed":
        cluster.kill("agent", "supervisor")
    elif damage == "directory deleted":
        shutil.rmtree(cluster.nodes[0].agent_dir)
    for _ in range(2):
        uninstall(cluster.nodes)
        assert not any(map(is_alive, pids))
        assert not os.path.exists(cluster.nodes[0].agent_dir)


def test_paths_may_be_long_and_hold_anything(start, tmp_path):
    cluster = start(2, root=tmp_path / ("it's a $(long) näme " * 10))
    Path(cluster.nodes[0].home, ".bashrc").write_text("export FROM=bashrc")
    cluster.kill("agent", "supervisor")
    assert cluster.output("echo $FROM; : " + "x" * 40_000) == "bashrc\n"


def test_a_node_that_cannot_hold_the_agent_is_named_with_the_cause(tmp_path):
    (tmp_path / "file").touch()
    cluster = Cluster(tmp_path / "file")
    with pytest.raises(SkyiacError, match=r"node 127\.0\.0\.1: .*file.*Not a directory"):
        cluster.install()
    with pytest.raises(SkyiacError, match="no-such-python"):
        install([replace(cluster.nodes[0], python="/no-such-python")], cluster.settings)


def test_hardware_that_is_not_declared_is_detected(start):
    cluster = start(node={"cpus": None, "memory_gib": None, "devices": []})
    assert cluster.client.info().nodes[0].hardware == replace(detect(), devices=())


def test_serve_waits_for_the_install_restarts_the_agent_and_shuts_down(tmp_path):
    cluster = Cluster(tmp_path, node={"inherit_env": True})
    node = cluster.nodes[0]
    ship(node)
    service = subprocess.Popen(zipapp.command(node, "serve", node.agent_dir), env={"FROM": "the image"})
    try:
        cluster.install()
        cluster.kill("agent", "supervisor")
        eventually(lambda: probe(node).pid)
        job_id = cluster.submit(
            "trap 'echo saved; exit 1' TERM; echo $FROM; [ $SKYIAC_ATTEMPT = 2 ] || { sleep 1000 & wait; }"
        )
        cluster.until_printed(job_id, "the image")
        cluster.client.close()
        service.send_signal(signal.SIGTERM)
        assert service.wait() == 0
        assert (probe(node).pid, cluster.processes_of_jobs()) == (None, [])
        assert cluster.ended(job_id).status == "SUCCEEDED"
        assert "saved" in cluster.log(job_id)
    finally:
        service.kill()
        service.wait()
        cluster.client.close()
        uninstall(cluster.nodes)


def test_a_client_of_a_node_with_no_agent_says_so_at_once(tmp_path):
    with Client(local_node(tmp_path)) as client, pytest.raises(SkyiacError, match="no agent is installed"):
        client.jobs()


@pytest.mark.skipif(bubblewrap_problem() is not None, reason="bubblewrap does not work here")
def test_binds_reach_setup_and_run_and_never_the_machines_own_paths(start, tmp_path):
    data, real = tmp_path / "data", tmp_path / "real"
    for directory in (data, real):
        directory.mkdir()
    (real / "kept").write_text("kept\n")
    (tmp_path / "config").write_text("config\n")
    binds = {
        "/skyiac-test/data": Bind(str(data)),
        f"{real}/new/config": Bind(str(tmp_path / "config"), read_only=True),
    }
    cluster = start(node={"binds": binds})
    run = f"cat /skyiac-test/data/made {real}/new/config {real}/kept; ! echo 2>/dev/null >{real}/new/config"
    assert cluster.output(run, setup="echo made >/skyiac-test/data/made") == "made\nconfig\nkept\n"
    assert (os.listdir(data), os.listdir(real), os.path.exists("/skyiac-test")) == (["made"], ["kept"], False)

    job_id = cluster.submit(f"trap 'echo saved; exit' TERM; {ESCAPES}; sleep 1000 & wait", grace=1)
    cluster.until_printed(job_id, "escaped")
    cluster.client.cancel([job_id])
    assert cluster.ended(job_id).status == "CANCELLED"
    assert ("saved\n" in cluster.log(job_id), cluster.processes_of_jobs()) == (True, [])


def test_a_bridge_that_is_killed_as_it_starts_is_not_taken_for_a_missing_agent(tmp_path):
    (python := tmp_path / "python").write_text("#!/bin/sh\nkill -9 $$\n")
    python.chmod(0o755)
    with Client(replace(local_node(tmp_path), python=str(python))) as client, pytest.raises(UnreachableError):
        client.info()
