"""The same jobs on other queues. Each function returns the seconds from the first submission to the last end."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.job_queue.measuring import timed

HYPERQUEUE = "hyperqueue==0.27.0"
JOB = ["bash", "-c", "true"]


def spawn_loop(jobs, slots, env):
    return timed(lambda: subprocess.run(["xargs", f"-P{slots}", "-n1", *JOB], input=b"x\n" * jobs, env=env, check=True))


def task_spooler(jobs, slots, env, scratch):
    if not shutil.which("tsp"):
        sys.exit("task-spooler is missing: apt-get install task-spooler")
    env = {**env, "TS_SOCKET": str(scratch / "tsp.sock"), "TMPDIR": str(scratch)}
    script = f"for ((i = 0; i < {jobs}; i++)); do tsp {' '.join(JOB)}; done >/dev/null; tsp -w"
    subprocess.run(["tsp", "-S", str(slots)], env=env, check=True)
    try:
        return timed(lambda: subprocess.run(["bash", "-c", script], env=env, check=True))
    finally:
        subprocess.run(["tsp", "-K"], env=env, check=True)


def hyperqueue(jobs, slots, env, scratch, mode):
    """Run HyperQueue in a network namespace, since its server listens on every interface."""
    cache = Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skyiac-dev", HYPERQUEUE.replace("==", "-")
    )
    if not (cache / "hyperqueue").exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", cache, HYPERQUEUE], check=True)
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-uts", "--hostname", "localhost"]
    command = [*sandbox, sys.executable, "-m", __name__, str(jobs), str(slots), scratch, mode]
    env = {**env, "PYTHONPATH": f"{cache}:{Path(__file__).parents[2]}", "RUST_LOG": "off"}
    return float(subprocess.run(command, env=env, cwd=scratch, check=True, capture_output=True).stdout.split()[-1])


def _run_hyperqueue(jobs, slots, scratch, mode):
    """Time the jobs until a last one, of the lowest priority, touches a file: HyperQueue's own wait polls."""
    from hyperqueue import Job
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    def submit(argv, tasks=1, **options):
        job = Job()
        for _ in range(tasks):
            job.program(argv, stdout=None, stderr=None, **options)
        return client.submit(job)

    mark = Path(scratch, "hyperqueue-done")
    with LocalCluster(worker_config=WorkerConfig(cores=int(slots))) as cluster:
        client = cluster.client()
        client.wait_for_jobs([submit(JOB)])
        start = time.time()
        submitted = [submit(JOB, int(jobs))] if mode == "batch" else [submit(JOB) for _ in range(int(jobs))]
        client.wait_for_jobs([submit(["touch", str(mark)], priority=-1)])
        client.wait_for_jobs(submitted)
        print(mark.stat().st_mtime - start)


if __name__ == "__main__":
    _run_hyperqueue(*sys.argv[1:])
