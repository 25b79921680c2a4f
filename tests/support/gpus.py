"""A stand-in for `nvidia-smi`'s two queries, with GPUs whose state a test sets."""

import json
import os
import sys

MIG = {"utilization.gpu": "[N/A]"}
_PROGRAM = r"""
import json, os, sys, time
state = json.load(open(sys.argv[0] + ".json"))
if state["hangs"]:
    print(os.getpid(), file=open(sys.argv[0] + ".hanging", "a"), flush=True)
    time.sleep(1000)
options = dict(word[2:].split("=") for word in sys.argv[1:])
kind, rows = ("query-gpu", state["gpus"]) if "query-gpu" in options else ("query-compute-apps", state["processes"])
fields, style = options[kind].split(","), options["format"].split(",")
units = {"utilization.gpu": " %", "memory.used": " MiB", "memory.total": " MiB", "used_memory": " MiB"}
if "noheader" not in style:
    print(", ".join(fields))
for row in rows:
    for name in set(fields) - set(row):
        print(f'Field "{name}" is not a valid field to query.\n')
        sys.exit(2)
    unit = lambda name: units.get(name, "") if "nounits" not in style and type(row[name]) is int else ""
    print(", ".join(f"{row[name]}{unit(name)}" for name in fields))
"""


def uuid(index):
    return f"GPU-{index:08x}-a6a9-9421-b6b4-4cdf657c919e"


class NvidiaSmi:
    def __init__(self, directory, count):
        self._path = directory / "nvidia-smi"
        self._count = count
        self.env = {"PATH": f"{directory}:{os.environ['PATH']}"}
        directory.mkdir(exist_ok=True)
        self._path.write_text(f"#!{sys.executable} -IS{_PROGRAM}")
        self._path.chmod(0o755)
        self.set()

    def set(self, *gpus, processes=(), hangs=False):
        """Each of `gpus` is a utilisation, or a dict of fields. `processes` are (GPU index, pid, MiB)."""
        idle = {"name": "NVIDIA H100 80GB HBM3", "utilization.gpu": 0, "memory.used": 0, "memory.total": 81559}
        given = [each if isinstance(each, dict) else {"utilization.gpu": each} for each in gpus] + [{}] * self._count
        state = {
            "gpus": [{"index": index, "uuid": uuid(index)} | idle | given[index] for index in range(self._count)],
            "processes": [{"gpu_uuid": uuid(index), "pid": pid, "used_memory": mib} for index, pid, mib in processes],
            "hangs": hangs,
        }
        self._path.with_suffix(".new").write_text(json.dumps(state))
        self._path.with_suffix(".new").replace(self._path.with_suffix(".json"))

    def hanging_pids(self):
        listing = self._path.with_suffix(".hanging")
        return list(map(int, listing.read_text().split())) if listing.exists() else []
