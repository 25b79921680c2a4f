"""A plan's manifests, as resources of the official Kubernetes plugin."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.targets.kubernetes import startup
from skyiac.compiler.targets.kubernetes.claims import FIRST_SIZE
from skyiac.compiler.targets.kubernetes.sections import Manifest, Workload, storage_in, workload_in
from skyiac.compiler.targets.kubernetes.workload import REGISTRY_LOGIN, REVISION
from skyiac.components.resources import PluginResource
from skyiac.components.targets.base import Json, Loss, Machines, Site, TargetResources
from skyiac.remote.kubernetes.kubeconfig import IN_CLUSTER, kubeconfig_paths
from skyiac.remote.kubernetes.pod import OWNER_LABEL

_NODE = "skyiac:kubernetes:Node"
_STATEFUL_SET = "kubernetes:apps/v1:StatefulSet"
_CLAIM = "kubernetes:core/v1:PersistentVolumeClaim"
_UNDO_EDITS_BY_HAND = {"pulumi.com/patchForce": "true"}
# skyiac's own resources do the waiting. On a StatefulSet, `skipAwait` would skip the wait for its deletion too.
_DO_NOT_WAIT = {"pulumi.com/skipAwait": "true"}
_WAIT_ONLY_FOR_DELETION = {"pulumi.com/waitFor": "jsonpath={.metadata.uid}"}


class _Objects:
    """Registers the objects of one stack."""

    def __init__(self, context: str, site: Site, reserved: Json, *, retain: bool = False) -> None:
        self._site = site
        self._retain = retain
        self._reservation = self.plugin("Reservation", "names", {"context": context, "owner": site.label, **reserved})
        self._context = context
        self._provider: pulumi.ProviderResource | None = None

    def plugin(self, kind: str, role: str, inputs: Json, *outputs: str, after: Sequence[Any] = ()) -> PluginResource:
        options = pulumi.ResourceOptions(parent=self._site.parent, depends_on=list(after))
        return PluginResource(f"skyiac:kubernetes:{kind}", f"{self._site.name}-{role}", inputs, outputs, options)

    def add(self, manifest: Manifest, role: str, after: Sequence[pulumi.Resource] = (), **body: Any) -> Any:
        metadata = manifest["metadata"]
        labels, annotations = metadata["labels"], metadata.get("annotations", {})
        options = pulumi.ResourceOptions(
            parent=self._site.parent,
            provider=self._provider_resource(),
            depends_on=[self._reservation, *after],
            delete_before_replace=True,
            replace_on_changes=[
                f'metadata.annotations["{key}"]' for key in (REVISION, FIRST_SIZE) if key in annotations
            ],
            retain_on_delete=self._retain,
        )
        fields = {name: value for name, value in manifest.items() if name not in ("apiVersion", "kind")} | body
        is_set = manifest["kind"] == "StatefulSet"
        fields["metadata"] = metadata | {
            "labels": labels | {OWNER_LABEL: self._site.label},
            "annotations": annotations | _UNDO_EDITS_BY_HAND | (_WAIT_ONLY_FOR_DELETION if is_set else _DO_NOT_WAIT),
        }
        if "automountServiceAccountToken" in fields:
            fields["automount_service_account_token"] = fields.pop("automountServiceAccountToken")
        group = k8s.apps.v1 if is_set else k8s.core.v1
        return getattr(group, manifest["kind"])(f"{self._site.name}{role}", opts=options, **fields)

    def _provider_resource(self) -> pulumi.ProviderResource:
        """The one that the user's program gave the component, or else one for the plan's context."""
        self._provider = self._provider or self._site.parent.get_provider(_STATEFUL_SET)
        self._provider = self._provider or k8s.Provider(
            f"{self._site.name}-kubernetes",
            context=None if self._context == IN_CLUSTER and not kubeconfig_paths() else self._context,
            kubeconfig="",  # Or the SDK would store this machine's KUBECONFIG in the state.
            enable_server_side_apply=True,  # The other way keeps a copy of each object, secrets too, in an annotation.
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            upsert_existing_objects=True,
            delete_unreachable=False,
            skip_update_unreachable=False,
            opts=pulumi.ResourceOptions(parent=self._site.parent),
        )
        return self._provider


class KubernetesResources(TargetResources):
    def machines(self, plan: Plan, site: Site, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        workload, context = workload_in(plan), plan.placement.region or ""
        place = {"context": context, "namespace": workload.namespace}
        reserved = {"namespace": workload.namespace, "objects": _names(workload.manifests), "cluster": workload.name}
        objects = _Objects(context, site, reserved)
        made = _register(workload, objects, _secret_data(plan, workload, site, objects))

        revision = workload.manifests[-1]["metadata"]["annotations"][REVISION]
        shared = workload.model_dump(include={"scheduling_seconds", "admission_seconds"})
        shared |= {**place, "stateful_set": workload.name, "owner": site.label, "revision": revision}
        nodes = [
            objects.plugin(
                "Node", role, {**shared, "rank": rank}, "node", "ip", after=[made[_names(workload.manifests)[-1]]]
            )
            for rank, role in enumerate(["head", *(f"worker-{rank}" for rank in range(1, plan.placement.num_nodes))])
        ]
        endpoints: pulumi.Input[Mapping[str, str]] = {}
        if service := next((each for each in workload.manifests if "ports" in each.get("spec", {})), None):
            name = service["metadata"]["name"]
            inputs = {
                **place,
                "service": name,
                "head": f"{workload.name}-0",
                "revision": f"{revision}{service['spec']}",
            }
            after = [made[f"Service/{name}"], nodes[0]]
            endpoints = objects.plugin("Endpoints", "endpoints", inputs, "addresses", after=after).output("addresses")

        asked = plan.placement.accelerators or {}
        devices = [{"name": name, "id": str(index)} for name in asked for index in range(math.ceil(asked[name]))]
        settings = {"cpus": workload.cpus, "memory_gib": workload.memory_gib, "devices": devices, "inherit_env": True}
        return Machines(
            nodes=[node.output("node") for node in nodes],
            settings=[settings] * len(nodes),
            head_ip=nodes[0].output("ip"),
            endpoints=endpoints,
            revision=revision,
        )

    def storage(self, plan: VolumePlan, site: Site, *, adopt: bool, retain: bool) -> pulumi.Output[Json]:
        storage, context = storage_in(plan), plan.placement.region or ""
        names = [f"PersistentVolumeClaim/{storage.name}"]
        reserved = {"namespace": storage.namespace, "objects": names, "adopt": adopt, "borrowed": plan.borrowed}
        objects = _Objects(context, site, reserved, retain=retain)
        handle: Json = {"context": context, "namespace": storage.namespace, "claim": storage.name}
        claims = [objects.add(manifest, "") for manifest in storage.manifests]
        return _following(claims, handle)

    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        if op == "update":
            return None
        if type_token == _CLAIM:
            return "results" if FIRST_SIZE in old_inputs["metadata"].get("annotations", {}) else "data"
        return "results" if type_token in (_STATEFUL_SET, _NODE) else None

    def is_node(self, type_token: str, inputs: Json) -> bool:
        return type_token == _NODE

    def physical_id(self, type_token: str, inputs: Json) -> str | None:
        metadata = inputs.get("metadata")
        return f"{metadata['namespace']}/{metadata['name']}" if metadata else None


def _names(manifests: Sequence[Manifest]) -> list[str]:
    return [f"{manifest['kind']}/{manifest['metadata']['name']}" for manifest in manifests]


def _following(resources: Sequence[pulumi.Resource], value: Json) -> pulumi.Output[Json]:
    """`value`, known in a preview and yet dependent: it is applied after `resources`, and replaced when they are."""
    return pulumi.Output.all(None, *(resource.urn for resource in resources)).apply(lambda _: value)


def _register(workload: Workload, objects: _Objects, secret_data: Mapping[str, Any]) -> dict[str, pulumi.Resource]:
    made: dict[str, pulumi.Resource] = {}
    for key, manifest in zip(_names(workload.manifests), workload.manifests, strict=True):
        name, kind = manifest["metadata"]["name"], manifest["kind"]
        # The Pulumi name tells an object's part in the cluster, so that a renamed stack keeps it.
        role = (
            f"-disk-{name.rpartition('-')[2]}"
            if name.startswith(f"state-{workload.name}-")
            else name[len(workload.name) :]
        )
        if kind == "Secret":
            made[key] = objects.add(manifest, role, data=secret_data[role])
        elif kind == "StatefulSet":
            # A claim cannot be deleted under a pod, so the pods go first whenever one is replaced.
            claims = [resource for other, resource in made.items() if other.startswith("PersistentVolumeClaim/")]
            made[key] = objects.add(manifest, role, list(made.values()), spec=_following(claims, manifest["spec"]))
        else:
            made[key] = objects.add(manifest, role)
    return made


def _secret_data(plan: Plan, workload: Workload, site: Site, objects: _Objects) -> dict[str, Any]:
    """By the end of each Secret's name."""
    keys = objects.plugin("Keys", "keygen", {}, "peers", "vault")
    own: dict[str, pulumi.Input[str]] = {"peers.pem": keys.output("peers"), "vault.key": keys.output("vault")}
    own[startup.owner_mark(site.label)] = site.label
    secrets = {name: site.secrets[name] for name in plan.secrets}
    data = {"-keys": _encoded(own), "-secrets": _encoded(secrets)}
    values = {name: value for job in plan.jobs for name, value in job.envs.items()} | secrets
    if values.keys() >= set(REGISTRY_LOGIN):
        login = pulumi.Output.all(*(values[name] for name in REGISTRY_LOGIN)).apply(lambda each: _docker_config(*each))
        data["-registry"] = _encoded({".dockerconfigjson": login})
    return data


def _docker_config(server: str, username: str, password: str) -> str:
    return json.dumps({"auths": {server: {"username": username, "password": password}}})


def _encoded(values: Mapping[str, pulumi.Input[str]]) -> dict[str, pulumi.Output[str]]:
    def encode(text: str) -> str:
        return base64.b64encode(text.encode(errors="surrogateescape")).decode()

    return {name: pulumi.Output.secret(value).apply(encode) for name, value in values.items()}


RESOURCES = KubernetesResources()
