"""A plan's section for an allocation, and for a directory on the shared filesystem."""

from typing import Literal

from skyiac.compiler.plan import Frozen
from skyiac.targets.common.compile.shared_host import Link

Runtime = Literal["pyxis", "apptainer"]


class Site(Frozen):
    """A Slurm cluster, as one user has it."""

    name: str
    """Its name in `infra`: a `Host` of `~/.slurm/config`, or on its login node its `ClusterName`."""
    slurm_name: str
    """Its `ClusterName`."""
    user: str
    root: str
    """The directory of all that skyiac keeps there."""
    python: str


class Shape(Frozen):
    """What each node asks of Slurm."""

    cpus: int
    memory_mb: int
    gpus: int = 0
    accelerator: str | None = None
    gres_type: str | None = None
    feature: str | None = None
    """What tells the GPU's model, where GRES has no types."""
    asks_memory: bool = True
    """False where the site does not schedule memory."""


class HostMount(Frozen):
    path: str
    host_path: str
    read_only: bool
    is_bound: bool
    """Whether it takes a bind mount. If not, `path` is the host's own, or a symlink under `~`."""


class Image(Frozen):
    runtime: Runtime
    image: str
    """A registry's reference, or the path of an image file."""
    file: str
    """Where it is kept, from the cluster's directory."""
    gpu_flag: str | None = None


class AllocationLayout(Frozen):
    site: Site
    shape: Shape
    script: str
    tmpdir: str
    recovers: bool
    max_renewals: int
    links: tuple[Link, ...] = ()
    host_mounts: tuple[HostMount, ...] = ()
    container: Image | None = None
    is_on_login_node: bool = False
    """Whether skyiac ran there when it made the plan."""


class DirectoryLayout(Frozen):
    site: Site
    host_path: str | None = None
