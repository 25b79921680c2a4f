"""PersistentVolumeClaims: each pod's own disk, inline volumes, and volumes that outlive clusters."""

import math
from collections.abc import Mapping
from typing import Any

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Span, did_you_mean, listed
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.plan import Cost, Location
from skyiac.compiler.targets import LoweredVolume, VolumeRequest
from skyiac.targets.common.config import SharingConfig
from skyiac.targets.kubernetes.compile.facts import Claim, ContextFacts, KubernetesFacts, StorageClass
from skyiac.targets.kubernetes.compile.inventory import parse_quantity, size_text
from skyiac.targets.kubernetes.compile.metadata import CommonMetadata, check_labels, check_namespace, object_name
from skyiac.targets.kubernetes.compile.sections import Disk, Manifest, Storage, storage_in
from skyiac.targets.kubernetes.config import ClaimConfig, ContextConfig, KubernetesConfig

DEFAULT_DISK_GIB = 50
FIRST_SIZE = "skyiac-first-size"
"""An annotation whose change replaces a claim: one that has no volume yet cannot be resized, and holds nothing."""


def claim_spec(size_gib: int, storage_class: str | None, access_mode: str = "ReadWriteOnce") -> dict[str, Any]:
    spec = {"accessModes": [access_mode], "resources": {"requests": {"storage": size_text(size_gib)}}}
    return spec if storage_class is None else {**spec, "storageClassName": storage_class}


def cluster_claim(
    name: str,
    spec: dict[str, Any],
    common: CommonMetadata,
    facts: ContextFacts,
    at: Span,
    labels: Mapping[str, str] = {},
) -> Manifest:
    """Return a claim that ends with its cluster."""
    first_size = size = spec["resources"]["requests"]["storage"]
    live = facts.claim(common.namespace, name)
    if live and live.is_bound and FIRST_SIZE in live.annotations:
        first_size = live.annotations[FIRST_SIZE]
        if spec.get("storageClassName", live.storage_class) == live.storage_class:
            _check_resize(name, live, round(parse_quantity(size) / 2**30), facts, at)
    return common.object("PersistentVolumeClaim", name, common.metadata(labels, {FIRST_SIZE: first_size}), spec=spec)


def choose_disk(
    resources: Resources, config: ContextConfig, facts: ContextFacts, before: Disk | None, claims: int
) -> Disk | None:
    """Choose the pods' disk.

    It keeps its class and size until the user changes them. `claims` is how many the cluster may need.
    """
    name = config.high_availability.storage_class_name if config.high_availability else None
    if name == "":
        return None
    if name:
        check_class(name, facts, config.span("high_availability", "storage_class_name"))
    name = name or (before.storage_class if before else _usable_class(facts, claims))
    if name is None:
        return None
    if "disk_size" in resources.model_fields_set:
        return Disk(storage_class=name, size_gib=resources.disk_size)
    if before:
        return Disk(storage_class=name, size_gib=before.size_gib)
    spare = next((each.spare_gib or () for each in facts.storage_classes if each.name == name), ())
    return Disk(storage_class=name, size_gib=max(1, math.floor(min([DEFAULT_DISK_GIB, *spare[:claims]]))))


def _usable_class(facts: ContextFacts, claims: int) -> str | None:
    def rank(each: StorageClass) -> tuple[bool, bool, str]:
        return not each.is_default, each.spare_gib is not None, each.name

    ranked = sorted(facts.storage_classes, key=rank)
    usable = (each for each in ranked if each.is_default or each.spare_gib is None or len(each.spare_gib) >= claims)
    return next((each.name for each in usable), None)


def check_class(name: str | None, facts: ContextFacts, at: Span) -> None:
    """Raise if a storage class does not exist. None stands for the default class."""
    names = [each.name for each in facts.storage_classes]
    if not facts.sees_all_classes or name in ("", *names):
        return
    choices = f"the cluster has {listed(names, 'and')}" if names else "the cluster has none"
    if name:
        message, hint = f"there is no storage class `{name}`", did_you_mean(name, names) or choices
        raise InvalidInputError.at(at, "unknown-storage-class", message, hint)
    if not any(each.is_default for each in facts.storage_classes):
        hint = f'set `config.storage_class_name` (`""` for a volume with no class); {choices}'
        raise InvalidInputError.at(at, "unknown-storage-class", "the cluster has no default storage class", hint)


def _check_resize(name: str, live: Claim, size_gib: int, facts: ContextFacts, at: Span) -> None:
    if size_gib == live.size_gib:
        return
    change = f"claim {name} cannot go from {live.size_gib:g}Gi to {size_gib}Gi"
    keep = f"keep it at {live.size_gib:g}Gi, or copy its data to a new one"
    if size_gib < live.size_gib:
        raise InvalidInputError.at(at, "cannot-shrink", f"{change}: Kubernetes does not shrink volumes", keep)
    if not live.is_bound:
        message = f"{change} before a pod has used it"
        raise InvalidInputError.at(at, "cannot-grow", message, "it is still empty: delete it, and apply the file again")
    if any(each.name == live.storage_class and not each.can_grow for each in facts.storage_classes):
        message = f"{change}: the storage class {live.storage_class} does not allow volume expansion"
        raise InvalidInputError.at(at, "cannot-grow", message, keep)


def lower_volume(request: VolumeRequest[KubernetesFacts], diagnostics: Diagnostics) -> LoweredVolume:
    spec, previous = request.spec, request.previous
    if spec.type != "k8s-pvc":
        hint = "use `k8s-pvc`, or mount a `hostPath` through `kubernetes.pod_config`"
        raise InvalidInputError.at(spec.span("type"), "not-deployable", f"skyiac cannot make a `{spec.type}`", hint)
    for key in {"host_path", "cleanup_on_deletion"}.intersection(spec.config.given):
        diagnostics.warning(spec.span("config", key), "ignored-key", f"`{key}` has no effect on a `k8s-pvc`")

    before = storage_in(previous) if previous and previous.placement.cloud == "kubernetes" else None
    kept_context = previous.placement.region if previous and before else None
    context = request.facts.choices(spec.infra.region or kept_context, spec.span("infra"))[0]
    facts = request.facts.of(context, request.config.section(KubernetesConfig), spec.span("infra"))
    config = request.config.section(KubernetesConfig).for_context(context)
    named = spec.config.view(ClaimConfig).namespace or config.namespace
    namespace = named or (before.namespace if before else facts.namespace)
    check_namespace(namespace, spec.span("config", "namespace"), diagnostics)
    diagnostics.raise_errors()

    if spec.use_existing:
        storage = _borrowed(request, namespace, facts, diagnostics)
    else:
        storage = _owned(request, CommonMetadata.of(namespace, {}, config, diagnostics), facts, diagnostics)
    return LoweredVolume(Location(cloud="kubernetes", region=context), Cost(), spec.use_existing, storage)


def _borrowed(
    request: VolumeRequest[KubernetesFacts], namespace: str, facts: ContextFacts, diagnostics: Diagnostics
) -> Storage:
    spec = request.spec
    live = facts.claim(namespace, request.name)
    if live and live.is_skyiacs and request.previous and not request.previous.borrowed:
        hint = f"run `skyiac volumes forget {spec.name}` first"
        raise InvalidInputError.at(spec.span("use_existing"), "volume-is-owned", "skyiac owns this claim", hint)
    if live is None:
        message = f"there is no claim `{request.name}` in the namespace `{namespace}`"
        hint = "set `config.namespace`, or leave `use_existing` out to make one"
        raise InvalidInputError.at(spec.span("use_existing"), "volume-missing", message, hint)
    for key in {"labels", "size"}.intersection(spec.given):
        diagnostics.note(spec.span(key), "ignored-key", f"`{key}` is not applied: a borrowed claim is never changed")
    return Storage(namespace=namespace, name=request.name, access_modes=live.access_modes, manifests=())


def _owned(
    request: VolumeRequest[KubernetesFacts], common: CommonMetadata, facts: ContextFacts, diagnostics: Diagnostics
) -> Storage:
    spec, name = request.spec, object_name(request.name)
    wanted_class = spec.config.view(ClaimConfig).storage_class_name
    access_mode = spec.config.view(SharingConfig).access_mode
    assert spec.size
    live = facts.claim(common.namespace, name)
    if live is None:
        check_class(wanted_class, facts, spec.span("config", "storage_class_name"))
    elif request.previous and live.is_skyiacs and wanted_class in (None, live.storage_class):
        _check_resize(name, live, spec.size, facts, spec.span("size"))
    check_labels(spec.labels, spec.span("labels"), diagnostics)
    body = claim_spec(spec.size, wanted_class, access_mode)
    claim = common.object("PersistentVolumeClaim", name, common.metadata(spec.labels), spec=body)
    return Storage(namespace=common.namespace, name=name, access_modes=(access_mode,), manifests=(claim,))
