"""A plan's `infrastructure` on Kubernetes. Stored: a field may be added, with a default, but never removed."""

from typing import Any

from pydantic import Field

from skyiac.compiler.plan import Frozen, Plan, StackPlan
from skyiac.targets.kubernetes.compile.selection import Selection

Manifest = dict[str, Any]


class Disk(Frozen):
    """The claim on which each pod keeps its workdir and its agent's files."""

    storage_class: str
    size_gib: int


class FastNetwork(Frozen):
    """What `network_tier: best` came to."""

    name: str
    patch: Manifest
    """What it adds to the pods' template."""


class Queueing(Frozen):
    """How Kueue admits the pods."""

    queue: str
    is_default: bool = False
    """Whether the user named no queue, and this is the namespace's default one."""
    priority_class: str | None = None
    priority: float | None = None
    """The `job.priority` for which skyiac chose the class, or no class. None if the user named it."""
    generation: int = 0
    """Goes up to replace pods that wait, since Kueue reads the class only for a new Workload."""


class Workload(Frozen):
    namespace: str
    name: str
    """The StatefulSet's name, which starts the names of all other objects."""
    manifests: tuple[Manifest, ...]
    """The objects, in an order in which they can be applied. Secrets are without their data."""
    cpus: float
    memory_gib: float
    selection: Selection | None = None
    spot_label: tuple[str, str] | None = None
    network: FastNetwork | None = None
    disk: Disk | None = None
    scheduling_seconds: float | None = None
    admission_seconds: float | None = None
    queueing: Queueing | None = None
    avoided_families: tuple[str, ...] = ()
    """GKE's machine families that cannot attach the pods' disks, where the cluster has others that can."""
    ephemeral_gib: float | None = None
    """What the task's container asks for, where the cluster limits its files."""
    autoscaler_annotations: dict[str, str] = Field(default_factory=dict)
    """Those by which the pods tell autoscalers not to evict them."""

    @property
    def template(self) -> Manifest:
        template: Manifest = self.manifests[-1]["spec"]["template"]
        return template

    def scaled_to(self, replicas: int) -> "Workload":
        *others, stateful_set = self.manifests
        scaled = stateful_set | {"spec": stateful_set["spec"] | {"replicas": replicas}}
        return self.model_copy(update={"manifests": (*others, scaled)})


class Storage(Frozen):
    namespace: str
    name: str
    """The claim's name."""
    access_modes: tuple[str, ...]
    manifests: tuple[Manifest, ...]
    """The claim, unless it is borrowed."""
    host_path: str | None = None
    """The directory, for a volume that is no claim."""
    cleanup: Manifest | None = None
    """The DaemonSet that empties the directory when the volume is deleted."""


def workload_in(plan: StackPlan) -> Workload:
    """Return the workload at the size that the plan has. A pool stores it at its largest."""
    workload = Workload.model_validate(plan.infrastructure)
    if not (isinstance(plan, Plan) and plan.pool):
        return workload
    count, (*others, stateful_set) = plan.placement.num_nodes, workload.manifests
    unused = {
        ("PersistentVolumeClaim", f"{template['metadata']['name']}-{workload.name}-{rank}")
        for template in stateful_set["spec"].get("volumeClaimTemplates", ())
        for rank in range(count, plan.pool.max_nodes)
    }
    used = (each for each in others if (each["kind"], each["metadata"]["name"]) not in unused)
    return workload.model_copy(update={"manifests": (*used, stateful_set)}).scaled_to(count)


def storage_in(plan: StackPlan) -> Storage:
    return Storage.model_validate(plan.infrastructure)
