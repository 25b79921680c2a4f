"""Lowers a task's `volumes` to claims, and to the paths at which its pods mount them."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.mounts import InlineVolume, NamedVolume
from skyiac.compiler.plan import VolumePlan
from skyiac.errors import SkyiacError
from skyiac.targets.common.config import SharingConfig
from skyiac.targets.kubernetes.compile.claims import claim_spec, cluster_claim
from skyiac.targets.kubernetes.compile.facts import ContextFacts, StorageClass
from skyiac.targets.kubernetes.compile.metadata import CommonMetadata, check_labels, short_hash
from skyiac.targets.kubernetes.compile.sections import Manifest, storage_in
from skyiac.targets.kubernetes.compile.shape import Request
from skyiac.targets.kubernetes.compile.startup import HOMES
from skyiac.targets.kubernetes.compile.storage_classes import check_class, find_class
from skyiac.targets.kubernetes.config import ClaimConfig

_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


@dataclass(frozen=True)
class ClaimMount:
    path: str
    claim: str
    access_modes: tuple[str, ...]
    sub_path: str | None = None
    manifest: Manifest | None = None
    """The claim of an inline volume, which is part of the cluster."""
    storage_class: StorageClass | None = None
    host_path: Manifest | None = None
    """The source of a volume that is no claim."""


def container_paths(path: str) -> list[str]:
    return [posixpath.normpath(home + path[1:]) for home in HOMES] if path[0] == "~" else [posixpath.normpath(path)]


def claim_mounts(
    request: Request, context: str, name: str, common: CommonMetadata, facts: ContextFacts, diagnostics: Diagnostics
) -> Iterator[ClaimMount]:
    task = request.task
    for volume in sorted(task.volumes, key=lambda volume: volume.path):
        span = task.span("volumes", volume.path)
        if isinstance(volume, NamedVolume):
            mount = _named(volume, request.volumes[volume.name], request.facts.contexts[context])
        else:
            mount = _inline(volume, name, request, common, facts, diagnostics)
        users = f"{task.num_nodes} nodes" if task.num_nodes > 1 else None
        if isinstance(volume, NamedVolume) and not mount.host_path:
            if request.replica:
                users = "each replica, old or new,"
            elif volume.name in task.shared_volumes:
                users = "several tasks of the job group"
        if users and _SHARED_MODES.isdisjoint(mount.access_modes):
            message = f"this volume is {mount.access_modes[0]}, and {users} would mount it"
            hint = "give the volume `config: {access_mode: ReadWriteMany}` and a storage class that offers it"
            diagnostics.error(span, "volume-not-shareable", message, hint)
        if container_paths(volume.path)[0].split("/")[1] in ("", "skyiac"):
            diagnostics.error(span, "invalid-value", "a pod keeps `/` and `/skyiac` to itself", "choose another path")
        yield mount


def _named(volume: NamedVolume, plan: VolumePlan, facts: ContextFacts | SkyiacError) -> ClaimMount:
    assert isinstance(facts, ContextFacts)
    storage = storage_in(plan)
    mount = ClaimMount(volume.path, storage.name, storage.access_modes, volume.sub_path)
    if storage.host_path:
        kind = "Directory" if plan.borrowed else "DirectoryOrCreate"
        return replace(mount, host_path={"path": storage.host_path, "type": kind})
    if live := facts.claim(storage.namespace, storage.name):
        return replace(mount, storage_class=find_class(live.storage_class or "", facts))
    asked = next((each["spec"].get("storageClassName") for each in storage.manifests), "")
    return replace(mount, storage_class=find_class(asked, facts))


def _inline(
    volume: InlineVolume,
    cluster: str,
    request: Request,
    common: CommonMetadata,
    facts: ContextFacts,
    diagnostics: Diagnostics,
) -> ClaimMount:
    span = request.task.span("volumes", volume.path)
    storage_class = volume.config.view(ClaimConfig).storage_class_name
    access_mode = volume.config.view(SharingConfig).access_mode
    if volume.type not in (None, "k8s-pvc"):
        diagnostics.error(
            span,
            "does-not-fit",
            f"a pod cannot mount an inline `{volume.type}`",
            "write `k8s-pvc`, or name a volume that has a file",
        )
    check_labels(volume.labels, span, diagnostics)
    name = f"{cluster}-volume-{short_hash(posixpath.normpath(volume.path))}"
    if facts.claim(common.namespace, name) is None:
        check_class(storage_class, facts, span)
    spec = claim_spec(volume.size, storage_class, access_mode)
    manifest = cluster_claim(name, spec, common, facts, span, volume.labels)
    return ClaimMount(
        volume.path, name, (access_mode,), manifest=manifest, storage_class=find_class(storage_class, facts)
    )
