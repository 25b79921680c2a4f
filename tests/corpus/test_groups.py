"""Every public job group compiles, for Kubernetes, where they were written to run, and for GCP."""

import json
import os
from collections import defaultdict
from pathlib import Path

import pytest

from skyiac.compiler.lowering import compile_cluster, compile_volume
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.placement import World
from skyiac.loader.tasks import load, load_data
from skyiac.targets.kubernetes.compile.facts import ContextFacts, KubernetesFacts, StorageClass
from tests.support.gcp import compile_loaded
from tests.support.groups import compile_group
from tests.targets.kubernetes.nodes import node

CORPUS = Path(os.environ["SKYIAC_CORPUS"])
VERDICTS = [json.loads(line) for line in (CORPUS / "verdicts.jsonl").read_text().splitlines()]
GROUPS = [each for each in VERDICTS if each["ok"] and each["job_group"]]


def for_kubernetes(member, name):
    nodes = tuple(node({"skypilot.co/accelerator": model}, 8) for model in ("h100", "v100"))
    context = ContextFacts(nodes=nodes, storage_classes=(StorageClass("standard", is_default=True),))
    facts = {"kubernetes": KubernetesFacts(("lab",), ("lab",), {"lab": context})}
    volumes = {}
    for each in (each for each in member.tasks[0].volumes if isinstance(each, NamedVolume)):
        claim = load_data(
            {"name": each.name, "type": "k8s-pvc", "size": "1Gi", "config": {"access_mode": "ReadWriteMany"}}
        )
        volumes[each.name] = compile_volume(claim, claim.volume, World(facts=facts), None).plan
    world = World(enabled={"kubernetes"}, facts=facts, volumes=volumes, digests=defaultdict(str))
    return compile_cluster(member, name, world)


@pytest.mark.parametrize("verdict", GROUPS, ids=lambda verdict: verdict["file"])
def test_its_tasks_compile_to_clusters_that_reach_each_other(verdict):
    envs = {name: verdict["dummy_values"].get(name, "value") for name in verdict["null_envs"]}
    given = {"envs": envs, "secrets": dict.fromkeys(verdict["null_secrets"], "value")}
    for infra, compile_member in {"k8s": for_kubernetes, "gcp": compile_loaded}.items():
        loaded = load(verdict["file"], Overrides(infra=infra, **given), cwd=CORPUS)
        if infra == "k8s" or not any(task.volumes for task in loaded.tasks):  # Those volumes are claims.
            plans = [each.plan for each in compile_group(loaded, compile_member).values()]

            assert [plan.group.task for plan in plans] == [task["name"] for task in verdict["tasks"]]
            assert len({plan.placement.region for plan in plans}) == 1
            assert all(plan.group.is_connected for plan in plans)
