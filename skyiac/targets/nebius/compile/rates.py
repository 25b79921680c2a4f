"""The rate card: what Nebius sells where, in US dollars, from its published prices for compute."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from skyiac.compiler.plan import HOURS_PER_MONTH
from skyiac.targets.common.compile.presets import Preset

DATE = "2026-12-25"

REGIONS = (
    "eu-north1", "eu-west1", "us-central1", "me-west1", "uk-south1", "eu-west2", "us-north1", "uk-south2", "eu-south1",
    "eu-north2",
)  # fmt: skip
"""The regions, in the order that breaks ties: those that every tenant has come first."""

_GIB_MONTH = {"NETWORK_SSD": 0.071, "NETWORK_SSD_NON_REPLICATED": 0.053, "NETWORK_SSD_IO_M3": 0.118, "filesystem": 0.08}


class Size(NamedTuple):
    gpus: int
    cpus: int
    memory_gib: int


@dataclass(frozen=True)
class Platform:
    """A platform, with its hourly price for each GPU, vCPU and GiB. Most GPU platforms charge for the GPU alone."""

    name: str
    regions: Sequence[str]
    sizes: Sequence[Size]
    gpu_names: tuple[str, ...] = ()
    per_gpu: float = 0
    per_cpu: float = 0
    per_gib: float = 0
    fabrics: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """InfiniBand fabrics by region."""


def _plain(*cpus: int) -> list[Size]:
    return [Size(0, count, 4 * count) for count in cpus]


def _one_or_eight(cpus: int, memory_gib: int) -> list[Size]:
    return [Size(1, cpus, memory_gib), Size(8, 8 * cpus, 8 * memory_gib)]


_RTX_PRO = ("RTXPRO6000", "RTX6000")  # The second is SkyPilot's name for it on Nebius.
_L40S_D_GPUS_AND_CPUS = ((1, 16), (1, 32), (1, 48), (2, 64), (2, 96), (4, 128), (4, 192))
_PLATFORMS = (
    Platform("cpu-e2", ["eu-north1"], _plain(2, 4, 8, 16, 32, 48, 64, 80), per_cpu=0.012, per_gib=0.0045),
    Platform("cpu-d3", REGIONS, _plain(4, 8, 16, 32, 48, 64, 96, 128), per_cpu=0.015, per_gib=0.0045),
    Platform("cpu-d3", REGIONS[1:4], _plain(160, 192, 224, 256), per_cpu=0.015, per_gib=0.0045),
    Platform(
        "gpu-h100-sxm", ["eu-north1"], _one_or_eight(16, 200), ("H100", "H100-SXM", "H100-80GB"), 4.50,
        fabrics={"eu-north1": ("fabric-2", "fabric-3", "fabric-4", "fabric-6")},
    ),
    Platform(
        "gpu-h200-sxm", [*REGIONS[:3], "eu-north2"], _one_or_eight(16, 200), ("H200", "H200-SXM"), 5.40,
        fabrics={
            "eu-north1": ("fabric-7",), "eu-west1": ("fabric-5",), "us-central1": ("us-central1-a",),
            "eu-north2": ("eu-north2-a",),
        },
    ),
    Platform(
        "gpu-b200-sxm", ["us-central1"], _one_or_eight(20, 224), ("B200",), 8.50,
        fabrics={"us-central1": ("us-central1-b",)},
    ),
    Platform(
        "gpu-b200-sxm-a", ["me-west1"], _one_or_eight(20, 224), ("B200",), 8.50, fabrics={"me-west1": ("me-west1-a",)}
    ),
    Platform(
        "gpu-b300-sxm", ["uk-south1", "eu-west2", "us-north1"], _one_or_eight(24, 346), ("B300",), 9.50,
        fabrics={"uk-south1": ("uk-south1-a",), "eu-west2": ("eu-west2-a",), "us-north1": ("us-north1-a",)},
    ),
    Platform(
        "gpu-l40s-a", ["eu-north1"], [Size(1, cpus, 4 * cpus) for cpus in (8, 16, 24, 32, 40)], ("L40S",),
        1.35, 0.012, 0.0032,
    ),
    Platform(
        "gpu-l40s-d", ["eu-north1"],
        [Size(gpus, cpus, 6 * cpus) for gpus, cpus in _L40S_D_GPUS_AND_CPUS], ("L40S",), 1.35, 0.01, 0.0032,
    ),
    Platform("gpu-rtx6000", ["us-central1"], _one_or_eight(24, 218), _RTX_PRO, 1.80),
    Platform("gpu-rtx6000-a", ["uk-south2", "eu-south1"], _one_or_eight(24, 218), _RTX_PRO, 1.80),
)  # fmt: skip


@dataclass(frozen=True)
class Machine(Preset):
    """A preset of a platform, in one region."""

    cpus: int
    memory_gib: int
    region: str
    fabrics: tuple[str, ...]
    """The fabrics that it can join. Empty if it cannot be in a GPU cluster."""


def all_machines() -> Iterator[Machine]:
    for platform in _PLATFORMS:
        for gpus, cpus, memory_gib in platform.sizes:
            name = f"{platform.name}_{f'{gpus}gpu-' if gpus else ''}{cpus}vcpu-{memory_gib}gb"
            hourly = round(gpus * platform.per_gpu + cpus * platform.per_cpu + memory_gib * platform.per_gib, 6)
            for region in platform.regions:
                fabrics = platform.fabrics.get(region, ()) if gpus == 8 else ()
                yield Machine(name, hourly, cpus, memory_gib, platform.gpu_names, gpus, region, fabrics)


def storage_hourly(kind: str, size_gib: int) -> float:
    """Return the hourly price of storage. `kind` is a disk's type, or `filesystem`."""
    return _GIB_MONTH[kind] * size_gib / HOURS_PER_MONTH
