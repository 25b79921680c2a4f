"""Public task files, compiled for Kubernetes and shown to a real API server. Needs what `tests/rig/kubernetes` does."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from skyiac.compiler import groups
from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.lowering import compile_volume
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.pipeline import whole_cluster
from skyiac.compiler.placement import World
from skyiac.compiler.targets import ClusterRequest
from skyiac.loader.tasks import load, load_data
from skyiac.targets.kubernetes.api.client import Api, path_of
from skyiac.targets.kubernetes.compile.target import TARGET
from skyiac.targets.kubernetes.discover import DISCOVERY
from tests.rig.kubernetes.cluster import CONTEXT, running_cluster

CORPUS = Path(os.environ["SKYIAC_CORPUS"])
VERDICTS = [json.loads(line) for line in (CORPUS / "verdicts.jsonl").read_text().splitlines()]
CANNOT_RUN_THERE = (
    "is no size of a pod|SkyPilot's own name for an image|has no image for the context|GKE has no tpu"
    "|no node's label can name|the secret .* cannot be used here"
)


def manifests_of(verdict, facts):
    """Of each candidate that can run there. With an autoscaler, any accelerator and spot nodes can be had."""
    privileged = "kubernetes.pod_config={spec: {containers: [{securityContext: {privileged: true}}]}}"
    mounts_buckets = "file_mounts:" in (CORPUS / verdict["file"]).read_text()
    overrides = Overrides(
        infra="k8s",
        config=("kubernetes.autoscaler=gke", *[privileged] * mounts_buckets),
        envs={name: verdict["dummy_values"].get(name, "value") for name in verdict["null_envs"]},
        secrets=dict.fromkeys(verdict["null_secrets"], "value"),
    )
    loaded, world = load(verdict["file"], overrides, cwd=CORPUS), World(facts={"kubernetes": facts})
    if loaded.volume:
        yield from TARGET.manifests(compile_volume(loaded, loaded.volume, world, None).plan)
        return
    for each in groups.split(loaded, loaded.name) if loaded.group else [loaded]:
        yield from cluster_manifests(each, world)


def cluster_manifests(loaded, world):
    task, facts = whole_cluster(loaded.tasks), world.facts["kubernetes"]
    volumes = {each.name: shared_volume(each.name, world) for each in task.volumes if isinstance(each, NamedVolume)}
    for resources in task.candidates:
        request = ClusterRequest(loaded.name, task, resources, loaded.config, facts, volumes, None)
        diagnostics = Diagnostics()
        workload = TARGET.lower(request, TARGET.offers(request)[0].placement, diagnostics)
        diagnostics.raise_errors()
        yield from workload.manifests
        yield first_pod(workload.manifests[-1])


def shared_volume(name, world):
    loaded = load_data({"name": name, "type": "k8s-pvc", "size": "1Gi", "config": {"access_mode": "ReadWriteMany"}})
    return compile_volume(loaded, loaded.volume, world, None).plan


def first_pod(stateful_set):
    """The API server checks a pod more strictly than a template. Only the account, which is not made, is left out."""
    metadata, spec = stateful_set["metadata"], stateful_set["spec"]
    pod = spec["template"]["spec"] | {"serviceAccountName": "default"}
    claims = [
        {"name": "state", "persistentVolumeClaim": {"claimName": "c"}} for _ in spec.get("volumeClaimTemplates", ())
    ]
    named = spec["template"]["metadata"] | {"name": f"{metadata['name']}-0", "namespace": metadata["namespace"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": named, "spec": pod | {"volumes": pod["volumes"] + claims}}


@pytest.mark.full
def test_the_api_server_accepts_every_manifest_in_a_strict_dry_run():
    refused, accepted = {}, Counter()
    with running_cluster() as cluster:
        cluster.kubeconfig(Path.home() / ".kube/config")
        api, facts = Api.of(CONTEXT), DISCOVERY.discover(Config(), [Infra("kubernetes")])
        for verdict in (each for each in VERDICTS if each["ok"]):
            try:
                for manifest in manifests_of(verdict, facts):
                    path = path_of(f"{manifest['kind'].lower()}s", "default")
                    api.request("POST", path, {"dryRun": "All", "fieldValidation": "Strict"}, manifest)
                    accepted[verdict["file"]] += 1
            except InvalidInputError as error:
                refused[verdict["file"]] = error.message
    print(f"{accepted.total()} manifests of {len(accepted)} files are accepted, and {len(refused)} files refused")
    assert {file: why for file, why in refused.items() if not re.search(CANNOT_RUN_THERE, why)} == {}
    assert len(accepted) > 10 * len(refused)
