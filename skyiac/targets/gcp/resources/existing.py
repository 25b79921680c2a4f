"""Finds the disks and buckets that a project already has, to borrow or import one."""

from skyiac.compiler.plan import VolumePlan
from skyiac.components.targets import Json
from skyiac.errors import SkyiacError
from skyiac.targets.gcp.api.client import connect, last_part
from skyiac.targets.gcp.api.endpoints import Service
from skyiac.targets.gcp.compile.layout import DiskLayout, VolumeLayout
from skyiac.targets.gcp.compile.names import OWNER_LABEL
from skyiac.targets.gcp.compile.rates import region_of

# Google's provider would replace a disk that has one of these, since a volume file has no key for it.
_NOT_IN_A_FILE = ("description", "sourceImage", "sourceSnapshot", "sourceDisk", "diskEncryptionKey", "storagePool")


def find_volume(plan: VolumePlan) -> VolumePlan | None:
    """Return a plan that borrows an existing disk or bucket.

    A disk is looked for in every zone of its region, that of `plan` first.
    """
    layout, name, place = VolumeLayout.model_validate(plan.infrastructure), plan.physical_name, plan.placement
    with connect() as api:
        if layout.disk is None:
            return plan.model_copy(update={"borrowed": True}) if api.find("storage", f"b/{name}") else None
        disks = api.in_every_zone(layout.project or "", "disks", f'name = "{name}"')
        by_zone = {zone: disk for disk in disks if region_of(zone := last_part(disk["zone"])) == place.region}
    if not by_zone:
        return None
    zone = place.zone if place.zone and place.zone in by_zone else min(by_zone)
    return plan.model_copy(
        update={
            "borrowed": True,
            "placement": place.model_copy(update={"zone": zone}),
            "infrastructure": layout.model_copy(update={"disk": _layout_of(by_zone[zone])}).to_json(),
        }
    )


def owner_of(service: Service, path: str) -> str | None:
    with connect() as api:
        labels: dict[str, str] = (api.find(service, path) or {}).get("labels", {})
    return labels.get(OWNER_LABEL)


def require_importable(plan: VolumePlan) -> Json:
    wanted, path = VolumeLayout.model_validate(plan.infrastructure).disk, _path_of(plan)
    assert wanted, "a bucket has no volume file"
    with connect() as api:
        disk = api.find("compute", path)
    if disk is None:
        message = f"there is no disk `{wanted.name}` in {plan.placement.zone}"
        raise SkyiacError("unknown-volume", message, "`skyiac volumes apply` makes one")
    found = _layout_of(disk)
    if found.type != wanted.type or (found.size_gb or 0) > (wanted.size_gb or 0):
        message = f"the disk `{found.name}` is a {found.type} of {found.size_gb} GB, and the file would replace it"
        raise SkyiacError("not-importable", message, "make `size` and `config.disk_type` say what it is")
    if key := next(filter(disk.get, _NOT_IN_A_FILE), None):
        message = f"the disk `{found.name}` has a `{key}`, for which Google's provider would replace it"
        raise SkyiacError("not-importable", message, "borrow it with `use_existing: true`")
    return disk


def take_over(plan: VolumePlan, label: str) -> None:
    """Give an existing disk the stack's owner label. It is then adopted like one whose creation got no reply."""
    disk = require_importable(plan)
    labels = {"labels": disk.get("labels", {}) | {OWNER_LABEL: label}, "labelFingerprint": disk.get("labelFingerprint")}
    with connect() as api:
        api.act("compute", f"{_path_of(plan)}/setLabels", labels)


def _path_of(plan: VolumePlan) -> str:
    return f"projects/{plan.infrastructure['project']}/zones/{plan.placement.zone}/disks/{plan.physical_name}"


def _layout_of(disk: Json) -> DiskLayout:
    return DiskLayout(
        name=disk["name"], type=last_part(disk["type"]), size_gb=disk["sizeGb"], iops=disk.get("provisionedIops")
    )
