"""Puts the pods' template together from skyiac's own parts, the user's `pod_config` and what the cluster calls for."""

from collections.abc import Sequence
from typing import NamedTuple

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.targets.kubernetes.compile import ephemeral, fuse, hosts_file, pod, startup
from skyiac.targets.kubernetes.compile.disks import DiskChoice
from skyiac.targets.kubernetes.compile.gce_disks import FAMILY_LABEL
from skyiac.targets.kubernetes.compile.metadata import (
    CLUSTER_LABEL,
    CommonMetadata,
    check_labels,
)
from skyiac.targets.kubernetes.compile.mounts import ClaimMount
from skyiac.targets.kubernetes.compile.network_tier import check_default_image, fast_network, network_patch
from skyiac.targets.kubernetes.compile.patch import patched
from skyiac.targets.kubernetes.compile.sections import FastNetwork, Manifest
from skyiac.targets.kubernetes.compile.shape import Request, Shape
from skyiac.targets.kubernetes.compile.slices import slice_patch


class PodTemplate(NamedTuple):
    """A template, and the choices in it that a later plan must keep so as not to replace the pods."""

    manifest: Manifest
    network: FastNetwork | None
    ephemeral_gib: float | None
    autoscaler_annotations: dict[str, str]


def pod_template(
    request: Request,
    name: str,
    shape: Shape,
    common: CommonMetadata,
    mounts: Sequence[ClaimMount],
    storage: DiskChoice,
    identity: Manifest,
    diagnostics: Diagnostics,
) -> PodTemplate:
    """`identity` has the fields of the pod that name its account and its logins."""
    spec = pod.own_spec(name, shape, mounts, has_disk=storage.disk is not None) | identity
    network = fast_network(name, request, shape, diagnostics)
    fabric = slice_patch(name, shape.namespace, startup.CONTAINER, shape.selection) or network_patch(network, shape)
    template = _merged(name, shape, common, spec, fabric, diagnostics)
    if template["spec"]["containers"][0].get("image") == spec["containers"][0]["image"]:
        check_default_image(network, shape, diagnostics)
    constrained = pod.constrained(template["spec"], shape)
    template["spec"] = pod.away_from(constrained, FAMILY_LABEL, storage.avoided_families, shape.config)
    if fuse.needs_sidecar(request.task, template, shape, diagnostics):
        template = fuse.with_sidecar(template)
    ephemeral_gib = ephemeral.ephemeral_gib(template, shape)
    template = ephemeral.with_ephemeral(template, ephemeral_gib, has_disk=storage.disk is not None)
    if request.task.has_peers:
        template = hosts_file.with_writable_hosts(template)
    if annotations := shape.before.autoscaler_annotations if shape.before else _autoscaler_annotations(shape):
        template = patched({"metadata": {"annotations": annotations}}, template)
    return PodTemplate(template, network, ephemeral_gib, annotations)


def _merged(
    name: str, shape: Shape, common: CommonMetadata, spec: Manifest, fabric: Manifest, diagnostics: Diagnostics
) -> Manifest:
    resources, config = shape.resources, shape.config
    check_labels(resources.labels, resources.span("labels"), diagnostics)
    template = pod.with_defaults({"metadata": common.metadata(resources.labels), "spec": spec}, fabric, config)
    template = pod.with_pod_config(template, config, diagnostics)
    # What the task itself asks for overrides a `pod_config` that is meant for many tasks.
    own = {"containers": [{"name": startup.CONTAINER, "image": shape.image}]} if shape.image else {}
    merged: Manifest = patched(template, {"metadata": {"labels": {CLUSTER_LABEL: name}}, "spec": own})
    return merged


def _autoscaler_annotations(shape: Shape) -> dict[str, str]:
    """Autoscalers evict pods to pack nodes more tightly, which would restart a job that has run for days."""
    annotations = {"karpenter.sh/do-not-disrupt": "true"}
    if not shape.is_autopilot:  # There it asks for a kind of pod that has limits of its own.
        annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
    return annotations
