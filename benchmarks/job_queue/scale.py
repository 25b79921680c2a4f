"""What a long queue costs, in time and in memory."""

import time
from collections import defaultdict
from dataclasses import replace
from statistics import median

from benchmarks.figures import Figure
from benchmarks.job_queue.measuring import daemons_of, megabytes, timed
from skyiac import JobSpec
from tests.support.agents import running_cluster

FEW, MANY, ROUNDS, SAMPLES = 100, 100_000, 7, 100
GRAPH_ROUNDS = 3
WAITING = JobSpec("true", cpus=1, priority=900)
BLOCKER = JobSpec("exec sleep 1000", cpus=1, priority=200)


def long_queue(scratch):
    with running_cluster(scratch / "few", cpus=1) as few, running_cluster(scratch / "many", cpus=1) as many:
        many.run(setup="true", secrets={"TOKEN": "canary"})  # An idle agent that has seen some use.
        many.client.wait(many.client.submit_many([WAITING] * 1000))
        daemons = daemons_of(many)
        yield Figure("queue: resident MB, idle", megabytes(daemons), at_most=35)
        time.sleep(1)
        before = _wakeups(daemons)
        time.sleep(10)
        yield Figure("queue: wakeups in 10 idle seconds", _wakeups(daemons) - before, at_most=0)

        blockers = {FEW: few.client.submit(BLOCKER), MANY: many.client.submit(BLOCKER)}
        for cluster, waiting in ((few, FEW), (many, MANY)):
            for first in range(0, waiting, 100):  # Unlike a sweep's jobs, each has its own spec.
                cluster.client.submit_many(replace(WAITING, run=f"echo {first + index}") for index in range(100))
        yield Figure(f"queue: resident MB, {MANY:,} waiting", megabytes(daemons), at_most=100)

        costs = defaultdict(list)
        for _ in range(ROUNDS):
            for cluster, waiting in ((few, FEW), (many, MANY)):
                blockers[waiting] = _measure(cluster.client, blockers[waiting], costs, waiting)
    for operation in ("submit", "cancel", "dispatch"):
        short, long = median(costs[operation, FEW]), median(costs[operation, MANY])
        basis = f"{long * 1000:.2f} ms / {short * 1000:.2f} ms"
        yield Figure(f"queue: {operation} with {MANY:,} waiting / {FEW}", long / short, basis, at_most=2)


def large_graph(scratch):
    """Dispatch the first jobs of a graph. Each job depends on two before it, and a sweep waits for them all."""
    costs = defaultdict(list)
    with running_cluster(scratch / "few", cpus=1) as few, running_cluster(scratch / "many", cpus=1) as many:
        for _ in range(GRAPH_ROUNDS):
            for cluster, size in ((few, FEW), (many, MANY)):
                client, blocker = cluster.client, cluster.client.submit(BLOCKER)
                ids = client.submit_many(_graph_node(number) for number in range(size))
                client.submit_many([replace(WAITING, after=ids)], num_jobs=FEW)
                client.info()  # It returns once the submission has reached SQLite.
                start = time.perf_counter()
                client.cancel([blocker])
                assert client.wait([ids[SAMPLES - 1]])[0].status == "SUCCEEDED"
                costs[size].append((time.perf_counter() - start) / SAMPLES)
                for _ in client.progress(client.cancel_all(all_users=True) or ids):
                    pass
    short, long = median(costs[FEW]), median(costs[MANY])
    basis = f"{long * 1000:.2f} ms / {short * 1000:.2f} ms"
    yield Figure(f"queue: dispatch in a graph of {MANY:,} / {FEW}", long / short, basis, at_most=2)


def _graph_node(number):
    return replace(
        WAITING, name=str(number), depends_on=[str(number - 1), str(number // 2)] if number > 1 else ["0"] * number
    )


def _measure(client, blocker, costs, waiting):
    """Measure with jobs that go to the front of the long queue, where adding and removing cost the most."""
    urgent = replace(WAITING, priority=100)
    ids = []
    for _ in range(SAMPLES):
        costs["submit", waiting].append(timed(lambda: ids.append(client.submit(urgent))))
        costs["cancel", waiting].append(timed(client.cancel, ids[-1:]))
    batch, next_blocker = client.submit_many([urgent], num_jobs=SAMPLES), client.submit(BLOCKER)
    costs["dispatch", waiting].append(timed(lambda: client.cancel([blocker]) and client.wait(batch)) / SAMPLES)
    return next_blocker


def _wakeups(processes):
    return sum(sum(process.num_ctx_switches()) for process in processes)
