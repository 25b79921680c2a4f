"""What RunPod sells, from the answers of its API."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skyiac.compiler.model.accelerators import NAMES
from skyiac.compiler.plan import HOURS_PER_MONTH
from skyiac.errors import SkyiacError
from skyiac.targets.common.compile.presets import Preset

Json = Mapping[str, Any]

_STOCK = ("HIGH", "MEDIUM", "LOW")
_CONTAINER_DISK_GB_MONTH = 0.10  # The API has no price for storage. This and the volumes' are from RunPod's price list.
# A plain `H100` takes any of the three. The first name of each is SkyPilot's.
_GPU_NAMES = {
    "NVIDIA H100 PCIe": ("H100", "H100-80GB"),
    "NVIDIA H100 80GB HBM3": ("H100-SXM", "H100", "H100-80GB"),
    "NVIDIA H100 NVL": ("H100-NVL", "H100"),
    "NVIDIA H200": ("H200-SXM", "H200"),
    "NVIDIA A100 80GB PCIe": ("A100-80GB",),
    "NVIDIA A100-SXM4-80GB": ("A100-80GB-SXM", "A100-80GB"),
    "NVIDIA RTX A4000": ("RTXA4000", "A4000"),
    "NVIDIA RTX A5000": ("RTXA5000", "A5000"),
    "NVIDIA RTX A6000": ("RTXA6000", "A6000"),
}


@dataclass(frozen=True)
class Pod(Preset):
    kind: str
    """RunPod's id of the GPU type or the CPU flavour."""
    stock: tuple[str, ...]
    """The data centres that have one now, those with the most first."""

    @property
    def largest_disk_gb(self) -> int | None:
        return self.cpus and self.cpus * (15 if self.kind.startswith("cpu5") else 10)


@dataclass(frozen=True)
class RunpodFacts:
    pods: Sequence[Pod] = ()
    problem: SkyiacError | None = None
    """Why the catalog could not be read. A volume needs none, and neither does a task that cannot run here."""


def gpu_pods(answers: Mapping[int, Sequence[Json]]) -> Iterator[Pod]:
    """Yield the GPU pods on sale.

    `answers` lists the GPU types for some counts, 1 among them. A count in between gets the lower one's stock.
    """
    stocks = {(count, gpu["id"]): stock_of(gpu) for count, gpus in answers.items() for gpu in gpus}
    for gpu in answers[1]:
        if gpu["secure"] and (price := gpu["price"].get("secure")):
            names = _GPU_NAMES.get(gpu["id"]) or (_registry_name(gpu["name"]),)
            for count in range(1, gpu["maxCount"]["secure"] + 1):
                stock = stocks.get((max(asked for asked in answers if asked <= count), gpu["id"]), ())
                yield Pod(f"{count}x_{names[0]}_SECURE", count * price, None, None, names, count, gpu["id"], stock)


def cpu_pods(flavours: Sequence[Json]) -> Iterator[Pod]:
    for flavour in flavours:
        for cpus in (2**power for power in range(1, 10)):
            if flavour["vcpu"]["min"] <= cpus <= flavour["vcpu"]["max"] and (
                price := flavour["price"]["securePerVcpu"]
            ):
                memory_gib = cpus * flavour["ramGbPerVcpu"]
                name = f"{flavour['id']}-{cpus}-{memory_gib:g}"
                yield Pod(name, cpus * price, cpus, memory_gib, (), 0, flavour["id"], stock_of(flavour))


def stock_of(kind: Json) -> tuple[str, ...]:
    centres = [(each.get("availability"), each["id"]) for each in kind.get("dataCenters") or ()]
    return tuple(name for level in _STOCK for its_level, name in sorted(centres, key=str) if its_level == level)


def country_of(data_centre: str) -> str | None:
    """Return a data centre's country, or None if the name is invalid.

    `US-TX-3` is in the US and `EU-RO-1` in Romania.
    """
    found = re.fullmatch("(US|CA)-[A-Z]+-[0-9]+|[A-Z]+-([A-Z]+)-[0-9]+", data_centre)
    return found and (found[1] or found[2])


def disk_hourly(size_gb: int) -> float:
    return size_gb * _CONTAINER_DISK_GB_MONTH / HOURS_PER_MONTH


def volume_hourly(size_gb: int) -> float:
    return (0.07 * min(size_gb, 1000) + 0.05 * max(size_gb - 1000, 0)) / HOURS_PER_MONTH


def _registry_name(name: str) -> str:
    """Return the registry's name of a GPU: `RTX 6000 Ada` is `RTX6000-Ada`."""

    def squashed(text: str) -> str:
        return re.sub("[^a-z0-9]", "", text.lower())

    return next((known for known in NAMES if squashed(known) == squashed(name)), name.replace(" ", ""))
