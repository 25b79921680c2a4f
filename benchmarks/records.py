"""`jobs` over 100,000 records beside `status`, with one cluster running."""

import time
from functools import partial

from benchmarks.figures import Figure
from benchmarks.timing import medians, ratio
from benchmarks.user import offline_user

JOBS = 100_000
COMMANDS = {
    "jobs": ["jobs"],
    "jobs --format json": ["jobs", "--format", "json"],
    "jobs --status failed": ["jobs", "--status", "failed"],
}


def measure(scratch):
    with offline_user(scratch) as user:
        user.write({f"{name}.yaml": "resources: {infra: local}\nrun: 'true'\n" for name in ("ended", "lab")})
        user.skyiac("up", "ended.yaml", "--yes")
        user.skyiac("exec", "ended", "--", "false", status=100)
        user.skyiac("exec", "ended", "-d", "--", "sleep infinity")
        # They wait, so that filling the queue takes seconds. Their records are as large as any.
        user.skyiac(
            "exec", "ended", "-d", "--after", "3", "--grid", "lr=1,2,3,4", "--num-jobs", str(JOBS // 4), "--", "true"
        )
        started = time.perf_counter()
        user.skyiac("down", "ended", "--yes")
        yield Figure(f"down with {JOBS:,} jobs, s", time.perf_counter() - started)
        user.skyiac("up", "lab.yaml", "--yes")
        ours = {name: partial(user.skyiac, *arguments) for name, arguments in COMMANDS.items()}
        costs = medians(ours | {"status": partial(user.skyiac, "status")})
    for name in COMMANDS:
        yield ratio(f"{name}, {JOBS:,} records / status", costs[name], costs["status"], at_most=3)
