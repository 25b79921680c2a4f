"""Compiles services against made-up facts of every target."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pytest
import yaml

from skyiac.compiler.diagnostics import InvalidInputError, Span
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.placement import World
from skyiac.compiler.services.lowering import compile_service
from skyiac.loader.tasks import load
from skyiac.targets.gcp.compile.layout import GcpFacts
from skyiac.targets.kubernetes.compile.facts import ContextFacts, KubernetesFacts, StorageClass
from skyiac.targets.local.compile import LocalFacts
from skyiac.targets.nebius.compile.layout import NebiusFacts
from skyiac.targets.nebius.compile.rates import DATE
from skyiac.targets.runpod.compile.catalog import RunpodFacts, cpu_pods, gpu_pods
from skyiac.targets.ssh.compile.facts import HostFacts, PoolFacts
from skyiac.targets.ssh.compile.layout import Address
from tests.support.gcp import card
from tests.targets.kubernetes.nodes import node

INFRAS = ("gcp", "nebius", "runpod", "k8s", "ssh/lab", "local")


def host(name, claims=()):
    address = Address(host=name, user="me", host_keys=(f"key of {name}",))
    return HostFacts(address, Span(), user="me", cpus=16, memory_gib=64, devices={"0": "H100"}, claims=claims)


def every_target():
    """Each has H100s: a pool of four hosts with one each, and this machine with four."""
    stock = [{"id": "EU-RO-1", "availability": "HIGH"}, {"id": "US-TX-3", "availability": "LOW"}]
    gpu = {"id": "NVIDIA H100 PCIe", "name": "H100 PCIe", "secure": True, "price": {"secure": 2}, "dataCenters": stock}
    cpu = {"id": "cpu3g", "vcpu": {"min": 2, "max": 32}, "ramGbPerVcpu": 4, "price": {"securePerVcpu": 0.04}}
    pods = [*gpu_pods({1: [gpu | {"maxCount": {"secure": 8}}]}), *cpu_pods([cpu | {"dataCenters": stock}])]
    context = ContextFacts(
        nodes=(node({"skypilot.co/accelerator": "h100"}, 8),),
        storage_classes=(StorageClass("standard", is_default=True),),
    )
    return {
        "gcp": GcpFacts(card(), date.fromisoformat(card().date), "stand-in"),
        "nebius": NebiusFacts(date.fromisoformat(DATE)),
        "runpod": RunpodFacts(pods),
        "kubernetes": KubernetesFacts(("a", "b"), ("a",), {"a": context, "b": context}),
        "ssh": PoolFacts({"lab": [host(name) for name in "abcd"]}),
        "local": LocalFacts(cpus=16, memory_gib=64, accelerators={"H100": 4}),
    }


def service_task(service=None, infra="gcp/us-central1", resources=None, **keys):
    needs = {"infra": infra, "ports": 8000, **(resources or {})}
    return {"service": service or {"replicas": 2}, "resources": needs, "run": "serve $SKYIAC_SERVICE_PORT", **keys}


@dataclass
class Services:
    directory: Path
    facts: dict = field(default_factory=every_target)
    digests: dict = field(default_factory=lambda: defaultdict(lambda: "sha256:0"))
    diagnostics: tuple = ()
    """Those of the last compilation."""

    def configure(self, config):
        (self.directory / ".skyiac.yaml").write_text(yaml.safe_dump(config))

    def load(self, task, **flags):
        (self.directory / "file.yaml").write_text(yaml.safe_dump(task))
        return load("file.yaml", Overrides(**flags), cwd=self.directory)

    def compile(self, task, previous=None, name="chat", **world):
        """`task` is a file's keys, or what `load` gives. `world` has further fields of the compiler's `World`."""
        loaded = self.load(task) if isinstance(task, dict) else task
        world = {"previous": previous, "kept": previous and previous.placement, **world}
        compiled = compile_service(loaded, name, World(set(self.facts), self.facts, self.digests, **world))
        self.diagnostics = compiled.diagnostics
        return compiled.plan

    def said(self, code):
        return " | ".join(each.message for each in self.diagnostics if each.code == code)

    def refusal(self, *arguments, **options):
        with pytest.raises(InvalidInputError) as raised:
            self.compile(*arguments, **options)
        return next(each for each in raised.value.diagnostics if each.severity == "error")
