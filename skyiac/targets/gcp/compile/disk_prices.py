"""Prices a disk: its capacity, and for some types the speed that is provisioned with it.

The rate card has no figure for speed, nor for most Hyperdisks. Each rate here is the one on Google's page of disk
prices for us-central1 in October 2026, and is scaled to a region by the card's price of a related type.
"""

from skyiac.targets.gcp.compile.layout import BootDisk, DiskLayout
from skyiac.targets.gcp.compile.machines import EXTREME, HYPER, HYPER_EXTREME, HYPER_ML, HYPER_THROUGHPUT
from skyiac.targets.gcp.compile.rates import RateCard

_EXTREME_CAPACITY = 0.125
"""The price of a GB-month of either Extreme type. The rates below are for a month too."""
_CAPACITY = {HYPER: 0.08, HYPER_ML: 0.08, HYPER_THROUGHPUT: 0.005}
_IOPS = {EXTREME: 0.065, HYPER_EXTREME: 0.032, HYPER: 0.005}
_HYPER_MIB_PER_S = 0.04


def disk_hourly(card: RateCard, disk: DiskLayout | BootDisk, region: str) -> float:
    kind, size_gb = disk.type or "", disk.size_gb or 0
    iops = disk.iops if isinstance(disk, DiskLayout) else None
    listed = card.storage_hourly(kind, size_gb, region) if kind in card.storage else 0
    unlisted = (0 if listed else _CAPACITY.get(kind, _CAPACITY[HYPER]) * size_gb) + _speed_monthly(kind, size_gb, iops)
    scale = card.storage_hourly(EXTREME if kind == EXTREME else HYPER_EXTREME, 1, region) / _EXTREME_CAPACITY
    return listed + unlisted * scale


def is_fully_priced(kind: str) -> bool:
    return kind in _IOPS or kind.startswith("pd-")


def _speed_monthly(kind: str, size_gb: int, iops: int | None) -> float:
    """Return the monthly price of a disk's speed. A disk that names none has the speed that Google gives its size."""
    if kind == HYPER:  # The first 3,000 IOPS and 140 MiB/s are free.
        billed = max((iops or min(3000 + 6 * size_gb, 160_000)) - 3000, 0)
        return billed * _IOPS[HYPER] + min(1.5 * size_gb, 2400 - 140) * _HYPER_MIB_PER_S
    by_default = min(100 * size_gb, 350_000) if kind == HYPER_EXTREME else 100_000
    return (iops or by_default) * _IOPS.get(kind, 0)
