"""The rules for disks, which come from `resources.volumes` and from file mounts with `store: volume`."""

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.rules import lacks
from skyiac.compiler.model.resources import Disk, DiskSpec, Resources

_MAX_DISKS = 128


def to_disks(specs: tuple[DiskSpec, ...], mounted: tuple[Disk, ...], diagnostics: Diagnostics) -> tuple[Disk, ...]:
    if len(specs) + len(mounted) > _MAX_DISKS:
        message = f"a node can have at most {_MAX_DISKS} disks"
        diagnostics.error((specs or mounted)[-1].span(), "invalid-value", message, "use fewer, larger ones")
        return ()
    return (*(to_disk(spec, diagnostics) for spec in specs), *mounted)


def to_disk(spec: DiskSpec, diagnostics: Diagnostics, source: str | None = None) -> Disk:
    values = {key: getattr(spec, key) for key in spec.model_fields_set}
    disk = Disk.model_construct(**values, source=source).located(spec.node)
    if disk.storage_type == "instance":
        if name := disk.node.get("name"):
            diagnostics.note(name.name_span, "ignored-key", "`name` has no effect: an instance disk has none")
        return disk.but(name=None)
    if _is_network(disk) and (disk.name == "" or lacks(disk, "name")):
        hint = "add `name`, by which the next `up` finds it again, or `storage_type: instance`"
        diagnostics.error(disk.span(), "missing-key", "a network disk needs `name`", hint)
    return disk


def check_location(candidate: Resources, diagnostics: Diagnostics) -> None:
    if candidate.region or candidate.zone:
        return
    for disk in filter(_is_network, candidate.disks):
        message = "a network disk needs a region or a zone, since it cannot follow the cluster elsewhere"
        diagnostics.error(disk.span(), "disk-needs-location", message, "write `infra: CLOUD/REGION` in `resources`")


def _is_network(disk: Disk) -> bool:
    """Return whether a disk is a network disk, and does not merely default to one after an invalid `storage_type`."""
    return disk.storage_type == "network" and ("storage_type" in disk.model_fields_set or lacks(disk, "storage_type"))
