"""A node's boot disk."""

import math
from typing import NamedTuple

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.resources import Resources

_BLOCK_GIB = 93
_SMALLEST_GIB = 40  # What the image with CUDA needs.
_LARGEST_GIB = 16_384 // _BLOCK_GIB * _BLOCK_GIB  # 16 TiB are all that the default block size allows.
GENERAL = "NETWORK_SSD"
_TYPES = {"low": "NETWORK_SSD_NON_REPLICATED", "high": "NETWORK_SSD_IO_M3", "best": "NETWORK_SSD_IO_M3"}


class BootDisk(NamedTuple):
    type: str
    size_gib: int


def boot_disk(needs: Resources) -> BootDisk:
    kind = _TYPES.get(needs.disk_tier or "", GENERAL)
    size_gib = max(needs.disk_size, _SMALLEST_GIB)
    return BootDisk(kind, size_gib if kind == GENERAL else math.ceil(size_gib / _BLOCK_GIB) * _BLOCK_GIB)


def check_disks(needs: Resources, problems: Diagnostics) -> None:
    disk = boot_disk(needs)
    if needs.disk_tier == "ultra":
        problems.error(needs.span("disk_tier"), "does-not-fit", "Nebius has no `ultra` disk", "write `best`")
    elif disk.size_gib > (largest := 8192 if disk.type == GENERAL else _LARGEST_GIB):
        message = f"a Nebius boot disk of this tier holds at most {largest} GiB"
        problems.error(needs.span("disk_size"), "does-not-fit", message, "keep the data on a `nebius-filesystem`")
    for key in ("disks", "local_disk"):
        if getattr(needs, key):
            message, hint = "skyiac gives a Nebius node no disk but its boot disk", "mount a `nebius-filesystem` volume"
            problems.error(needs.span(key), "does-not-fit", message, hint)


def explain_boot_disk(needs: Resources, diagnostics: Diagnostics) -> None:
    disk = boot_disk(needs)
    if disk.size_gib != needs.disk_size:
        why = "the least for its images" if disk.type == GENERAL else f"this tier comes in steps of {_BLOCK_GIB} GiB"
        diagnostics.note(needs.span("disk_size"), "rounded-up", f"the boot disk gets {disk.size_gib} GiB: {why}")
    if needs.disk_tier == "low":
        message = "a `low` disk on Nebius has no redundancy: one failed drive loses what is on it"
        diagnostics.note(needs.span("disk_tier"), "no-redundancy", message)
