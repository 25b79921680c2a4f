"""What Google's API refuses, though its provider lets it through. It shares no table with the compiler."""

import re

from skyiac.targets.gcp.discover.catalog import load_card

_CARD = load_card()
_SHAPES = {shape.name: shape for shape in _CARD.shapes}
_NAME = "[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
_SMALLEST_DISK = {
    "pd-standard": 10, "pd-balanced": 10, "pd-ssd": 10, "pd-extreme": 500, "hyperdisk-balanced": 4,
    "hyperdisk-extreme": 64,
}  # fmt: skip
_REFUSED_DISKS = (
    ("n4|g4|c4[ad]?|m4|a4|a3-ultragpu", "pd-.*"),
    ("g2|a3|c3d?|m3", "pd-standard"),
    ("n1|n2d|e2|c2d?|t2[ad]|a2|g2", "pd-extreme|hyperdisk-(balanced|extreme)"),
    ("n2", "hyperdisk-balanced"),
    (r"c4-\w+-(?:\d|[1-8]\d)\b.*|a3-highgpu-[12]g", "hyperdisk-extreme"),
)
_N1_GPUS = {"t4": {1: 48, 2: 48, 4: 96}, "p4": {1: 24, 2: 48, 4: 96}, "v100": {1: 12, 2: 24, 4: 48, 8: 96}}
_LOCAL_SSDS = {"n1": {*range(1, 9), 16, 24}, "n2": {1, 2, 4, 8, 16, 24}, "a2": {1, 2, 4, 8}, "g2": {1, 2, 4, 8}}
_LOCAL_SSDS |= {"n2d": _LOCAL_SSDS["n2"], "c2": {1, 2, 4, 8}, "c2d": {1, 2, 4, 8}, "g4": {4, 8, 16, 32}}


class ApiError(Exception):
    def __init__(self, message, status=400, reason="invalid"):
        super().__init__(message)
        self.status, self.reason = status, reason


def last(link):
    return link.rpartition("/")[2]


def require(condition, message):
    if not condition:
        raise ApiError(message)


def built_in_ssds(machine_type):
    return _SHAPES[last(machine_type)].local_ssds


def check_names(body):
    require(re.fullmatch(_NAME, body["name"]), f"Invalid value for field 'resource.name': '{body['name']}'")
    tags = body.get("tags") or {}
    for tag in (*(tags.get("items", ()) if isinstance(tags, dict) else tags), *body.get("targetTags", ())):
        require(re.fullmatch(_NAME, tag), f"Invalid value for field 'resource.tags': '{tag}'")
    check_labels(body.get("labels", {}))


def check_labels(labels):
    require(len(labels) <= 64, "Too many labels")
    for key, value in labels.items():
        is_valid = re.fullmatch("[a-z][-_a-z0-9]{0,62}", key) and re.fullmatch("[-_a-z0-9]{0,63}", value)
        require(is_valid, f"Invalid value for field 'resource.labels': '{key}={value}'")


def check_zone(zone):
    require(zone in _CARD.zones(), f"Invalid value for field 'zone': '{zone}'. Unknown zone.")


def check_disk(disk):
    kind, size = last(disk["type"]), int(disk["sizeGb"])
    require(kind in _SMALLEST_DISK, f"Invalid value for field 'resource.type': '{kind}'")
    require(_SMALLEST_DISK[kind] <= size <= 65536, f"Invalid value for field 'resource.sizeGb': '{size}'")
    require(disk.get("accessMode") in (None, "READ_WRITE_SINGLE", "READ_ONLY_MANY"), "Invalid access mode")
    require("provisionedIops" not in disk or not re.match("pd-(?!extreme)", kind), f"{kind} takes no provisioned IOPS")
    if kind == "hyperdisk-extreme":
        iops = int(disk.get("provisionedIops", 2 * size))
        require(2 * size <= iops <= min(1200 * size, 350_000), f"{iops} IOPS are out of range for {size} GB")


def check_attachment(machine_type, disk, mode, modes_elsewhere):
    """`modes_elsewhere` is by the instances that have the disk already."""
    machine, kind = last(machine_type), last(disk["type"])
    for families, kinds in _REFUSED_DISKS:
        is_refused = re.match(f"({families})(-|$)", machine) and re.fullmatch(kinds, kind)
        require(not is_refused, f"{kind} disk type cannot be used by {machine} machine type.")
    require(mode != "READ_ONLY" or kind.startswith("pd-"), f"{kind} disk type cannot be attached in read-only mode.")
    for user, other_mode in modes_elsewhere.items():
        can_share = mode == other_mode == "READ_ONLY"
        require(can_share, f"The disk resource '{disk['selfLink']}' is already being used by '{user}'")


def check_metadata(metadata):
    for item in metadata.get("items", ()):
        require(re.fullmatch(r"[\w-]{1,127}", item["key"]), f"Invalid metadata key '{item['key']}'")
        require(len(item["value"].encode()) <= 262_144, f"Value for metadata key '{item['key']}' is too large")


def check_instance(body, zone):
    check_names(body)
    check_metadata(body.get("metadata", {}))
    name, region = last(body["machineType"]), zone.rpartition("-")[0]
    shape = _SHAPES.get(name)
    exists = shape and (not shape.rate.zones or zone[-1] in shape.rate.zones.get(region, ""))
    require(exists, f"Machine type with name '{name}' does not exist in zone '{zone}'.")
    _check_scheduling(
        body.get("scheduling", {}), shape, has_gpu=bool(body.get("guestAccelerators") or shape.accelerator)
    )
    if body.get("reservationAffinity", {}).get("values") and name.startswith(("a3-ultragpu", "a4")):
        require(
            body["scheduling"]["provisioningModel"] == "RESERVATION_BOUND", "The VM must be bound to its reservation"
        )
    for gpu in body.get("guestAccelerators", ()):
        count, model = gpu["acceleratorCount"], last(gpu["acceleratorType"]).removeprefix("nvidia-tesla-")
        is_attachable = name.startswith("n1-") and shape.cpus <= _N1_GPUS.get(model, {}).get(count, 0)
        require(is_attachable or count == shape.accelerator_count, f"{count} x {model} is not supported by {name}")
    if ssds := sum(disk.get("type") == "SCRATCH" for disk in body["disks"]):
        counts = () if shape.local_ssds else _LOCAL_SSDS.get(name.partition("-")[0], ())
        require(ssds in counts, f"Number of local SSDs for an instance of type {name} cannot be {ssds}")


def _check_scheduling(scheduling, shape, has_gpu):
    model, terminates = (
        scheduling.get("provisioningModel", "STANDARD"),
        scheduling.get("onHostMaintenance") == "TERMINATE",
    )
    require(model in ("STANDARD", "SPOT", "RESERVATION_BOUND"), f"Invalid provisioning model '{model}'")
    require(scheduling.get("instanceTerminationAction") in (None, "STOP", "DELETE"), "Invalid termination action")
    require(terminates or not has_gpu, "Instances with guest accelerators do not support live migration.")
    if model == "SPOT":
        is_consistent = scheduling.get("preemptible") and not scheduling.get("automaticRestart") and terminates
        require(is_consistent, "A Spot VM must be preemptible, must not restart, and must terminate on maintenance")
    else:
        require(not (terminates and shape.name.startswith("e2-")), "e2 instances do not support TERMINATE unless spot")
