"""What versions of the files cost: the time of `exec` after an edit, the head's disk, the bytes sent, and the queue."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from functools import partial

from benchmarks.figures import Figure
from benchmarks.sync import FILES, make_workdir
from benchmarks.timing import medians, ratio
from benchmarks.user import offline_user
from skyiac import JobSpec
from tests.support.agents import running_cluster
from tests.support.releases import unpack_release

VERSIONS, NODES, JOBS = 100, 4, 1000
EDITED = "package3/module28/file28.py"
COMMIT = "git init -q; git add .; git -c user.name=bench -c user.email=bench@example.com commit -qm all"


def exec_after_an_edit(scratch):
    """Beside the first release, which overwrote the node's files. Each side has a cluster of its own."""
    edits = itertools.count()
    with offline_user(scratch) as user:
        sides = {"ours": (), "first release": (f"PYTHONPATH={unpack_release(scratch / 'release')}",)}

        def skyiac(side, *arguments):
            return user.run(
                "env", f"SKYIAC_HOME={scratch}/{side}", *sides[side], sys.executable, "-m", "skyiac", *arguments
            )

        def edit_and_exec(side):
            (scratch / "code" / EDITED).write_text(f"print({next(edits)})")
            return skyiac(side, "exec", "lab", "lab.yaml")

        make_workdir(scratch / "code")
        user.write({"lab.yaml": "resources: {infra: local}\nworkdir: code\nrun: 'true'\n"})
        for side in sides:
            skyiac(side, "up", "lab.yaml", "--yes")
        for kind, prepare in (("", "true"), (" in git", COMMIT)):
            subprocess.run(["bash", "-ec", prepare], cwd=scratch / "code", check=True)
            costs = medians({side: partial(edit_and_exec, side) for side in sides}, rounds=21)
            yield ratio(f"exec after one edit of {FILES:,} files{kind} / before", *costs.values(), at_most=1.25)


def disk_of_many_versions(scratch):
    """Each has a waiting job, so none is collected."""
    make_workdir(scratch / "source")
    with running_cluster(scratch) as cluster:
        cluster.submit(cluster.gate().wait, cpus=2)
        sizes = []
        for number in range(VERSIONS):
            cluster.submit(version=cluster.send({EDITED: f"print({number})"}).version)
            if number in (0, VERSIONS - 1):
                sizes.append(int(subprocess.check_output(["du", "-sk", scratch / "node 0"]).split()[0]) / 1000)
        assert len({job.code for job in cluster.client.jobs()[1:]}) == VERSIONS
    one, many = sizes
    return Figure(f"disk of {VERSIONS} versions / of one", many / one, f"{many:.0f} MB / {one:.0f} MB", at_most=2)


def bytes_for_more_nodes(scratch):
    make_workdir(scratch / "source")
    sent = []
    for nodes in (1, NODES):
        with running_cluster(scratch / str(nodes), nodes) as cluster:
            sent.append(cluster.send(source=scratch / "source").bytes_sent / 1e6)
            assert (cluster.workdir(nodes - 1) / EDITED).exists()
    return Figure(f"bytes sent to {NODES} nodes / to one", sent[1] / sent[0], f"{sent[1]:.1f} MB / {sent[0]:.1f} MB", 1)


def queue_with_files(scratch):
    """Beside a cluster to which nothing was ever sent."""
    make_workdir(scratch / "source")
    with running_cluster(scratch / "with") as with_files, running_cluster(scratch / "without") as without:
        with_files.send(source=scratch / "source")

        def batch(cluster):
            started = time.perf_counter()
            cluster.client.wait(cluster.client.submit_many([JobSpec("true")], num_jobs=JOBS))
            return time.perf_counter() - started

        rounds = [(batch(with_files), batch(without)) for _ in range(10)][1:]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Figure(
        f"{JOBS:,} jobs with the files in place / with none", ours / theirs, f"{ours:.2f} s / {theirs:.2f} s", 1.1
    )


def measure(scratch):
    os.environ["SKYIAC_HOME"] = str(scratch / "home")
    (scratch / "exec").mkdir()
    yield from exec_after_an_edit(scratch / "exec")
    yield disk_of_many_versions(scratch / "disk")
    yield bytes_for_more_nodes(scratch / "bytes")
    yield queue_with_files(scratch / "queue")
