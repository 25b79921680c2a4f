"""Resolves the disks that a task wants, and chooses types that a machine accepts."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Span
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.resources import Disk, DiskTier, Resources
from skyiac.compiler.plan import VolumePlan
from skyiac.targets.common.compile.vm.names import resource_name, stem
from skyiac.targets.gcp.compile.layout import (
    DISK_VOLUME,
    Attachment,
    DiskLayout,
    Request,
    VolumeLayout,
    previous_layout,
    project_of,
)
from skyiac.targets.gcp.compile.machines import (
    BALANCED,
    EXTREME,
    HYPER,
    HYPER_EXTREME,
    HYPER_ML,
    ONLY_ON,
    SSD,
    STANDARD,
    Machine,
)
from skyiac.targets.gcp.compile.rates import LOCAL_SSD_GB, region_of

_LARGEST_GB = 65536
LOCAL_DISK_PATH = "/mnt/local_disk"
_SMALLEST_GB = {STANDARD: 10, BALANCED: 10, SSD: 10, EXTREME: 500, HYPER: 4, HYPER_EXTREME: 64}
_MAX_READERS = {STANDARD: 10, BALANCED: 10, SSD: 100, HYPER_ML: 30}
"""How many VMs can attach a disk read-only, by its type. Google attaches no other type read-only."""
_EXTREME_IOPS = 20_000
"""Enough IOPS for a Hyperdisk Extreme's full throughput. By default Google bills 100 for each GB."""
_TIERS = ("low", "medium", "high")


@dataclass(frozen=True)
class WantedDisk:
    """A network disk that a task wants."""

    spec: Disk
    name: str
    is_volume: bool
    """Whether it outlives the cluster."""
    existing: DiskLayout | None = None
    zone: str | None = None
    """The zone that it is in, if it exists."""
    volume: VolumePlan | None = None

    @property
    def read_only(self) -> bool:
        return self.spec.attach_mode == "read_only"

    @property
    def is_borrowed(self) -> bool:
        """Whether the disk must exist already. A new disk would be of no use read-only."""
        return self.volume.borrowed if self.volume else self.spec.disk_size is None or self.read_only

    def on(self, machine: Machine, num_nodes: int) -> DiskLayout | None:
        """Return the disk as it would be on a machine, or None if the machine cannot attach it."""
        size, tier, existing = self.spec.disk_size, self.spec.disk_tier, self.existing
        if existing and (self.is_volume or existing.tier == tier):
            disk = existing if self.is_borrowed or size is None else _resized(existing, size)
        elif self.is_borrowed:
            return DiskLayout(name=self.name)
        else:
            # An Extreme disk costs hundreds of dollars a month, so only a tier that is written down gives one.
            is_written = "disk_tier" in self.spec.model_fields_set or tier in _TIERS
            kinds = data_disk_types(machine, tier if is_written else "high")
            if not (kind := next((kind for kind in kinds if _SMALLEST_GB[kind] <= (size or 0)), None)):
                return None
            iops = _EXTREME_IOPS if kind in (EXTREME, HYPER_EXTREME) else None
            disk = _resized(DiskLayout(name=self.name, type=kind, iops=iops, tier=tier), size or 0)
        fits = disk.type is None or (num_nodes <= _MAX_READERS.get(disk.type, 1) and _takes(machine, disk.type))
        return disk if fits else None


def wanted_disks(request: Request) -> list[WantedDisk]:
    problems = Diagnostics()
    wanted: dict[str, WantedDisk] = {}
    for spec in _network_disks(request, problems):
        disk = _resolve(spec, request)
        if wanted.setdefault(disk.name, disk) is not disk:
            message = f"the disk `{disk.name}` is mounted twice"
            problems.error(spec.span("name"), "duplicate-name", message, "mount it once, and link to it in `setup`")
        _check(disk, request, problems)
    problems.raise_errors()
    return list(wanted.values())


def attach_mode(attachment: Attachment) -> str:
    """Return Google's attach mode. A type with no read-only mode serves one node, which mounts it read-only itself."""
    return "READ_ONLY" if attachment.read_only and attachment.disk.type in (None, *_MAX_READERS) else "READ_WRITE"


def data_disk_types(machine: Machine, tier: DiskTier) -> list[str]:
    """Return the type for the tier, then those for a disk that is too small for it."""
    family = machine.family
    if tier in _TIERS:
        return [family.disks[_TIERS.index(tier)]]
    return [kind for cpus, kind in reversed(family.ultra) if machine.shape.cpus >= cpus] + [family.disks[-1]]


def boot_disk_type(machine: Machine, tier: DiskTier | None) -> str:
    """Return the type of a boot disk. It is never an Extreme one, since a machine cannot boot from all of those."""
    low, _, high = machine.family.disks
    if low == HYPER:
        return HYPER
    return {"low": low, "medium": BALANCED, "high": SSD}.get(tier or "medium", high)


def instance_disks(resources: Resources) -> dict[str, int]:
    """Return the number of local SSDs that each path needs."""
    sizes: dict[str, float] = {
        disk.path: disk.disk_size or LOCAL_SSD_GB for disk in resources.disks if disk.storage_type == "instance"
    }
    if resources.local_disk:
        sizes[LOCAL_DISK_PATH] = resources.local_disk.gib.amount
    return {path: math.ceil(size / LOCAL_SSD_GB) for path, size in sizes.items()}


def local_ssd_count(machine: Machine, needed: int) -> int | None:
    """Return how many local SSDs a machine gets, or None if it cannot have enough."""
    if not needed:
        return machine.shape.local_ssds
    return next((count for count in machine.local_ssd_counts() if count >= needed), None)


def _resized(disk: DiskLayout, size_gb: int) -> DiskLayout:
    """Return the disk at another size. A Hyperdisk Extreme must have two IOPS for each GB."""
    iops = max(disk.iops, 2 * size_gb) if disk.iops and disk.type == HYPER_EXTREME else disk.iops
    return disk.model_copy(update={"size_gb": size_gb, "iops": iops})


def _takes(machine: Machine, kind: str) -> bool:
    if kind in ONLY_ON:
        return machine.name.startswith(ONLY_ON[kind])
    return kind in (*machine.family.disks, *machine.family.also_takes, *data_disk_types(machine, "ultra"))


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
        wanted = WantedDisk(spec, volume.physical_name, True, existing, volume.placement.zone, volume)
        is_defined_by_task = (
            not wanted.is_borrowed and spec.disk_size and not wanted.read_only and not _has_a_file(volume)
        )
        return (
            replace(wanted, existing=None, zone=None) if is_defined_by_task and _moves(request, wanted.zone) else wanted
        )
    if not spec.auto_delete or spec.disk_size is None or spec.attach_mode == "read_only":
        return WantedDisk(spec, name, True)
    name, previous = stem(name), previous_layout(request)
    zone = request.previous.placement.zone if request.previous else None
    for attachment in previous.attachments if previous else ():
        if attachment.disk.name == name and not attachment.is_volume and not _moves(request, zone):
            return WantedDisk(spec, name, False, attachment.disk, zone)
    return WantedDisk(spec, name, False)


def _has_a_file(volume: VolumePlan) -> bool:
    return "type" in volume.choices


def _moves(request: Request, zone: str | None) -> bool:
    """Return whether the task rules out a disk's zone.

    It would then get an empty one elsewhere, which the guard stops.
    """
    return not any(
        each.cloud in (None, "gcp") and each.zone in (None, zone) and each.region in (None, region_of(zone or ""))
        for each in (request.resources, *request.task.candidates)
    )


def _check(disk: WantedDisk, request: Request, problems: Diagnostics) -> None:
    spec, num_nodes = disk.spec, request.task.num_nodes
    if disk.volume and (own := disk.volume.infrastructure.get("project")) not in (None, project := project_of(request)):
        message = f"the disk `{disk.name}` is in the project {own}, and a VM in {project} cannot attach it"
        problems.error(spec.span("name"), "does-not-fit", message, f"set `gcp.project_id: {own}`, or name another disk")
    if disk.is_volume:
        check_name(disk.name, spec.span("name"), problems)
    if num_nodes > 1 and not disk.read_only:
        message = f"{num_nodes} nodes cannot all write to the disk at `{spec.path}`"
        hint = "share it with `attach_mode: read_only`, or write to a bucket or an instance disk"
        problems.error(spec.span("attach_mode"), "shared-disk", message, hint)
    elif disk.is_volume and spec.name in request.task.shared_volumes and not disk.read_only:
        message = f"only one VM can write to the disk `{disk.name}`, and another task of the job group mounts it too"
        problems.error(spec.span("name"), "shared-disk", message, "share the files through a bucket")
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
