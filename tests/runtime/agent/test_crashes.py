import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from skyiac import JobSpec
from skyiac.runtime import wire
from tests.support.agents import ESCAPES, is_alive, pids_in
from tests.support.waiting import eventually


def test_a_killed_agent_is_restarted_without_any_command(start):
    cluster = start()
    gate, done = cluster.gate(), cluster.file()
    cluster.submit(f"echo before; {gate.wait}; echo after; exit 7", cpus=2)
    cluster.submit(f"touch {done}")
    cluster.kill("agent")
    gate.open()
    eventually(done.exists)
    job = cluster.client.job(1)
    assert (job.status, job.exit_code, job.attempts, cluster.log(1)) == ("FAILED", 7, 1, "before\nafter\n")


@pytest.mark.parametrize("daemons", [["supervisor"], ["agent", "supervisor"]])
def test_when_the_supervisor_dies_its_jobs_are_ended_and_then_recover(start, daemons):
    cluster = start(backoff=1000)
    job_id = cluster.submit(f"echo $$; {ESCAPES}; sleep 1000")
    first, *escaped = pids_in(cluster.until_printed(job_id, "escaped"))
    cluster.kill(*daemons)
    eventually(lambda: not is_alive(first))
    job = cluster.until(job_id, "RECOVERING")
    assert not any(map(is_alive, escaped))
    assert (job.exit_code, job.attempts) == (None, 1)


def test_a_shutdown_gives_jobs_their_sigterm_and_is_not_their_failure(start):
    cluster = start()
    job_id = cluster.submit(
        "trap 'echo saved; exit 1' TERM; echo on; [ $SKYIAC_ATTEMPT = 2 ] || { sleep 1000 & wait; }"
    )
    cluster.until_printed(job_id, "on")
    os.kill(cluster.pid("supervisor"), signal.SIGTERM)
    assert cluster.ended(job_id).status == "SUCCEEDED"
    assert (
        cluster.log(job_id) == "on\nskyiac: stopping the job: its node is shutting down\nsaved\nskyiac: attempt 2\non\n"
    )


def test_a_cancellation_and_a_time_limit_outlive_the_agent(start):
    cluster = start()
    stubborn = cluster.submit("trap '' TERM; echo on; sleep 1000", grace=1)
    limited = cluster.submit("sleep 1000", max_runtime=1)
    cluster.until_printed(stubborn, "on")
    cluster.client.cancel([stubborn])
    cluster.kill("agent")
    assert [cluster.ended(job_id).status for job_id in (stubborn, limited)] == ["CANCELLED", "FAILED"]


def test_a_submission_whose_reply_was_lost_makes_one_job(start):
    cluster = start()
    request = {"protocol": wire.PROTOCOL, "op": "submit", "key": "mine", "specs": [{"run": "true", "user": "ada"}]}
    with wire.dial(f"{cluster.nodes[0].agent_dir}/agent.sock") as agent:
        agent.sendall(wire.encode(request))
    eventually(cluster.client.jobs)
    cluster.kill("agent")
    assert cluster.client.submit(JobSpec("true"), key="mine") == 1
    assert len(cluster.client.jobs()) == 1


def churn(cluster, seed, victims, kills, run, nodes):
    """Submit from three threads while daemons are killed at seeded moments. Gives each job with its number."""
    chance, stop, numbers = random.Random(seed), threading.Event(), iter(range(1 << 20))

    def submit():
        submitted = {}
        while not stop.is_set():
            number = next(numbers)
            envs, size = {"NUMBER": str(number)}, 1 + number % nodes
            submitted[job_id := cluster.submit(run, envs=envs, num_nodes=size, priority=number % 3)] = number
            cluster.client.wait([max(job_id - 8, 1)])
        return submitted

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(submit) for _ in range(3)]
        try:
            for _ in range(kills):
                rank, daemons = chance.choice(victims)
                eventually(lambda: all(node.joined for node in cluster.client.info().nodes))
                time.sleep(chance.uniform(0, 0.1))  # The moment of the kill, not a wait for anything.
                cluster.kill(*daemons, rank=rank)
        finally:
            stop.set()
    submitted = {job_id: number for future in futures for job_id, number in future.result().items()}
    jobs = cluster.client.wait()
    assert [job.id for job in jobs] == sorted(submitted)
    return [(job, submitted[job.id]) for job in jobs]


KILLS = int(os.environ.get("SKYIAC_TEST_KILLS", 8))


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.full
def test_no_job_is_lost_doubled_or_misreported_however_often_an_agent_is_killed(start, nodes):
    cluster = start(nodes)
    starts = cluster.file()
    run = (
        f"echo $NUMBER $SKYPILOT_NODE_RANK >>{starts}; echo $NUMBER; exit $((SKYPILOT_NUM_NODES == 1 ? NUMBER % 5 : 0))"
    )
    results = churn(cluster, nodes, [(rank, ["agent"]) for rank in range(nodes)], KILLS, run, nodes)
    assert Counter(starts.read_text().splitlines()) == {
        f"{number} {rank}": 1 for job, number in results for rank in range(job.num_nodes)
    }
    for job, number in results:
        assert (job.attempts, job.exit_code) == (1, number % 5 if job.num_nodes == 1 else 0)
        assert cluster.log(job.id, rank=job.num_nodes - 1) == f"{number}\n"


def test_no_job_runs_twice_at_once_however_often_a_supervisor_is_killed(start):
    cluster = start(2)
    lock = f"{cluster.root}/$NUMBER.$SKYPILOT_NODE_RANK.lock"
    run = f"exec 9>{lock}; flock -n 9 || exit 99; setsid sleep 0.02"
    victims = [(0, ["supervisor"]), (0, ["agent", "supervisor"]), (1, ["supervisor"])]
    results = churn(cluster, 3, victims, KILLS, run, 2)
    assert {job.status for job, _ in results} == {"SUCCEEDED"}
    assert any(job.attempts > 1 for job, _ in results)
