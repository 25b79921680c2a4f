"""The public task files that name Slurm, on clusters with the partitions and GPUs that they name."""

import re

from skyiac.compiler.overrides import Overrides
from skyiac.loader.tasks import load
from tests.corpus.test_aws import CORPUS, VERDICTS
from tests.support.slurm import compile_on, node, site

NAMES_SLURM = re.compile(r"^[^#\n]*\b(cloud|infra): *['\"]?slurm\b", re.IGNORECASE | re.MULTILINE)
A40, CPUS = node("gpu:a40:8", cpus=52), node("(null)", cpus=192)
A100, H100 = (node(f"gpu:{name}:8", cpus=192, memory=2_000_000) for name in ("a100", "h100"))
SITES = (
    site("klone", {"gpu-a40": [A40], "ckpt PreemptMode=REQUEUE": [A40, CPUS], "cpu-g2": [CPUS]}),
    site("tillicum", {"gpu-h200 Default=YES MaxTime=1-00:00:00": [node("gpu:h200:8", cpus=64)]}),
    site("aws", {"p5": [H100] * 2, "p4d": [A100] * 2}, container_runtime="pyxis"),
)


def test_every_task_for_slurm_compiles():
    places = {}
    for verdict in (each for each in VERDICTS if each["ok"] and each["kind"] == "task"):
        names_slurm = NAMES_SLURM.search((CORPUS / (file := verdict["file"])).read_text())
        if names_slurm or "slurm" in file.rpartition("/")[2]:
            overrides = Overrides(
                envs={name: verdict["dummy_values"].get(name, "value") for name in verdict["null_envs"]},
                secrets=dict.fromkeys(verdict["null_secrets"], "value"),
                infra=None if names_slurm else "slurm",
            )
            places[file] = compile_on(load(file, overrides, cwd=CORPUS), *SITES).plan.placement
    print(f"{len(places)} files compile")
    assert {each.region for each in places.values()} == {"klone", "tillicum", "aws"}
