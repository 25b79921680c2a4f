"""Every example compiles. Those that need no account, registry or GPU also run, in `tests/rig/release` and `hosts`."""

from dataclasses import replace
from functools import partial

import pytest
import yaml

from skyiac.compiler.overrides import Overrides
from skyiac.compiler.source import Span
from skyiac.loader.planning import plan_cluster, plan_volume
from skyiac.loader.targets import discovery_for
from skyiac.loader.tasks import load
from skyiac.targets import TARGET_NAMES
from skyiac.targets.kubernetes.compile.facts import ContextFacts, KubernetesFacts, StorageClass
from skyiac.targets.runpod.compile.catalog import RunpodFacts, gpu_pods
from skyiac.targets.ssh.compile.facts import HostFacts, PoolFacts
from skyiac.targets.ssh.compile.layout import Address
from tests.support import slurm
from tests.support.groups import compile_group
from tests.support.pages import ROOT
from tests.targets.kubernetes.nodes import nebius_node, tpu_slice

FILES = sorted(path for path in ROOT.glob("examples/**/*.yaml") if path.name != "ssh_node_pools.yaml")


@pytest.fixture(autouse=True)
def _what_only_an_account_could_tell(monkeypatch):
    nodes = (nebius_node("H100"), nebius_node("H100"), *tpu_slice("tpu-v6e-slice", "4x4", hosts=4))
    context = ContextFacts(nodes=nodes, storage_classes=(StorageClass("standard", is_default=True),))
    host = {"cpus": 16, "memory_gib": 64, "devices": {"0": "L4"}, "tools": frozenset({"docker"})}
    hosts = [HostFacts(Address(host=name, host_keys=(name,)), Span(), **host) for name in "ab"]
    card = {"id": "NVIDIA GeForce RTX 4090", "name": "RTX 4090", "secure": True, "price": {"secure": 0.7}}
    card |= {"maxCount": {"secure": 8}, "dataCenters": [{"id": "EU-RO-1", "availability": "HIGH"}]}
    facts = {
        "kubernetes": KubernetesFacts(("lab",), ("lab",), {"lab": context}),
        "ssh": PoolFacts({"lab": hosts}),
        "slurm": slurm.facts(),
        "runpod": RunpodFacts(list(gpu_pods({1: [card]}))),
    }
    for cloud, found in facts.items():
        monkeypatch.setattr(discovery_for(cloud), "discover", lambda config, places, found=found: found)


def is_volume(file):
    return "type" in next(yaml.safe_load_all(file.read_text()))


def compiled(file):
    loaded = load(str(file), Overrides(), cwd=ROOT, command="compile")
    if loaded.group:
        first, *others = compile_group(loaded, partial(plan_cluster, directory=ROOT, volumes={})).values()
        found = [each for member in (first, *others) for each in member.diagnostics]
        # The example writes nothing that is worth a volume.
        return replace(first, diagnostics=[each for each in found if each.code != "nothing-durable"])
    if loaded.volume:
        return plan_volume(loaded, loaded.volume)
    volumes = [compiled(other).plan for other in FILES if other.parent == file.parent and is_volume(other)]
    return plan_cluster(loaded, loaded.name, ROOT, volumes={plan.name: plan for plan in volumes})


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_it_compiles_with_no_warning(file):
    assert [found.message for found in compiled(file).diagnostics if found.severity != "note"] == []


def test_each_target_has_an_example():
    assert {compiled(file).plan.placement.cloud for file in FILES} == set(TARGET_NAMES)
