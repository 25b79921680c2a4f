"""Uses skyiac, and keeps what it stored. `tests/formats/make` runs this."""

import json
import shutil
import sys
from datetime import date
from pathlib import Path

from skyiac.compiler.diagnostics import Span
from skyiac.compiler.lowering import compile_cluster, compile_volume
from skyiac.compiler.placement import World
from skyiac.loader.tasks import load_data
from skyiac.targets.gcp.compile.layout import GcpFacts
from skyiac.targets.gcp.discover.catalog import load_card
from skyiac.targets.kubernetes.compile.facts import ContextFacts, KubernetesFacts, StorageClass
from skyiac.targets.nebius.compile.layout import NebiusFacts
from skyiac.targets.runpod.compile.catalog import RunpodFacts, gpu_pods
from skyiac.targets.ssh.compile.facts import HostFacts, PoolFacts
from skyiac.targets.ssh.compile.layout import Address
from tests.formats.stored import MADE_IN, resources_of
from tests.support.cli import Skyiac, local_task, local_volume
from tests.support.lifetime import await_autostop
from tests.targets.kubernetes.nodes import node

_KEPT = (
    "passphrase", "backends/*/backend.json", "backends/*/connections/*", "marks/*", "volumes/**/*",
    "state/.pulumi/meta.yaml", "state/.pulumi/stacks/*/*.json", "state/.skyiac/*/*",
)  # fmt: skip
_PLACES = {
    "gcp": ("gcp/us-central1/us-central1-a", "gcp-disk"),
    "kubernetes": ("kubernetes/main", "k8s-pvc"),
    "nebius": ("nebius/eu-north1", "nebius-filesystem"),
    "runpod": ("runpod/RO/EU-RO-1", "runpod-network-volume"),
    "ssh": ("ssh/lab", "local-dir"),
}


def use(skyiac):
    skyiac.home.mkdir(parents=True)
    (skyiac.home / "passphrase").write_text("a-passphrase-that-protects-nothing")
    skyiac.write(".skyiac.yaml", {"project": "formats"})
    skyiac.write("code/train.sh", "echo trained >>~/out/result\n")
    skyiac.write("infra/scratch.yaml", local_volume("scratch", size="1Gi"))
    uses = {"workdir": "code", "volumes": {"~/out": "scratch"}, "envs": {"EPOCHS": 3}, "secrets": {"TOKEN": None}}
    skyiac.write("infra/train.yaml", local_task("train", **uses, setup="true", run="sh train.sh; echo $TOKEN | wc -c"))
    skyiac("preview", "infra", "--secret", "TOKEN=made-up", "--save-plan", "plan.json")
    skyiac("up", "--plan", "plan.json", "-y", "--secret", "TOKEN=made-up")
    skyiac("wait", "train")

    skyiac("up", skyiac.write("finished.yaml", local_task("finished", run="true")), "-y", "-d", "-i", "0", "--down")
    await_autostop(skyiac, "finished")
    skyiac("up", skyiac.write("ended.yaml", local_task("ended")), "-y")
    skyiac("down", "ended", "-y")


def run_own_program(skyiac):
    skyiac.write("Pulumi.yaml", {"name": "own", "runtime": "python"})
    skyiac.write("__main__.py", "from skyiac.components import Cluster\nCluster('train', infra='local', num_nodes=2)")
    launchers = ":".join(map(str, skyiac.home.glob("plugins/*")))
    settings = {"PULUMI_BACKEND_URL": f"file://{skyiac.cwd}", "PATH": f"{launchers}:{skyiac.stock_environment['PATH']}"}
    skyiac.but(env=settings).pulumi("stack", "init", "dev")
    skyiac.but(env=settings).pulumi("preview")


def plans():
    card = load_card()
    context = ContextFacts(
        nodes=(node({"skypilot.co/accelerator": "h100"}, 8),),
        storage_classes=(StorageClass("standard", is_default=True),),
    )
    stock = [{"id": "EU-RO-1", "availability": "HIGH"}]
    pod = {"id": "NVIDIA H100 80GB HBM3", "name": "H100 SXM", "secure": True, "dataCenters": stock}
    pod |= {"price": {"secure": 3}, "maxCount": {"secure": 8}}
    host = HostFacts(Address(host="node-1.test", user="user"), Span(), user="user", cpus=64, memory_gib=512,
                     devices=dict.fromkeys("01234567", "H100"))  # fmt: skip
    facts = {
        "gcp": GcpFacts(card, date.fromisoformat(card.date), "a-project"),
        "kubernetes": KubernetesFacts(("main",), ("main",), {"main": context}),
        "nebius": NebiusFacts(date.fromisoformat(card.date)),
        "runpod": RunpodFacts([*gpu_pods({1: [pod], 8: [pod]})]),
        "ssh": PoolFacts({"lab": [host]}),
    }
    for cloud, (infra, kind) in _PLACES.items():
        file = load_data({"name": "data", "type": kind, "infra": infra, "size": "100Gi"})
        volume = compile_volume(file, file.volume, World(facts=facts), None).plan
        resources = {"infra": infra, "accelerators": "H100:8", "ports": [8080]}
        task = load_data({"resources": resources, "volumes": {"~/data": "data"}, "envs": {"A": "1"}, "run": "true"})
        yield f"{cloud}-volume", volume
        yield cloud, compile_cluster(task, "train", World({cloud}, facts, volumes={"data": volume})).plan


def keep(root, patterns, destination):
    for path in (path for pattern in patterns for path in root.glob(pattern) if path.is_file()):
        copy = destination / path.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def main(destination):
    skyiac = Skyiac(MADE_IN / "work", MADE_IN / "home")
    own = skyiac.but(cwd=MADE_IN / "own")
    use(skyiac)
    run_own_program(own)
    keep(skyiac.home, _KEPT, destination / "home")
    keep(skyiac.cwd, ["**/*"], destination / "work")
    keep(own.cwd, ["skyiac.lock"], destination)
    keep_plans(destination / "plans")


def keep_plans(folder):
    folder.mkdir()
    for name, plan in (made := dict(plans())).items():
        stored = {"plan": plan.to_json(), "resources": resources_of(plan, made[f"{plan.placement.cloud}-volume"])}
        (folder / f"{name}.json").write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
