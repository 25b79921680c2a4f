"""A plan's section for RunPod. Plans are stored: a field may be added, with a default, but never removed."""

from skyiac.compiler.plan import Frozen

HOME = "/root"
ENVIRONMENT = "/run/skyiac/environment"
"""The variables of the image and of RunPod, each ended by a NUL. A session over SSH has none of them."""


class Gpus(Frozen):
    name: str
    """The name by which jobs ask for the GPUs."""
    count: int
    min_cpus_each: int | None = None
    min_memory_gib_each: int | None = None
    min_cuda: str | None = None


class VolumeMount(Frozen):
    volume: str
    """The volume's physical name."""
    path: str
    sub_path: str | None = None


class PodLayout(Frozen):
    stem: str
    kind: str
    """RunPod's id of the GPU type or the CPU flavour."""
    gpus: Gpus | None = None
    cpus: int | None = None
    """The vCPUs of a pod with no GPU."""
    image: str
    registry_id: str | None = None
    disk_gb: int
    mount: VolumeMount | None = None


class VolumeLayout(Frozen):
    size_gb: int | None = None
