"""Prints every figure that has a target: `./dev python -m benchmarks [PART...]`. docs/benchmarks has the methods."""

import sys
import tempfile
from importlib import import_module
from multiprocessing import Process
from pathlib import Path

PARTS = (
    "validate",
    "compile",
    "commands",
    "engine",
    "directory",
    "transfer",
    "sync",
    "versions",
    "job_queue",
    "records",
    "controller",
    "service",
    "kubernetes",
    "slurm",
)
ON_REQUEST = ("soak",)


def measure(part):
    with tempfile.TemporaryDirectory(prefix="skyiac-benchmark-", dir="/var/tmp") as scratch:  # /tmp may be memory.
        for figure in import_module(f"benchmarks.{part}").measure(Path(scratch)):
            print(figure, flush=True)


def main(parts):
    if unknown := set(parts) - {*PARTS, *ON_REQUEST}:
        sys.exit(f"there is no part {min(unknown)}; the parts are {', '.join(PARTS + ON_REQUEST)}")
    failed = []
    for part in parts:
        process = Process(target=measure, args=[part])  # So that no part's memory or namespaces count in another.
        process.start()
        process.join()
        failed += [part] * bool(process.exitcode)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
