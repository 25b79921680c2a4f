"""Throughput and latency on an idle cluster."""

import os
import shlex
import subprocess
import time
from statistics import median

from benchmarks.job_queue import peers
from benchmarks.job_queue.measuring import timed, verdict
from skyiac import JobSpec
from tests.support.agents import running_cluster

JOBS, SLOTS, ROUNDS = 1000, 2, 7
NODE = {"env": {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}}  # The locale is that of `infra: local`.
TRUE = JobSpec("true", cpus=1)


def throughput(scratch):
    print(f"fsync takes {_fsync_seconds(scratch) * 1000:.2f} ms; {JOBS} jobs on {SLOTS} slots, {ROUNDS} rounds")
    with running_cluster(scratch, cpus=SLOTS, node=NODE) as cluster:
        client, env = cluster.client, _environment_of_a_job(cluster)

        def until_all_end(submit):
            start = time.time()
            jobs = client.wait(submit())
            assert [job.status for job in jobs] == ["SUCCEEDED"] * JOBS
            return max(job.ended_at for job in jobs).timestamp() - start

        contenders = {
            "spawn loop": lambda: peers.spawn_loop(JOBS, SLOTS, env),
            "skyiac, one batch": lambda: until_all_end(lambda: client.submit_many([TRUE] * JOBS)),
            "skyiac, one call per job": lambda: until_all_end(lambda: [client.submit(TRUE) for _ in range(JOBS)]),
            "task-spooler": lambda: peers.task_spooler(JOBS, SLOTS, env, scratch),
            "HyperQueue, one job each": lambda: peers.hyperqueue(JOBS, SLOTS, env, scratch, "each"),
            "HyperQueue, tasks of one job": lambda: peers.hyperqueue(JOBS, SLOTS, env, scratch, "batch"),
        }
        rounds = [{name: JOBS / contender() for name, contender in contenders.items()} for _ in range(ROUNDS)]

    def ratio(name, *others):
        return median(rates[name] / max(rates[other] for other in others) for rates in rounds)

    for name in contenders:
        rates = [rates[name] for rates in rounds]
        spread = f"({min(rates):.0f} to {max(rates):.0f})"
        print(f"{name:<30}{median(rates):6.0f} jobs/s {spread:<16}{ratio(name, 'spawn loop'):.2f} of the spawn loop")
    one_job_each = "task-spooler", "HyperQueue, one job each"
    for name, of_loop, of_peer in [("skyiac, one batch", 0.8, 1.5), ("skyiac, one call per job", 0.6, 1.25)]:
        verdict(f"{name} / spawn loop", ratio(name, "spawn loop"), at_least=of_loop)
        verdict(f"{name} / better peer", ratio(name, *one_job_each), at_least=of_peer)


def latency(scratch):
    """From before the call until the job's first command has written to a FIFO."""
    os.mkfifo(scratch / "started")
    started = os.open(scratch / "started", os.O_RDWR)
    script = f"echo >{shlex.quote(str(scratch / 'started'))}"

    def measure(start, finish):
        time.sleep(0.01)  # Let the machine fall idle, as the measure asks.
        begin = time.perf_counter()
        handle = start()
        os.read(started, 1)
        seconds = time.perf_counter() - begin
        finish(handle)
        return seconds

    with running_cluster(scratch, node=NODE) as cluster:
        env = _environment_of_a_job(cluster)
        pairs = [
            (
                measure(lambda: subprocess.Popen(["/bin/bash", "-c", script], env=env), subprocess.Popen.wait),
                measure(lambda: cluster.submit(script), cluster.ended),
            )
            for _ in range(300)
        ]
    bare, queued = map(median, zip(*pairs, strict=True))
    print(f"bare spawn {bare * 1000:.2f} ms; submit to start {queued * 1000:.2f} ms")
    verdict("submit to start / bare spawn", queued / bare, at_most=2.5)


def _environment_of_a_job(cluster):
    """Every contender's jobs get the same, since it decides how long bash takes to start."""
    return dict(line.split("=", 1) for line in cluster.output("env -0").split("\0") if line)


def _fsync_seconds(scratch):
    with open(scratch / "fsync", "wb", buffering=0) as file:
        return median(timed(lambda: file.write(bytes(4096)) and os.fsync(file.fileno())) for _ in range(200))
