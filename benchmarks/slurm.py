"""1,000 short jobs in one allocation, beside a job array of the same on the Slurm rig."""

import json
import os
import subprocess
import time

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.timing import SKYIAC
from benchmarks.user import User
from tests.rig.slurm.site import running_site

JOBS = 1000
TASK = "num_nodes: 2\nresources: {infra: slurm/lab, cpus: 16}\n"


def measure(scratch):
    user = User(scratch, {"HOME": str(scratch), "PATH": os.pathsep.join([str(peers.engine().parent), os.defpath])})
    user.write({"lab.yaml": TASK})
    with running_site() as site:
        site.write_config(home=scratch)
        up = user.skyiac("up", "lab.yaml", "--yes").wall
        sweep = ("exec", "lab", "--num-jobs", str(JOBS), "--cpus", "1")
        queue = user.skyiac(*sweep, "--format", "json", "--", "true").wall  # It waits for them, and reads no log.
        followed = user.skyiac(*sweep, "--", "true").wall
        jobs = subprocess.check_output([SKYIAC, "queue", "lab", "--all", "--format", "json"], cwd=scratch, env=user.env)
        assert [job["status"] for job in json.loads(jobs)] == ["SUCCEEDED"] * 2 * JOBS
        user.skyiac("down", "lab", "--yes")
        array = _array(site)
    yield Figure("a Slurm array / 1,000 short jobs", array / queue, f"{array:.1f} s / {queue:.1f} s", at_least=10)
    yield Figure("the same, with each log printed", array / followed, f"{followed:.1f} s")
    yield Figure("the same, with `up` of the allocation", array / (up + queue), f"{up + queue:.1f} s")


def _array(site):
    """`sbatch --wait` would add up to 32 s, by which it backs off."""
    started = time.perf_counter()
    site.run(f"sbatch --array=1-{JOBS} --cpus-per-task=1 --output=/dev/null --wrap=true", user="alice")
    while site.allocations():
        time.sleep(0.5)
    return time.perf_counter() - started
