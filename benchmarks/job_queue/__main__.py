"""Measures the queue: `./dev python -m benchmarks.job_queue [PART...]`. docs/benchmarks/queue.md has the method."""

import sys
import tempfile
from pathlib import Path

from benchmarks.job_queue import scale, speed, workload

PARTS = {"throughput": speed.throughput, "latency": speed.latency, "scale": scale.main, "workload": workload.main}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"there is no part {min(unknown)}; the parts are {', '.join(PARTS)}")
for name in sys.argv[1:] or PARTS:
    print(f"\n## {name}", flush=True)
    with tempfile.TemporaryDirectory(prefix="skyiac-benchmark-", dir="/var/tmp") as scratch:  # /tmp may be memory.
        PARTS[name](Path(scratch))
