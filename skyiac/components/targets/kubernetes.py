"""A plan's manifests, as resources of the official Kubernetes plugin."""

import base64
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.targets.kubernetes import idle, startup
from skyiac.compiler.targets.kubernetes.claims import FIRST_SIZE
from skyiac.compiler.targets.kubernetes.pod import STATE_VOLUME
from skyiac.compiler.targets.kubernetes.sections import Manifest, Workload, storage_in, workload_in
from skyiac.compiler.targets.kubernetes.workload import REGISTRY_LOGIN, REVISION
from skyiac.components.resources import PluginResource
from skyiac.components.targets.base import Halt, Json, Loss, Machines, Site, TargetResources
from skyiac.remote.kubernetes.api import Api, path_of
from skyiac.remote.kubernetes.kubeconfig import IN_CLUSTER, kubeconfig_paths
from skyiac.remote.kubernetes.pod import OWNER_LABEL, owner_of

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

    def spec_of(self, manifest: Manifest) -> Json:
        """The plugin previews a replacement by trying it on the object that exists, which fails for some fields.

        It makes no such try with a value that is not known yet.
        """
        spec: Json = manifest["spec"]
        if not pulumi.runtime.is_dry_run():
            return spec
        path = path_of(f"{manifest['kind'].lower()}s", manifest["metadata"]["namespace"], manifest["metadata"]["name"])
        live = Api.of(self._context).get(path)
        if live is None:
            return spec
        # The reservation refuses a stranger's object in plain words, and the plugin must not fail on it first.
        is_strangers = manifest["kind"] != "PersistentVolumeClaim" and owner_of(live) != self._site.label
        if not (is_strangers or _must_be_made_anew(live, spec)):
            return spec
        field = next(name for name in ("accessModes", "serviceName", "selector") if name in spec)
        return {**spec, field: pulumi.Output.from_input(pulumi.output.UNKNOWN)}

    def add(self, manifest: Manifest, role: str, after: Sequence[pulumi.Resource] = (), **body: Any) -> pulumi.Resource:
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
        if "roleRef" in fields:
            fields["role_ref"] = fields.pop("roleRef")
        group = k8s.apps.v1 if is_set else k8s.core.v1 if manifest["apiVersion"] == "v1" else k8s.rbac.v1
        made: pulumi.Resource = getattr(group, manifest["kind"])(f"{self._site.name}{role}", opts=options, **fields)
        return made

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
        workload, context = idle.whole_workload(plan), plan.placement.region or ""
        place = {"context": context, "namespace": workload.namespace}
        reserved = {"namespace": workload.namespace, "objects": _names(workload.manifests), "cluster": workload.name}
        objects = _Objects(context, site, reserved)
        stateful_set = _register(workload, objects, _secret_data(plan, site, objects), volumes.values())

        revision = workload.manifests[-1]["metadata"]["annotations"][REVISION]
        shared = workload.model_dump(include={"scheduling_seconds", "admission_seconds"})
        shared |= {**place, "stateful_set": workload.name, "owner": site.label, "revision": revision}
        nodes = [
            objects.plugin("Node", role, {**shared, "rank": rank}, "node", "ip", after=[stateful_set])
            for rank, role in enumerate(["head", *(f"worker-{rank}" for rank in range(1, plan.placement.num_nodes))])
        ]
        endpoints: pulumi.Input[Mapping[str, str]] = {}
        if service := next((each for each in workload.manifests if "ports" in each.get("spec", {})), None):
            inputs = {**place, "service": service["metadata"]["name"], "head": f"{workload.name}-0"}
            inputs["revision"] = json.dumps([revision, service["spec"]], sort_keys=True)
            endpoints = objects.plugin("Endpoints", "endpoints", inputs, "addresses", after=nodes).output("addresses")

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
        claims = [objects.add(manifest, "", spec=objects.spec_of(manifest)) for manifest in storage.manifests]
        return _following(claims, handle)

    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        if op == "update":
            return None
        if type_token == _CLAIM:
            return "results" if FIRST_SIZE in old_inputs["metadata"].get("annotations", {}) else "data"
        return "results" if type_token in (_STATEFUL_SET, _NODE) else None

    def is_node(self, type_token: str, inputs: Json) -> bool:
        return type_token == _NODE

    def halt_of(self, type_token: str, outputs: Json) -> Halt | None:
        return "stopped" if type_token == _STATEFUL_SET and outputs.get("spec", {}).get("replicas") == 0 else None

    def read_mark(self, plan: Plan, resources: Sequence[Json]) -> str | None:
        workload = workload_in(plan)
        path = path_of("configmaps", workload.namespace, idle.idle_name(workload.name))
        found = Api.of(plan.placement.region or "").get(path) or {}
        mark: str | None = found.get("data", {}).get(idle.MARK_KEY)
        return mark

    def physical_id(self, type_token: str, inputs: Json) -> str | None:
        metadata = inputs.get("metadata")
        return f"{metadata['namespace']}/{metadata['name']}" if metadata else None

    def is_own(self, type_token: str, outputs: Json, label: str) -> bool:
        return "metadata" not in outputs or owner_of(dict(outputs)) == label


def _names(manifests: Sequence[Manifest]) -> list[str]:
    return [f"{manifest['kind']}/{manifest['metadata']['name']}" for manifest in manifests]


def _must_be_made_anew(live: Json, spec: Json) -> bool:
    def differs(found: Json, wanted: Json, *, can_grow: bool) -> bool:
        fixed = ("accessModes", "storageClassName", *(() if can_grow else ("resources",)))
        return any(found.get(field) != wanted[field] for field in fixed if field in wanted)

    if live["kind"] == "PersistentVolumeClaim":
        return differs(live["spec"], spec, can_grow=live["status"].get("phase") == "Bound")
    found, wanted = ([each["spec"] for each in side.get("volumeClaimTemplates", ())] for side in (live["spec"], spec))
    return len(found) != len(wanted) or any(differs(*pair, can_grow=False) for pair in zip(found, wanted, strict=True))


def _following(
    resources: Sequence[pulumi.Resource], value: Json, handles: Iterable[pulumi.Input[Json]] = ()
) -> pulumi.Output[Json]:
    """`value`, known in a preview and yet dependent on `resources`, and on whatever makes the volumes' `handles`."""

    makers = [pulumi.Output.from_input(handle).resources() for handle in handles]
    groups = pulumi.Output.all(resources, *makers)

    def urns(found: list[Any]) -> pulumi.Output[Any]:
        return pulumi.Output.all(None, *(each.urn for group in found for each in group))

    dependent: pulumi.Output[Any] = groups.apply(urns)
    return dependent.apply(lambda _: value)


def _register(
    workload: Workload, objects: _Objects, secret_data: Json, volumes: Iterable[pulumi.Input[Json]]
) -> pulumi.Resource:
    """Gives the StatefulSet, which comes after all the rest."""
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
        elif manifest.get("type") == idle.TOKEN_TYPE:  # Kubernetes deletes one whose account is missing.
            made.append(objects.add(manifest, role, tuple(made)))
        else:
            made.append(objects.add(manifest, role, **({"data": secret_data[role]} if kind == "Secret" else {})))
    # A claim cannot be deleted under a pod, so the pods go first whenever one is replaced.
    return objects.add(stateful_set, "", made, spec=_following(claims, objects.spec_of(stateful_set), volumes))


def _secret_data(plan: Plan, site: Site, objects: _Objects) -> dict[str, Any]:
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
