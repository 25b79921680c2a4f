"""A cluster's and a volume's resources on Kubernetes, and what their state means."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence

import pulumi

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Json, Loss, Machines, OffReason, ResourceOwner, StoredResource, TargetResources
from skyiac.targets.kubernetes.api.client import Api, path_of
from skyiac.targets.kubernetes.api.pod import owner_of
from skyiac.targets.kubernetes.compile import idle
from skyiac.targets.kubernetes.compile.claims import FIRST_SIZE
from skyiac.targets.kubernetes.compile.pod import STATE_VOLUME
from skyiac.targets.kubernetes.compile.sections import Manifest, Storage, Workload, storage_in, workload_in
from skyiac.targets.kubernetes.compile.stateful_set import revision_of
from skyiac.targets.kubernetes.resources.objects import STATEFUL_SET, Objects, depending_on
from skyiac.targets.kubernetes.resources.secrets import secret_data

_NODE = "skyiac:kubernetes:Node"
_HOST_PATH = "skyiac:kubernetes:HostPath"
_CLAIM = "kubernetes:core/v1:PersistentVolumeClaim"


class KubernetesResources(TargetResources):
    def machines(self, plan: Plan, owner: ResourceOwner, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        workload, context = idle.workload_with_autostop(plan), plan.placement.region or ""
        place = {"context": context, "namespace": workload.namespace}
        reserved = {"namespace": workload.namespace, "objects": _names(workload.manifests), "cluster": workload.name}
        objects = Objects(context, owner, reserved)
        scaled = workload.scaled_to(0) if plan.stopped else workload
        stateful_set = _register(scaled, objects, secret_data(plan, owner, objects), volumes.values())

        revision = revision_of(workload)
        shared = workload.model_dump(include={"scheduling_seconds", "admission_seconds"})
        shared |= {**place, "stateful_set": workload.name, "owner": owner.label, "revision": revision}
        nodes = [
            objects.plugin("Node", role, {**shared, "rank": rank}, "node", "ip", after=[stateful_set])
            for rank, role in enumerate(["head", *(f"worker-{rank}" for rank in range(1, plan.placement.num_nodes))])
        ]
        endpoints: pulumi.Input[Mapping[str, str]] = {}
        if service := next((each for each in workload.manifests if "ports" in each.get("spec", {})), None):
            inputs = {**place, "service": service["metadata"]["name"], "head": f"{workload.name}-0"}
            ingresses = [each for each in workload.manifests if each["kind"] == "Ingress"]
            inputs |= {"ingress": ingresses[0]["metadata"]["name"]} if ingresses else {}
            inputs["revision"] = json.dumps([revision, service["spec"], *ingresses], sort_keys=True)
            found = objects.plugin("Endpoints", "endpoints", inputs, "addresses", after=[stateful_set, *nodes])
            endpoints = found.output("addresses")

        asked = plan.placement.accelerators or {}
        devices = [{"name": name, "id": str(index)} for name in asked for index in range(math.ceil(asked[name]))]
        settings = {"cpus": workload.cpus, "memory_gib": workload.memory_gib, "devices": devices, "inherit_env": True}
        settings["installs_tools"] = True
        return Machines(
            nodes=[node.output("node") for node in nodes],
            settings=[settings] * len(nodes),
            head_ip=nodes[0].output("ip"),
            endpoints=endpoints,
            revision=revision,
        )

    def storage(self, plan: VolumePlan, owner: ResourceOwner, *, adopt: bool, retain: bool) -> pulumi.Output[Json]:
        storage, context = storage_in(plan), plan.placement.region or ""
        if storage.host_path:
            return _host_path(storage, context, owner, retain=retain)
        names = [f"PersistentVolumeClaim/{storage.name}"]
        reserved = {"namespace": storage.namespace, "objects": names, "adopt": adopt, "borrowed": plan.borrowed}
        objects = Objects(context, owner, reserved, retain=retain)
        handle: Json = {"context": context, "namespace": storage.namespace, "claim": storage.name}
        claims = [objects.add(manifest, "", spec=objects.spec_of(manifest)) for manifest in storage.manifests]
        return depending_on(claims, handle)

    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        if op == "update":
            return None
        if type_token == _HOST_PATH:
            return "data" if old_inputs.get("cleanup") else None
        if type_token == _CLAIM:
            return "results" if FIRST_SIZE in old_inputs["metadata"].get("annotations", {}) else "data"
        return "results" if type_token in (STATEFUL_SET, _NODE) else None

    def is_node(self, type_token: str, inputs: Json) -> bool:
        return type_token == _NODE

    def is_switch(self, type_token: str) -> bool:
        return type_token == STATEFUL_SET

    def why_off(self, type_token: str, outputs: Json) -> OffReason | None:
        return "stopped" if type_token == STATEFUL_SET and outputs.get("spec", {}).get("replicas") == 0 else None

    def read_status_report(self, plan: Plan, resources: Sequence[StoredResource]) -> str | None:
        return _stored_by_head(plan).get(idle.STATUS_KEY)

    def read_printed_queue(self, plan: Plan, resources: Sequence[StoredResource]) -> Sequence[str]:
        return _stored_by_head(plan).get(idle.QUEUE_KEY, "").splitlines()

    def physical_id(self, type_token: str, inputs: Json) -> str | None:
        metadata = inputs.get("metadata")
        return f"{metadata['namespace']}/{metadata['name']}" if metadata else None

    def is_own(self, type_token: str, outputs: Json, label: str) -> bool:
        return "metadata" in outputs and owner_of(dict(outputs)) == label


def _stored_by_head(plan: Plan) -> Mapping[str, str]:
    workload = workload_in(plan)
    path = path_of("configmaps", workload.namespace, idle.idle_name(workload.name))
    data: Mapping[str, str] = (Api.of(plan.placement.region or "").get(path) or {}).get("data", {})
    return data


def _host_path(storage: Storage, context: str, owner: ResourceOwner, *, retain: bool) -> pulumi.Output[Json]:
    handle: dict[str, object] = {"context": context, "path": storage.host_path}
    inputs = handle | {"owner": owner.label, "cleanup": storage.cleanup and json.dumps(storage.cleanup, sort_keys=True)}
    options = pulumi.ResourceOptions(parent=owner.parent, retain_on_delete=retain)
    return depending_on([PluginResource(_HOST_PATH, owner.name, inputs, (), options)], handle)


def _names(manifests: Sequence[Manifest]) -> list[str]:
    return [f"{manifest['kind']}/{manifest['metadata']['name']}" for manifest in manifests]


def _register(
    workload: Workload, objects: Objects, secrets: Json, volumes: Iterable[pulumi.Input[Json]]
) -> pulumi.Resource:
    """Register a workload's objects, and return the StatefulSet, which depends on all the rest."""
    *others, stateful_set = workload.manifests
    made: list[pulumi.Resource] = []
    claims, disks = [], f"{STATE_VOLUME}-{workload.name}"
    for manifest in others:
        name, kind = manifest["metadata"]["name"], manifest["kind"]
        role = f"-disk{name.removeprefix(disks)}" if name.startswith(f"{disks}-") else name.removeprefix(workload.name)
        if kind == "PersistentVolumeClaim":
            claims.append(objects.add(manifest, role, spec=objects.spec_of(manifest)))
        elif kind == "Service":
            made.append(objects.add(manifest, role, spec=objects.spec_of(manifest)))
        elif kind == "Ingress" or manifest.get("type") == idle.TOKEN_TYPE:
            # An Ingress needs its Service, and Kubernetes deletes a token whose account is missing.
            made.append(objects.add(manifest, role, tuple(made)))
        else:
            made.append(objects.add(manifest, role, **({"data": secrets[role]} if kind == "Secret" else {})))
    # A claim cannot be deleted under a pod, so the pods go first whenever one is replaced.
    return objects.add(stateful_set, "", made, spec=depending_on(claims, objects.spec_of(stateful_set), volumes))


RESOURCES = KubernetesResources()
