"""The interface through which the compiler places and lowers a task on a target."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from skyiac.compiler.diagnostics import Diagnostics, Span
from skyiac.compiler.model.accelerators import Accelerator
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.values import Memory, Quantity
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import AutostopPlan, Cost, Frozen, IdleScripts, Location, Offer, Placement, Plan, VolumePlan
from skyiac.compiler.roles import Front, Replica
from skyiac.targets import spec_for

FactsT = TypeVar("FactsT")


@dataclass(frozen=True)
class ClusterRequest(Generic[FactsT]):
    name: str
    """What resources are named after."""
    task: Task
    """The task. For a pipeline it stands for all tasks: it has the most nodes of any, and the mounts of each."""
    resources: Resources
    """One of the task's candidates, narrowed to where its volumes are."""
    config: Config
    facts: FactsT
    """What the target's `Discovery` found."""
    volumes: Mapping[str, VolumePlan]
    """The volumes that the task mounts, by name."""
    previous: Plan | None
    """The cluster's current plan. What the cluster already holds must count as free."""
    kept: Placement | None = None
    """The placement to keep. A target that offers only its best placements must offer this one too, if it fits."""
    known_volumes: Mapping[str, VolumePlan] = field(default_factory=dict)
    """All volumes, by name. They include the task's disks and buckets that already exist."""
    role: Front | Replica | None = None
    """Set if the cluster is part of a service. Its `ports` are then the front's, or that of a replica's gateway."""

    @property
    def replica(self) -> Replica | None:
        return self.role if isinstance(self.role, Replica) else None

    def is_own(self, physical_name: str) -> bool:
        """Return whether what a cluster holds counts as free: it is this one, or a replica of the same service."""
        return physical_name == self.name or (self.replica is not None and self.replica.is_sibling(physical_name))


@dataclass(frozen=True)
class VolumeRequest(Generic[FactsT]):
    name: str
    spec: VolumeSpec
    config: Config
    facts: FactsT
    previous: VolumePlan | None


@dataclass(frozen=True)
class LoweredVolume:
    location: Location
    cost: Cost
    borrowed: bool
    infrastructure: Frozen


@dataclass(frozen=True)
class BucketAccess:
    """How a target's nodes reach buckets, unless the task gives keys or the user sends their own."""

    identity: str
    """Text for a note, which completes "the nodes reach it with"."""
    store: str = "s3"
    """The store of a bucket that names none."""
    has_role: bool = False
    """Whether a node may ask its metadata service for credentials."""
    makes_buckets: bool = False
    """Whether the target itself creates and deletes the buckets in `store` that a task names."""
    is_here: bool = False
    """Whether the nodes see this machine's credential files."""
    mount_problem: str | None = None
    """Why the nodes cannot mount buckets, if they cannot."""


@dataclass(frozen=True)
class Storage:
    """A disk or bucket that a task names, and that lives in a stack of its own."""

    plan: VolumePlan
    path: str
    origins: Mapping[str, Span]
    only_if_it_exists: bool = False
    """Whether to borrow it only if it exists. Otherwise the cluster creates its own."""


class Target(ABC, Generic[FactsT]):
    honoured: ClassVar[Set[str]] = frozenset()
    """The keys of `resources` that the target acts on, beside place, CPUs, memory and accelerators.

    Others get a warning.
    """
    removes_last_node_only: ClassVar[bool] = False
    """Whether its nodes' numbers can have no gap. Any target's resources must declare only `Plan.node_numbers`."""
    shares_hosts: ClassVar[bool] = False
    """Whether the nodes of several clusters may be on one host, and so have the same ports."""
    front_size: ClassVar[Mapping[str, object]] = {
        "cpus": Quantity(1, at_least=True),
        "memory": Memory(2, at_least=True),
    }
    """The fields of `Resources` for a service's front."""
    connects_clusters: ClassVar[bool] = False
    """Whether the members of a job group can reach each other at their nodes' own addresses."""
    mounts_host_paths: ClassVar[bool] = False
    """Whether it acts on a task's `host_paths`."""
    is_reachable_while_stopped: ClassVar[bool] = False
    """Whether the head's files can be read with its nodes off."""
    default_autostop: ClassVar[AutostopPlan | None] = None
    """The autostop of a cluster whose file and flags mention none."""

    def bucket_access(self, request: ClusterRequest[FactsT]) -> BucketAccess:
        return BucketAccess(identity="the identity that the platform gives them, if any", has_role=True)

    @abstractmethod
    def offers(self, request: ClusterRequest[FactsT]) -> Sequence[Offer]:
        """Return every placement that fits, the preferred first. If none does, raise `InvalidInputError` to say why."""

    def is_prepaid(self, placement: Placement) -> bool:
        """Return whether the nodes would use capacity that bills anyway. Such a placement ranks as if it were free."""
        return False

    def canonical_zone(self, zone: str, facts: FactsT) -> str:
        """Return a zone as plans spell it, where it has several names."""
        return zone

    @abstractmethod
    def lower(self, request: ClusterRequest[FactsT], placement: Placement, diagnostics: Diagnostics) -> Frozen:
        """Return the plan's `infrastructure`. It must not depend on scripts, envs or the contents of files."""

    def is_default_for(self, tpu: Accelerator) -> bool:
        """Return whether a task that asks for this TPU and names no cloud comes here. It needs `has_tpus`."""
        return False

    def with_tpu_defaults(self, candidate: Resources, tpu: Accelerator) -> Resources:
        """Return the candidate with the settings that this TPU has by default."""
        return candidate

    def check_volume(self, volume: VolumeSpec, diagnostics: Diagnostics) -> None:
        """Report what `validate` can tell of a volume from its file alone."""
        return

    @abstractmethod
    def lower_volume(self, request: VolumeRequest[FactsT], diagnostics: Diagnostics) -> LoweredVolume: ...

    def why_no_autostop(self, plan: Plan) -> str | None:
        """Return why the cluster cannot autostop.

        None promises that `idle_scripts` can stop what the nodes bill.
        """
        return f"nodes on {plan.placement.cloud} cannot stop themselves"

    def idle_scripts(self, plan: Plan) -> IdleScripts | None:
        """Return the autostop scripts.

        A plan with no `autostop` may have some too: its status report tells the controller that it has finished.
        """
        return None

    def what_halting_leaves(self, plan: Plan) -> str:
        """Describe what remains after an autostop, and its cost. The text goes before "until `skyiac down`"."""
        return "its nodes stop, and their disks stay"

    def manifests(self, plan: Plan | VolumePlan) -> Sequence[Mapping[str, object]] | None:
        """Return the plan in the target's own format, if it has one."""
        return None

    def batch_script(self, plan: Plan) -> str | None:
        """Return the script that is submitted for the cluster, if it is a job of a batch system."""
        return None

    def storage(self, request: ClusterRequest[FactsT], placement: Placement) -> Iterable[Storage]:
        return ()

    def shared_hourly(self, request: ClusterRequest[FactsT], placement: Placement) -> float:
        """Return the part of an offer's cost that does not depend on the number of nodes."""
        return 0

    def for_role(self, request: ClusterRequest[FactsT]) -> ClusterRequest[FactsT]:
        """Return the request of a front or a replica, with the settings that its role needs."""
        return request

    def why_unreachable(self, request: ClusterRequest[FactsT], placement: Placement, front: Plan) -> str | None:
        """Return why `front` could not connect to the port of a replica at `placement`."""
        return None

    def hosts_of(self, placement: Placement) -> Sequence[str]:
        """Return the hosts that a placement names, if each takes only one replica of a service."""
        return ()

    def room_for(self, template: Plan, facts: FactsT) -> int | None:
        """Return how many replicas of one template can exist together. None is no limit that is known."""
        return 1 if self.hosts_of(template.placement) else None

    def why_no_peers(self, request: ClusterRequest[FactsT], placement: Placement) -> str | None:
        """Return why a member of a job group cannot reach the others by name."""
        return None if self.connects_clusters else "its clusters share no private network"

    def network_of(self, plan: Plan) -> object:
        """Return what two clusters in one region must have in common to reach each other."""
        return None

    def why_not_resizable(self, plan: Plan) -> str | None:
        """Return why nodes cannot be added and removed while the others go on."""
        return None

    def why_not_stoppable(self, plan: Plan) -> str | None:
        """Return why `stop` cannot work. None promises that the target's resources honour `Plan.stopped`."""
        return f"nodes on {plan.placement.cloud} cannot be stopped"


def target_named(name: str) -> Target[Any]:
    return spec_for(name).compiler.load()
