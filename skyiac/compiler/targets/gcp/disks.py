"""The disks that a task wants, and the kinds of them that a machine takes."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Span
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.resources import Disk, DiskTier, Resources
from skyiac.compiler.plan import VolumePlan
from skyiac.compiler.targets.gcp.layout import DISK_VOLUME, DiskLayout, Request, VolumeLayout, previous_layout
from skyiac.compiler.targets.gcp.machines import (
    BALANCED,
    EXTREME,
    HYPER,
    HYPER_EXTREME,
    SSD,
    STANDARD,
    Machine,
)
from skyiac.compiler.targets.gcp.rates import LOCAL_SSD_GB
from skyiac.compiler.vm.names import resource_name, stem

_LARGEST_GB = 65536
LOCAL_DISK_PATH = "/mnt/local_disk"
_SMALLEST_GB = {STANDARD: 10, BALANCED: 10, SSD: 10, EXTREME: 500, HYPER: 4, HYPER_EXTREME: 64}
_MOST_READERS = {STANDARD: 10, BALANCED: 10, SSD: 100, "hyperdisk-ml": 30}
_EXTREME_IOPS = 20_000
_TIERS = ("low", "medium", "high")


@dataclass(frozen=True)
class WantedDisk:
    """A network disk."""

    spec: Disk
    name: str
    is_volume: bool
    """Whether it outlives the cluster."""
    existing: DiskLayout | None = None
    zone: str | None = None
    """Where it is already."""
    volume: VolumePlan | None = None

    @property
    def read_only(self) -> bool:
        return self.spec.attach_mode == "read_only"

    @property
    def is_borrowed(self) -> bool:
        """A new disk would be of no use read-only."""
        return self.volume.borrowed if self.volume else self.spec.disk_size is None or self.read_only

    def on(self, machine: Machine, num_nodes: int) -> DiskLayout | None:
        """None if the machine cannot have it."""
        size, tier, existing = self.spec.disk_size, self.spec.disk_tier, self.existing
        if existing and (self.is_volume or existing.tier == tier):
            disk = existing if self.is_borrowed or size is None else existing.model_copy(update={"size_gb": size})
        elif self.is_borrowed:
            return DiskLayout(name=self.name)
        else:
            kinds = [kind for kind in data_disk_types(machine, tier) if _SMALLEST_GB[kind] <= (size or 0)]
            if not kinds:
                return None
            iops = _EXTREME_IOPS if kinds[0] == EXTREME else None
            disk = DiskLayout(name=self.name, type=kinds[0], size_gb=size, iops=iops, tier=tier)
        fits = disk.type is None or (num_nodes <= _MOST_READERS.get(disk.type, 1) and _takes(machine, disk.type))
        return disk if fits else None


def wanted_disks(request: Request) -> list[WantedDisk]:
    problems = Diagnostics()
    wanted: dict[str, WantedDisk] = {}
    for spec in _network_disks(request, problems):
        disk = _resolve(spec, request)
        if wanted.setdefault(disk.name, disk) is not disk:
            message = f"the disk `{disk.name}` is mounted twice"
            problems.error(spec.span("name"), "duplicate-name", message, "mount it once, and link to it in `setup`")
        _check(disk, request.task.num_nodes, problems)
    problems.raise_errors()
    return list(wanted.values())


def data_disk_types(machine: Machine, tier: DiskTier) -> list[str]:
    """The type for the tier, then those for a disk that is too small for it."""
    family = machine.family
    if tier in _TIERS:
        return [family.disks[_TIERS.index(tier)]]
    return [kind for cpus, kind in reversed(family.ultra) if machine.shape.cpus >= cpus] + [family.disks[-1]]


def boot_disk_type(machine: Machine, tier: DiskTier | None) -> str:
    """Never an Extreme one: a machine cannot boot from all of those."""
    low, _, high = machine.family.disks
    if low == HYPER:
        return HYPER
    return {"low": low, "medium": BALANCED, "high": SSD}.get(tier or "medium", high)


def instance_disks(resources: Resources) -> dict[str, int]:
    """The fewest local SSDs for each path."""
    sizes: dict[str, float] = {
        disk.path: disk.disk_size or LOCAL_SSD_GB for disk in resources.disks if disk.storage_type == "instance"
    }
    if resources.local_disk:
        sizes[LOCAL_DISK_PATH] = resources.local_disk.gib.amount
    return {path: math.ceil(size / LOCAL_SSD_GB) for path, size in sizes.items()}


def local_ssd_count(machine: Machine, needed: int) -> int | None:
    """How many it gets, or None if it cannot have enough."""
    if not needed:
        return machine.shape.local_ssds
    return next((count for count in machine.local_ssd_counts() if count >= needed), None)


def _takes(machine: Machine, kind: str) -> bool:
    if kind not in _SMALLEST_GB:
        return machine.family.needs_gvnic or machine.has_gpu  # Hyperdisk ML or Throughput: Google has the last word.
    return kind in (*machine.family.disks, *data_disk_types(machine, "ultra"))


def _network_disks(request: Request, problems: Diagnostics) -> Iterator[Disk]:
    yield from (disk for disk in request.resources.disks if disk.storage_type == "network")
    for mount in request.task.volumes:
        span = request.task.span("volumes", mount.path)
        if not isinstance(mount, NamedVolume):
            if mount.type:
                problems.error(span, "does-not-fit", f"GCP has no `{mount.type}` volumes", "leave `type` out")
            settings = {"name": f"volume{mount.path}", "disk_size": mount.size, "disk_tier": "medium"}
            yield Disk.model_construct(path=mount.path, auto_delete=True, **settings).located(mount.node)  # type: ignore[arg-type]
        elif mount.sub_path:
            problems.error(span, "does-not-fit", "a GCP disk is mounted whole", "leave `sub_path` out")
        else:
            yield Disk.model_construct(path=mount.path, name=mount.name).located(mount.node)


def _resolve(spec: Disk, request: Request) -> WantedDisk:
    name = spec.name or ""
    if volume := request.known_volumes.get(name):
        if volume.type != DISK_VOLUME:
            message = f"the volume `{name}` is a {volume.type} on {volume.placement.infra}, not a GCP disk"
            raise InvalidInputError.at(spec.span("name"), "duplicate-name", message, "give the disk another name")
        existing = VolumeLayout.model_validate(volume.infrastructure).disk
        return WantedDisk(spec, volume.physical_name, True, existing, volume.placement.zone, volume)
    if not spec.auto_delete or spec.disk_size is None or spec.attach_mode == "read_only":
        return WantedDisk(spec, name, True)
    name, previous = stem(name), previous_layout(request)
    for attachment in previous.attachments if previous else ():
        if request.previous and attachment.disk.name == name and not attachment.is_volume:
            zone = request.previous.placement.zone or ""
            # A task that names another place moves the disk, which the guard then stops.
            if request.resources.zone in (None, zone) and zone.startswith(request.resources.region or ""):
                return WantedDisk(spec, name, False, attachment.disk, zone)
    return WantedDisk(spec, name, False)


def _check(disk: WantedDisk, num_nodes: int, problems: Diagnostics) -> None:
    spec = disk.spec
    if disk.is_volume:
        check_name(disk.name, spec.span("name"), problems)
    if num_nodes > 1 and not disk.read_only:
        message = f"{num_nodes} nodes cannot all write to the disk at `{spec.path}`"
        hint = "share it with `attach_mode: read_only`, or write to a bucket or an instance disk"
        problems.error(spec.span("attach_mode"), "shared-disk", message, hint)
    if spec.disk_size is not None:
        check_size(spec.disk_size, spec.span("disk_size"), problems)


def check_name(name: str, span: Span, problems: Diagnostics) -> None:
    if resource_name(name) != name:
        message = "a GCP disk's name is up to 63 lower-case letters, digits and `-`, starting with a letter"
        plain = "-".join(re.findall("[a-z0-9]+", name.lower()))
        problems.error(span, "invalid-name", message, f"try `{resource_name(plain)}`")


def check_size(size_gb: int, span: Span, problems: Diagnostics, kind: str = BALANCED) -> None:
    if not (least := _SMALLEST_GB[kind]) <= size_gb <= _LARGEST_GB:
        message = f"a GCP disk has from {least} to {_LARGEST_GB} GB, not {size_gb}"
        problems.error(span, "does-not-fit", message, f"write `{min(max(size_gb, least), _LARGEST_GB)}GB`")
