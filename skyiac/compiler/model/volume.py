"""A volume file: storage that outlives clusters."""

from typing import Annotated, Literal

from skyiac.compiler.model.base import REQUIRED, Model, key
from skyiac.compiler.model.infra import Infra, InfraText
from skyiac.compiler.model.values import Name, VolumeGib, choice

VolumeType = Literal["local-dir", "k8s-pvc", "k8s-hostpath", "runpod-network-volume", "nebius-filesystem", "gcp-disk"]
GcpDiskType = Literal["pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced"]
AccessMode = Literal["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"]

CLOUDS_OF_TYPE: dict[VolumeType, tuple[str, ...]] = {
    "local-dir": ("local", "ssh"),
    "k8s-pvc": ("kubernetes",),
    "k8s-hostpath": ("kubernetes",),
    "runpod-network-volume": ("runpod",),
    "nebius-filesystem": ("nebius",),
    "gcp-disk": ("gcp",),
}


class VolumeConfig(Model):
    """Settings of a volume's type."""

    tolerant = True

    storage_class_name: str | None = key("The storage class of a `k8s-pvc`. By default the cluster's.")
    namespace: str | None = key("The Kubernetes namespace. By default the context's.")
    access_mode: Annotated[AccessMode, choice(AccessMode)] = key("Who may mount it at once.", "ReadWriteOnce")
    host_path: str | None = key("The directory of a `k8s-hostpath`, or one that exists for a `local-dir` to borrow.")
    disk_type: Annotated[GcpDiskType, choice(GcpDiskType)] | None = key("Of a `gcp-disk`. By default `pd-balanced`.")
    cleanup_on_deletion: bool = key("Empty a `k8s-hostpath` when the volume is deleted.", False)


class VolumeSpec(Model):
    """Storage that outlives clusters."""

    name: Name = key("The name by which tasks mount it.", REQUIRED)
    type: Annotated[VolumeType, choice(VolumeType)] = key("The kind of storage, which fixes the cloud.", REQUIRED)
    infra: InfraText = key("Where it lives: `local`, `ssh/POOL`, `k8s/CONTEXT`, `runpod/REGION/ZONE`.", Infra())
    """Once the file is checked, `infra.cloud` is always set."""
    size: VolumeGib | None = key("Such as `100Gi`. A `local-dir` does not need one, and does not enforce it.")
    use_existing: bool = key("Borrow what exists under this name; skyiac never changes or deletes it.", False)
    labels: dict[str, str] = key("Labels for the volume.", {})
    config: VolumeConfig = key("Settings of the volume's type.", VolumeConfig.model_construct())
    renamed_from: Name | None = key("An earlier name. The stack moves, and the data stays where it is.")
