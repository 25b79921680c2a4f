"""The facts that the GCP compiler gets, and the sections that it writes into plans."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import Field

from skyiac.compiler.plan import Frozen
from skyiac.compiler.targets import ClusterRequest
from skyiac.targets.common.compile.vm.guest import Guest
from skyiac.targets.gcp.compile.rates import RateCard
from skyiac.targets.gcp.config import GcpConfig

DISK_VOLUME = "gcp-disk"
BUCKET_VOLUME = "gcs-bucket"


@dataclass(frozen=True)
class GcpFacts:
    card: RateCard
    today: date
    project: str | None = None
    """The project that this machine is set up for."""


Request = ClusterRequest[GcpFacts]


class DiskLayout(Frozen):
    name: str
    type: str | None = None
    """The disk's type. Like the size, it is None for a borrowed disk that has not been looked up."""
    size_gb: int | None = None
    iops: int | None = None
    tier: str | None = None
    """The tier that chose `type`."""


class Attachment(Frozen):
    disk: DiskLayout
    path: str
    device: str
    read_only: bool = False
    is_volume: bool = False
    """Whether it has a stack of its own.

    Any other disk ends with the cluster, and has the cluster's label in its name.
    """


class BootDisk(Frozen):
    image: str
    type: str
    size_gb: int


class Accelerators(Frozen):
    type: str
    """Google's name for it."""
    count: int


class Identity(Frozen):
    email: str | None
    """None is the project's default service account."""
    scopes: tuple[str, ...]


class NodeLayout(Frozen):
    machine_type: str
    accelerators: Accelerators | None = None
    boot_disk: BootDisk | None = None
    tpu_runtime: str | None = None
    """A TPU VM has this instead of a boot disk."""
    local_ssds: int = 0
    local_ssds_are_built_in: bool = False
    instance_disks: tuple[str, ...] = ()
    """The paths at which the local SSDs are mounted."""
    reservations: tuple[str, ...] = ()
    is_bound_to_reservation: bool = False
    identity: Identity | None = None
    generation: int = 0
    """Counts the edits that shrank a disk of the node, changed its type, or moved the node to another subnet."""


class FirewallRule(Frozen):
    """A firewall rule for TCP from outside the cluster."""

    name: str
    ports: tuple[str, ...]
    sources: tuple[str, ...]
    source_tag: str | None = Field(None, exclude_if=lambda tag: tag is None)
    """Admits the VMs of the network that have this tag, in place of `sources`."""


GpuDirect = Literal["tcpx", "tcpxo", "rdma"]


class DataNetwork(Frozen):
    """A VPC network that only the cluster's nodes join, each with one interface in each subnet."""

    name: str
    mtu: int
    subnets: tuple[str, ...]
    """Their ranges."""
    is_rdma: bool = False


class FastNetwork(Frozen):
    gpu_direct: GpuDirect | None = None
    data_networks: tuple[DataNetwork, ...] = ()
    tier_1: bool = False
    compact: bool = False
    """Whether the nodes share a compact placement policy."""


class NetworkLayout(Frozen):
    name: str = "default"
    host_project: str | None = None
    """The host project of a Shared VPC."""
    subnet: str | None = None
    has_external_ips: bool = True
    uses_internal_ips: bool = False
    """Whether skyiac reaches the nodes by their internal addresses."""
    gvnic: bool = False
    openings: tuple[FirewallRule, ...] = ()
    fast: FastNetwork = FastNetwork()
    front_tag: str | None = Field(None, exclude_if=lambda tag: tag is None)
    """The network tag of a service's front, by which its replicas admit it."""
    closed_port: int | None = Field(None, exclude_if=lambda port: port is None)
    """The port of a replica's server, which is denied whatever other rules of the network allow."""

    @property
    def joined(self) -> tuple[str | None, str, str]:
        """The host project, network and subnet that the nodes join.

        A subnet that Google made is named after its network.
        """
        return self.host_project, self.name, self.subnet or self.name


class InProject(Frozen):
    project: str | None
    """None in a plan that was compiled without an account."""
    labels: dict[str, str] = Field(default_factory=dict)


class ClusterLayout(InProject):
    stem: str
    """The prefix of each resource's name."""
    node: NodeLayout
    guest: Guest
    network: NetworkLayout
    attachments: tuple[Attachment, ...] = ()
    buckets: tuple[str, ...] = ()
    """The buckets that end with the cluster."""


class VolumeLayout(InProject):
    disk: DiskLayout | None = None
    """None for a bucket."""


def previous_layout(request: Request) -> ClusterLayout | None:
    previous = request.previous
    is_here = previous is not None and previous.placement.cloud == "gcp"
    return ClusterLayout.model_validate(previous.infrastructure) if previous and is_here else None


def front_layout(request: Request) -> ClusterLayout | None:
    """Return the layout of a replica's front, if that is on GCP."""
    front = request.replica and request.replica.front
    return ClusterLayout.model_validate(front.infrastructure) if front and front.placement.cloud == "gcp" else None


def project_of(request: Request) -> str | None:
    """Return a cluster's project.

    Only the config moves it from its own project or its disks': a teammate's default must not.
    """
    previous, known = previous_layout(request), request.known_volumes
    named = (known.get(disk.name or "") for disk in request.resources.disks if disk.storage_type == "network")
    disks = (each for each in (*named, *request.volumes.values()) if each and each.type == DISK_VOLUME)
    front = front_layout(request)
    of_a_disk = next((each.infrastructure.get("project") for each in disks), None)
    return (
        request.config.section(GcpConfig).project_id
        or (previous and previous.project)
        or of_a_disk
        or (front and front.project)
        or request.facts.project
    )
