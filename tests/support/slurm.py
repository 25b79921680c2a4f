"""Slurm clusters as a login node reports them."""

from skyiac.compiler.lowering import compile_cluster
from skyiac.compiler.placement import World
from skyiac.targets.slurm.compile.facts import SiteFacts, SlurmFacts

H100 = "gpu:nvidia_h100_80gb_hbm3:4(S:0-1)"


def node(gres=H100, *, cpus=32, memory=256000, features="(null)", state="idle", used="gpu:0"):
    """A row of `sinfo`, less its first two fields."""
    return [state, f"0/{cpus}/0/{cpus}", str(memory), gres, used, features]


def site(name="lab", partitions=None, **found):
    """`partitions` has the nodes of each, by its name and any more of what `scontrol` prints."""
    partitions = partitions or {
        "gpu Default=YES MaxTime=1-00:00:00": [node(), node()],
        "spot MaxTime=04:00:00 PreemptMode=REQUEUE": [node(), node()],
    }
    survey = {
        "name": name,
        "user": "me",
        "root": "/home/me/.skyiac-slurm",
        "python": "/usr/bin/python3",
        "partitions": [f"PartitionName={line}" for line in partitions],
        "nodes": [
            [f"n{at}", line.split()[0], *row] for line, rows in partitions.items() for at, row in enumerate(rows)
        ],
        "tools": ["git", "conda", "uv"],
        "container_runtime": None,
        "bubblewrap_problem": None,
    }
    return SiteFacts.from_survey(name, survey | found, is_here=False)


def facts(*sites):
    return SlurmFacts({each.site.name: each for each in sites or [site()]})


def compile_on(loaded, *sites, **world):
    digests = dict.fromkeys(["~/sky_workdir", *(copy.path for task in loaded.tasks for copy in task.copies)], "")
    return compile_cluster(loaded, "train", World(facts={"slurm": facts(*sites)}, digests=digests, **world))
