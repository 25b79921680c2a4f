"""Times `skyiac validate` beside SkyPilot's loader, and how soon it refuses a file that is past a limit.

    SKYIAC_CORPUS=DIR ./dev python -m benchmarks.validate

Linux only: each run is a fresh process with an empty home and no network. SkyPilot is installed in the cache once.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.oversized import PAST_A_LIMIT

SKYPILOT_VERSION = "0.14.1"
RUNS = 5
SMALL_TASK = (
    "name: train\nresources:\n  accelerators: H100:8\n  cpus: 8+\nenvs:\n  MODEL: small\nrun: python train.py\n"
)
SKYPILOT_LOADS = """
import json, sys
from sky.utils import dag_utils
for path, envs, secrets in json.load(open(sys.argv[1])):
    try:
        dag_utils.load_dag_from_yaml(path, env_overrides=envs, secrets_overrides=secrets)
    except ValueError:  # A file that it refuses.
        pass
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mib: float

    def __str__(self):
        return f"{self.cpu:.2f} s CPU, {self.wall:.2f} s wall, {self.peak_mib:.0f} MiB"


def skypilot_python():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    venv = cache / "skyiac-dev" / f"skypilot-{SKYPILOT_VERSION}"
    if not (venv / "bin/sky").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", f"skypilot=={SKYPILOT_VERSION}"], check=True)
    return venv / "bin/python"


def run(command, status, home):
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "SKYPILOT_DISABLE_USAGE_COLLECTION": "1"}
    isolated = ["unshare", "--net", *["--map-root-user"] * (os.getuid() != 0), *command]
    started = time.perf_counter()
    process = subprocess.Popen(
        isolated, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=home
    )
    _, ended, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ended)
    if process.returncode != status:
        sys.exit(f"{command[0]} exited with {process.returncode}, not {status}")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024)


def medians(commands, home):
    """The commands take turns, so that a busy machine slows all alike. The first round only warms the caches."""
    rounds = [{name: run(*command, home) for name, command in commands.items()} for _ in range(RUNS + 1)][1:]
    return {
        name: Cost(*map(statistics.median, zip(*(each[name] for each in rounds), strict=True))) for name in commands
    }


def skypilot_command(python, files, listing):
    listing.write_text(json.dumps(files))
    return [python, "-c", SKYPILOT_LOADS, listing], 0


def main():
    corpus = Path(os.environ["SKYIAC_CORPUS"]).resolve()
    verdicts = [json.loads(line) for line in (corpus / "verdicts.jsonl").read_text().splitlines()]
    validate, python = [Path(sys.executable).with_name("skyiac"), "validate"], skypilot_python()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "small.yaml").write_text(SMALL_TASK)
        copies = [[f"{copy}-{index}.yaml" for index in range(len(verdicts))] for copy in range(10)]
        for names in copies:
            for name, verdict in zip(names, verdicts, strict=True):
                shutil.copyfile(corpus / verdict["file"], home / name)
        # SkyPilot stops at an env without a value, so it is given one.
        with_values = [
            (name, *([(key, "x") for key in verdict[unset]] for unset in ("null_envs", "null_secrets")))
            for name, verdict in zip(copies[0], verdicts, strict=True)
        ]
        commands = {
            "one file": ([*validate, "small.yaml"], 0),
            "one file, SkyPilot": skypilot_command(python, [("small.yaml", [], [])], home / "one.json"),
            "corpus": ([*validate, *copies[0]], 1),  # A few of its files are wrong.
            "corpus, SkyPilot": skypilot_command(python, with_values, home / "all.json"),
            "ten times the corpus": ([*validate, *(name for names in copies for name in names)], 1),
        }
        for index, (case, (_, text)) in enumerate(PAST_A_LIMIT.items()):
            (home / f"limit-{index}.yaml").write_text(text)
            commands[f"refusal: {case}"] = ([*validate, f"limit-{index}.yaml"], 1)
        costs = medians(commands, home)

    for name, cost in costs.items():
        print(f"{name:32}{cost}")
    print()
    for ours, other, target in (
        ("one file", "one file, SkyPilot", 0.2),
        ("corpus", "corpus, SkyPilot", 0.2),
        ("ten times the corpus", "corpus", 11),
    ):
        cpu, wall = costs[ours].cpu / costs[other].cpu, costs[ours].wall / costs[other].wall
        print(f"{ours} / {other}: {cpu:.3f} CPU, {wall:.3f} wall (target: at most {target})")


if __name__ == "__main__":
    main()
