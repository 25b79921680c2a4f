"""Throughput and latency on an idle cluster."""

import os
import shlex
import subprocess
import time
from statistics import median

from benchmarks.figures import Figure
from benchmarks.job_queue import peers
from benchmarks.job_queue.measuring import daemons_of, megabytes, timed
from skyiac import JobSpec
from tests.support.agents import running_cluster

JOBS, SLOTS, ROUNDS = 1000, 2, 5
NODE = {"env": {"PATH": "/usr/bin:/bin"}}  # With no locale, whose loading would slow every job and hide overhead.
TRUE = JobSpec("true", cpus=1)


def throughput(scratch):
    yield Figure("queue: ms for an fsync", _fsync_seconds(scratch) * 1000)
    with running_cluster(scratch, cpus=SLOTS, node=NODE) as cluster:
        client, env = cluster.client, _environment_of_a_job(cluster)

        def until_all_end(submit):
            start = time.perf_counter()
            jobs = client.wait(submit())
            seconds = time.perf_counter() - start
            assert [job.status for job in jobs] == ["SUCCEEDED"] * JOBS
            return seconds

        contenders = {
            "spawn loop": lambda: peers.spawn_loop(JOBS, SLOTS, env),
            "one batch": lambda: until_all_end(lambda: client.submit_many([TRUE] * JOBS)),
            "one call per job": lambda: until_all_end(lambda: [client.submit(TRUE) for _ in range(JOBS)]),
            "task-spooler": lambda: peers.task_spooler(JOBS, SLOTS, env, scratch),
            "HyperQueue, one job each": lambda: peers.hyperqueue(JOBS, SLOTS, env, scratch, "each"),
            "HyperQueue, tasks of one job": lambda: peers.hyperqueue(JOBS, SLOTS, env, scratch, "batch"),
        }
        rounds = [{name: JOBS / contender() for name, contender in contenders.items()} for _ in range(ROUNDS)]
        memory = f"{megabytes(daemons_of(cluster)):.0f} MB"

    def rate(name):
        return median(rates[name] for rates in rounds)

    def ratio(title, name, others, at_least=None):
        value = median(rates[name] / max(rates[other] for other in others) for rates in rounds)
        best = max(others, key=rate)
        ours = f"{rate(name):.0f} jobs/s" + (f", {memory}" if at_least else "")
        return Figure(f"queue: {name} / {title}", value, f"{ours} / {rate(best):.0f} of {best}", at_least=at_least)

    one_call_each = ["task-spooler", "HyperQueue, one job each"]
    every_peer = [*one_call_each, "HyperQueue, tasks of one job"]
    yield ratio("spawn loop", "one batch", ["spawn loop"], 0.8)
    yield ratio("best peer", "one batch", every_peer, 1.5)
    yield ratio("spawn loop", "one call per job", ["spawn loop"], 0.6)
    yield ratio("best peer", "one call per job", one_call_each, 1.25)
    for peer in every_peer:
        yield ratio("spawn loop", peer, ["spawn loop"])


def latency(scratch):
    """Measure the time from before the call until the job's first command has written to a FIFO."""
    os.mkfifo(scratch / "started")
    started = os.open(scratch / "started", os.O_RDWR)
    script = f"echo >{shlex.quote(str(scratch / 'started'))}"

    def measure(start, finish):
        time.sleep(0.01)  # Let the machine become idle, which is the case that is measured.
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
    basis = f"{queued * 1000:.2f} ms / {bare * 1000:.2f} ms"
    yield Figure("queue: submit to start / bare spawn", queued / bare, basis, at_most=2.5)


def _environment_of_a_job(cluster):
    """The environment that the jobs of every queue get, since it decides how long bash takes to start."""
    return dict(line.split("=", 1) for line in cluster.output("env -0").split("\0") if line)


def _fsync_seconds(scratch):
    with open(scratch / "fsync", "wb", buffering=0) as file:
        return median(timed(lambda: file.write(bytes(4096)) and os.fsync(file.fileno())) for _ in range(200))
