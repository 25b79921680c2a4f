"""What each node must offer."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from skyiac.compiler.model.accelerators import Accelerator
from skyiac.compiler.model.base import REQUIRED, BadValueError, Model, Parsed, Shorthand, Value, key
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.model.values import (
    DURATION,
    NUMBER,
    Cpus,
    MemorySize,
    Quantity,
    WholeGib,
    choice,
    match,
    one_or_more,
    parse_seconds,
    text_means,
)

DiskTier = Literal["low", "medium", "high", "ultra", "best"]
NetworkTier = Literal["standard", "best"]
StorageType = Literal["network", "instance"]
AttachMode = Literal["read_write", "read_only"]
WaitFor = Literal["jobs_and_ssh", "jobs", "none"]
Strategy = Literal["EAGER_NEXT_REGION", "FAILOVER", "NONE"]


@dataclass(frozen=True, order=True)
class PortRange(Value):
    first: int
    last: int

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}-{self.last}"


def _parse_ports(value: object) -> tuple[PortRange, ...]:
    """Parse `ports` into sorted ranges, with adjacent ones merged."""
    items = value if isinstance(value, tuple | list) else (value,)
    merged: list[PortRange] = []
    for ports in sorted(_parse_port_range(part) for item in items for part in str(item).split(",")):
        if merged and ports.first <= merged[-1].last + 1:
            merged[-1] = PortRange(merged[-1].first, max(merged[-1].last, ports.last))
        else:
            merged.append(ports)
    if len(merged) > 256:
        raise BadValueError("must come to at most 256 ranges", "join them into wider ranges")
    return tuple(merged)


def _parse_port_range(text: str) -> PortRange:
    hint = "write `8080`, `9000-9010`, or a list of them"
    found = match("([0-9]{1,9})(?: ?- ?([0-9]{1,9}))?", text, "must be ports or ranges of ports", hint)
    ports = PortRange(int(found[1]), int(found[2] or found[1]))
    if ports.first > ports.last:
        raise BadValueError("must give the lower port of a range first", f"write `{ports.last}-{ports.first}`")
    if ports.first < 1 or ports.last > 65535:
        raise BadValueError("must be from 1 to 65535", hint)
    return ports


@dataclass(frozen=True)
class Image(Value):
    """A container image, a machine image, or both. `machine` pairs a region, or None for any, with an image."""

    docker: str | None = None
    machine: tuple[tuple[str | None, str], ...] = ()

    def machine_in(self, region: str | None) -> str | None:
        images = dict(self.machine)
        return images.get(region) or images.get(None)

    def container_in(self, region: str | None) -> str | None:
        """Return the image for a target that runs only containers, where `docker:` may be left out."""
        image = self.docker or self.machine_in(region)
        return image and image.removeprefix("docker:")


def _parse_image(value: object) -> Image | None:
    if value in ("", {}):
        return None
    images: dict[str | None, Any] = dict(value) if isinstance(value, dict) else {None: value}
    if not all(isinstance(image, str) and image.removeprefix("docker:").strip() for image in images.values()):
        raise BadValueError("must be an image, or a map from region to image", "write `docker:ubuntu:24.04`")
    docker = images.pop("docker", None)
    if len(set(images.values())) == 1 and not docker and next(iter(images.values())).startswith("docker:"):
        docker, images = next(iter(images.values())), {}
    return Image(docker and docker.removeprefix("docker:").strip(), tuple((r, i.strip()) for r, i in images.items()))


@dataclass(frozen=True)
class LocalDisk(Value):
    kind: str
    gib: Quantity


def _parse_local_disk(value: object) -> LocalDisk:
    problem = "must be `nvme` or `ssd`, a size in GB, or both"
    found = match(rf"(?i)(nvme|ssd)|(?:(nvme|ssd):)?{NUMBER}(\+)?", value, problem, "write `nvme:1000+`")
    size = Quantity(float(found[3]), bool(found[4])) if found[3] else Quantity(100, at_least=True)
    return LocalDisk((found[1] or found[2] or "nvme").lower(), size)


class DiskSettings(Model):
    """The kind of a disk."""

    tolerant = True

    storage_type: Annotated[StorageType, choice(StorageType, any_case=True)] = key(
        "A `network` disk can outlive its node; an `instance` disk is the node's own SSD.", "network"
    )
    disk_size: WholeGib | None = key("Size in GB. Leave it out to borrow a network disk that exists.")
    disk_tier: Annotated[DiskTier, choice(DiskTier, any_case=True)] = key("How fast the disk is.", "best")
    attach_mode: Annotated[AttachMode, choice(AttachMode, any_case=True)] = key(
        "Several nodes can share a disk only as `read_only`.", "read_write"
    )


class DiskSpec(DiskSettings):
    """A disk attached to the nodes."""

    path: str = key("Where the disk is mounted.", REQUIRED)
    name: str | None = key("The name of a network disk in the cloud.")
    auto_delete: bool = key("Delete the disk with the cluster.", False)


class Disk(DiskSpec):
    """A disk from `resources.volumes`, or from a file mount with `store: volume`."""

    source: str | None = None
    """A local path to copy to `<path>/data`."""


class AcceleratorArgs(Model):
    """Settings for a Cloud TPU."""

    runtime_version: str | None = key("The TPU software version. The default follows the TPU's generation.")
    tpu_name: str | None = key("The name of a TPU node.")
    tpu_vm: bool = key("Use a TPU VM, not a TPU node.", True)
    gcp_queued_resource: bool = key("Wait for capacity as a queued resource.", False)


class Autostop(Model):
    """What to do with an idle cluster."""

    idle_minutes: int = key("How long the cluster may be idle.", 5, ge=0)
    down: bool = key("Delete the cluster instead of stopping it.", False)
    wait_for: Annotated[WaitFor, choice(WaitFor, any_case=True)] = key("What counts as work.", "jobs_and_ssh")
    hook: str | None = key(
        "The older spelling of one of `config.hooks`, for `down` if that is set, and else for `stop`."
    )
    hook_timeout: int | None = key("Seconds that `hook` may take. By default 3600.", ge=1)


def _expand_autostop(value: object) -> object:
    if isinstance(value, bool):
        return {} if value else None
    if isinstance(value, dict | Autostop) or value is None:
        return value
    return {"idle_minutes": math.ceil(parse_seconds(value, bare_unit="m") / 60)}


class JobRecovery(Model):
    """When a job is started again."""

    tolerant = True

    strategy: Annotated[Strategy, choice(Strategy, any_case=True)] = key(
        "Where to look for a node after a preemption.", "EAGER_NEXT_REGION"
    )
    max_restarts_on_errors: int = key("How often a job that fails is started again.", 0, ge=0)
    recover_on_exit_codes: Annotated[
        tuple[Annotated[int, Field(ge=0, le=255)], ...], one_or_more({"type": "integer"})
    ] = key("Exit codes after which the job is always started again.", ())


_PORT = {"type": ["integer", "string"], "minimum": 1, "maximum": 65535, "pattern": "^[0-9, -]+$"}
Ports = Annotated[tuple[PortRange, ...], Parsed(_parse_ports, {"anyOf": [_PORT, {"type": "array", "items": _PORT}]})]
ImageId = Annotated[
    Image, Parsed(_parse_image, {"type": ["string", "object"], "additionalProperties": {"type": "string"}})
]
AutostopOrTime = Annotated[
    Autostop | None, Shorthand(_expand_autostop, {**DURATION, "type": ["boolean", "number", "string"]})
]
RecoveryOrStrategy = Annotated[JobRecovery, text_means("strategy")]


class NodeNeeds(Model):
    """The keys of `resources` that mean the same in a file and in a candidate."""

    cpus: Cpus | None = key("CPUs on each node: `4`, or `4+` for at least 4.")
    memory: MemorySize | None = key("Memory in GB: `32`, `32+` for at least 32, `512MB`, or `4x` for each CPU.")
    instance_type: str | None = key("A machine type of the cloud. By default the cheapest that fits.")
    accelerator_args: AcceleratorArgs | None = key("Settings for a Cloud TPU.")
    use_spot: bool = key("Use preemptible capacity.", False)
    disk_size: WholeGib = key("The boot disk, in GB.", 256)
    disk_tier: Annotated[DiskTier, choice(DiskTier, any_case=True)] | None = key("How fast the boot disk is.")
    network_tier: Annotated[NetworkTier, choice(NetworkTier, any_case=True)] = key(
        "`best` asks for the fast GPU fabric.", "standard"
    )
    local_disk: Annotated[LocalDisk, Parsed(_parse_local_disk, {"type": ["string", "number"]})] | None = key(
        "Storage inside the machine: `nvme`, `ssd:500`, `1000+`."
    )
    max_hourly_cost: float | None = key("The most that a node may cost, in US dollars an hour.", gt=0)
    ports: Ports = key("Ports to open: `8080`, `9000-9010`, or a list.", ())
    image_id: ImageId | None = key("`docker:IMAGE`, a machine image, or a map from region to image.")
    labels: dict[str, str] = key("Labels for the nodes.", {}, max_length=256)
    priority_class: str | None = key("Under Kueue, the WorkloadPriorityClass of the pods.")
    autostop: AutostopOrTime = key("Stop the cluster when idle: `true`, minutes, a time such as `2h`, or a map.")
    job_recovery: RecoveryOrStrategy | None = key("When a job is started again: a strategy, or a map.")


class Resources(NodeNeeds):
    """One candidate: a single kind of node that would do. `span` takes the name of any field."""

    cloud: str | None = None
    region: str | None = None
    zone: str | None = None
    accelerators: Accelerator | None = None
    disks: tuple[Disk, ...] = ()

    @property
    def infra(self) -> Infra:
        return Infra(self.cloud, self.region, self.zone)
