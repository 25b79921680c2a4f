import os
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from skyiac.client.install import uninstall
from skyiac.runtime import wire
from skyiac.runtime.daemons import ask
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import clock
from tests.support.agents import is_alive, local_node, pids_in, running_cluster
from tests.support.waiting import eventually

LEASE = 3


@pytest.fixture(scope="module")
def trio(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("trio"), 3, gpus=1) as cluster:
        yield cluster


def test_each_rank_knows_its_place_and_logs_come_merged_or_apart(trio):
    job = trio.run("echo $SKYPILOT_NODE_RANK/$SKYPILOT_NUM_NODES $SKYPILOT_NODE_IPS; printf end", num_nodes=3)
    lines = [f"{rank}/3 127.0.0.1 127.0.0.2 127.0.0.3" for rank in range(3)]
    merged = [f"(rank {rank}) {line}" for rank in range(3) for line in (lines[rank], "end")]
    assert sorted(trio.log(job.id).splitlines()) == merged
    assert trio.log(job.id, rank=2) == f"{lines[2]}\nend"
    assert trio.log(job.id, tail=1) == "(rank 0) end\n(rank 1) end\n(rank 2) end\n"
    saved = trio.client.save_logs(job.id, trio.file())
    assert [path.read_text() for path in saved] == [f"{line}\nend" for line in lines]
    eventually(lambda: not os.listdir(f"{trio.nodes[1].agent_dir}/logs"))


@pytest.mark.parametrize("end", ["failure", "cancel"])
def test_when_one_rank_fails_or_the_job_is_cancelled_no_process_is_left_on_any_node(trio, end):
    gate = trio.gate()
    run = f"setsid sleep 1000 & echo $!; [ $SKYPILOT_NODE_RANK = 1 ] && {{ {gate.wait}; exit 5; }}; wait"
    job_id = trio.submit(run, num_nodes=3)
    trio.until_printed(job_id, "\n", times=3)
    pids = [int(trio.log(job_id, rank=rank)) for rank in range(3)]
    gate.open() if end == "failure" else trio.client.cancel([job_id])
    job = trio.ended(job_id)
    assert not any(map(is_alive, pids))
    if end == "failure":
        assert (job.status, job.exit_code, job.details) == ("FAILED", 5, "rank 1 exited with code 5")


def test_what_a_rank_leaves_in_the_background_lives_until_the_whole_job_ends(trio):
    gate = trio.gate()
    run = f"if [ $SKYPILOT_NODE_RANK = 0 ]; then {gate.wait}; else setsid sleep 1000 & echo $$ $!; fi"
    job_id = trio.submit(run, num_nodes=2)
    trio.until_printed(job_id, "\n")
    script, daemon = pids_in(trio.log(job_id, rank=1))
    eventually(lambda: not is_alive(script))
    trio.run("sleep 0.5", num_nodes=3)
    assert is_alive(daemon)
    gate.open()
    assert trio.ended(job_id).status == "SUCCEEDED"
    assert not is_alive(daemon)


def test_single_jobs_spread_over_the_nodes(trio):
    gate = trio.gate()
    ids = [trio.submit(f"echo $SKYPILOT_NODE_IPS; {gate.wait}", accelerator="H100") for _ in range(3)]
    assert [trio.until_printed(job_id, "\n") for job_id in ids] == ["127.0.0.1\n", "127.0.0.2\n", "127.0.0.3\n"]
    gate.open()
    trio.client.wait(ids)


def test_a_watchdog_spares_a_stalled_supervisor_for_as_long_as_its_agent_has_the_lease(trio):
    eventually(lambda: ask(AgentDirectory(trio.nodes[1].agent_dir), "lease")["until"] > clock())
    stalled = """import sys
from skyiac.runtime import directory, loop, processes, watchdog
watchdog._GRACE_FRACTION = 300
dog = watchdog.Watchdog(directory.AgentDirectory(sys.argv[1]), processes.Marks(sys.argv[1]))
dog.arm(loop.clock() + 0.2)
sys.stdin.read()
dog.stop()"""
    (directory := trio.file()).mkdir()
    with wire.listen(f"{directory}/agent.sock") as agent:
        agent.settimeout(60)
        with subprocess.Popen([sys.executable, "-c", stalled, directory], stdin=subprocess.PIPE) as supervisor:
            for _ in range(2):  # It asks again only if it took the first answer.
                with agent.accept()[0] as question:
                    assert wire.receive(question)[0]["op"] == "lease"
                    question.sendall(wire.encode({"until": clock() + 1}))
    assert supervisor.returncode == 0


def head_address(cluster):
    (listener,) = (c for c in psutil.Process(cluster.pid("agent")).net_connections("tcp") if c.status == "LISTEN")
    return tuple(listener.laddr)


def is_dropped(stream):
    stream.settimeout(30)
    with stream, suppress(ConnectionError, ssl.SSLError):
        stream.sendall(wire.encode({"op": "renew", "at": 0}))
        while data := stream.recv(1 << 16):
            assert b"grant" not in data
    return True


def test_a_peer_without_the_clusters_certificate_is_dropped(trio, start):
    strangers = start(2)
    anonymous, of_another_cluster = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(2))
    of_another_cluster.load_cert_chain(f"{strangers.nodes[1].agent_dir}/identity.pem")
    with socket.create_connection(head_address(trio)):  # It sends nothing, and must block nobody.
        assert is_dropped(socket.create_connection(head_address(trio)))
        for context in (anonymous, of_another_cluster):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            assert is_dropped(context.wrap_socket(socket.create_connection(head_address(trio))))
        assert trio.run(num_nodes=3).status == strangers.run(num_nodes=2).status == "SUCCEEDED"


@pytest.mark.full
def test_workers_find_a_head_that_came_back_on_another_port(start):
    cluster = start(2)
    address = head_address(cluster)
    cluster.kill("agent", "supervisor")
    with socket.create_server(address) as squatter:
        squatter.settimeout(60)
        job_id = cluster.submit(num_nodes=2)
        squatter.accept()[0].close()
        assert head_address(cluster) != address
    assert cluster.ended(job_id).status == "SUCCEEDED"


def test_a_node_known_by_name_is_given_to_jobs_by_address(start, tmp_path):
    cluster = start()
    cluster.nodes = [replace(local_node(tmp_path, rank), ip="localhost") for rank in range(2)]
    cluster.install()
    job = cluster.run("echo $SKYPILOT_NODE_IPS", num_nodes=2)
    assert cluster.log(job.id, rank=1) in ("127.0.0.1 127.0.0.1\n", "::1 ::1\n")


def exclusive_job_on_the_worker(cluster):
    """Its second attempt fails if the lock is still held by the first, or by a process that left the first's group."""
    blocker = cluster.submit("sleep 1000", cpus=2)
    lock = f"exec 9>{cluster.file()}; flock -n 9 || exit 99"
    run = f"{lock}; setsid bash -c 'echo $SKYPILOT_NODE_IPS; [ $SKYIAC_ATTEMPT = 2 ] || sleep 1000' & wait"
    job_id = cluster.submit(run)
    cluster.until_printed(job_id, "127.0.0.2")
    cluster.client.cancel([blocker])
    return job_id


@pytest.mark.parametrize("fault", ["cut off", "frozen", "dead", "removed"])
@pytest.mark.full
def test_a_lost_workers_job_is_fenced_and_then_starts_elsewhere(start, fault):
    cluster = start(2, lease=LEASE)
    job_id = exclusive_job_on_the_worker(cluster)
    if fault == "cut off":
        os.kill(cluster.pid("agent", 1), signal.SIGSTOP)
    elif fault == "frozen":
        for daemon in ("agent", "supervisor"):
            os.kill(cluster.pid(daemon, 1), signal.SIGSTOP)
    elif fault == "dead":
        cluster.kill("agent", "supervisor", rank=1)
    else:
        cluster.nodes.pop()
        cluster.install()
    job = cluster.ended(job_id)
    assert (job.status, job.attempts) == ("SUCCEEDED", 2)
    assert cluster.log(job_id) == "127.0.0.2\nskyiac: attempt 2\n127.0.0.1\n"


@pytest.mark.full
def test_a_gang_recovers_until_its_dead_worker_is_back(start):
    cluster = start(2, lease=LEASE)
    gate = cluster.gate()
    run = f"echo on; [ $SKYIAC_ATTEMPT = 2 ] || {{ {gate.wait}; exit 1; }}"
    job_id = cluster.submit(run, num_nodes=2)
    cluster.until_printed(job_id, "on", times=2)
    uninstall(cluster.nodes[1:])
    gate.open()  # Rank 0 now fails, as it would without its peer.
    eventually(lambda: "needs 2 nodes, 1 up" in (cluster.client.job(job_id).details or ""))
    assert cluster.client.job(job_id).status == "RECOVERING"
    assert cluster.run().status == "SUCCEEDED"
    cluster.install()
    assert cluster.ended(job_id).status == "SUCCEEDED"


def test_a_silence_shorter_than_the_lease_costs_no_job(start):
    cluster = start(2, lease=2 * LEASE)
    gate = cluster.gate()
    job_id = cluster.submit(f"echo on; {gate.wait}", num_nodes=2)
    cluster.until_printed(job_id, "on", times=2)
    os.kill(agent := cluster.pid("agent", 1), signal.SIGSTOP)
    assert cluster.until(job_id, "RECOVERING").details == "node 1 (127.0.0.2) is not answering"
    os.kill(agent, signal.SIGCONT)
    cluster.until(job_id, "RUNNING")
    gate.open()
    assert cluster.ended(job_id).attempts == 1


def test_a_worker_is_added_while_a_job_runs_and_gets_the_setup(start, tmp_path):
    cluster = start()
    gate = cluster.gate()
    job_id = cluster.submit(gate.wait, setup="touch ~/ready")
    cluster.until(job_id, "RUNNING")
    cluster.nodes.append(local_node(tmp_path, 1))
    assert [node.joined for node in cluster.install().nodes] == [True, True]
    cluster.output("test -e ~/ready", num_nodes=2)
    gate.open()
    assert cluster.ended(job_id).attempts == 1
    assert "PRIVATE KEY" not in Path(cluster.nodes[1].agent_dir, "trusted.pem").read_text()
