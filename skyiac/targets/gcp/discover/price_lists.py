"""Makes a rate card from public price lists."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

import yaml

from skyiac.compiler.plan import HOURS_PER_MONTH
from skyiac.targets.gcp.compile.machines import ATTACHED_GPUS, FAMILIES, TPU_HOSTS
from skyiac.targets.gcp.compile.rates import FORMAT, LOCAL_SSD_GB, region_of

_GCOSTS = "https://raw.githubusercontent.com/Cyclenerd/google-cloud-pricing-cost-calculator/master"
ADDRESSES = {
    "pricing.yml": f"{_GCOSTS}/pricing.yml",
    "machinetypezone.csv": f"{_GCOSTS}/tools/machinetypezone.csv",
    "vms.csv": "https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master/catalogs/v8/gcp/vms.csv",
}
_CREDITS = [
    "Machine and disk prices, and zones: Google Cloud Pricing and Cost Calculator, by Nils Knieling (Apache-2.0), "
    "github.com/Cyclenerd/google-cloud-pricing-cost-calculator",
    "Attached GPUs, TPUs, H200, B200 and further zones: a list in the format of "
    "github.com/skypilot-org/skypilot-catalog",
]

_GPU_KEYS = {
    "l4": "L4", "a100": "A100", "a100-80gb": "A100-80GB", "h100-80gb": "H100", "h100-80gb-mega": "H100-MEGA",
    "rtx6000": "RTXPRO6000",
}  # fmt: skip
_DISK_KEYS = {
    "hdd": "pd-standard", "balanced": "pd-balanced", "ssd": "pd-ssd", "extreme": "pd-extreme",
    "hyperdisk-extreme": "hyperdisk-extreme", "local": "local-ssd",
}  # fmt: skip
_PRICED_IN_PARTS = {"a3-ultragpu-8g": ("H200", 8, 32), "a4-highgpu-8g": ("B200", 8, 32)}
"""Machines that `pricing.yml` lacks, with their GPUs and local SSDs."""
_UNUSABLE = re.compile("-metal$|^g4-standard-(6|12|24)$")  # No image of ours boots with a share of a GPU.
_UNKNOWN_PRICE = 700.0
_TOLERANCE = 0.001

Prices = dict[tuple[str, bool], float]
"""Prices by region, and by whether each is the spot price."""


@dataclass
class _Item:
    prices: Prices = field(default_factory=dict)
    zones: set[str] = field(default_factory=set)
    cpus: float = 0
    memory_gib: float = 0


def make_card(lists: Mapping[str, str]) -> str:
    """Return a rate card as JSON.

    `lists` has the text of each file of `ADDRESSES`. A malformed list may raise any error.
    """
    pricing = yaml.load(lists["pricing.yml"], getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    parts = _read_parts(lists["vms.csv"])
    public = {zone for item in parts.values() for zone in item.zones}  # The other list has Google's own zones too.
    for row in csv.DictReader(lists["machinetypezone.csv"].splitlines(), delimiter=";"):
        parts[row["NAME"]].zones |= {row["ZONE"]} & public
    storage = dict(_storage(pricing))
    shapes = dict(_whole_machines(pricing, parts))
    shapes = dict(_machines_in_parts(parts, storage)) | shapes
    accelerators = {name: parts[name] for name in (*ATTACHED_GPUS, *TPU_HOSTS) if parts[name].prices}
    if not (shapes and accelerators):
        raise ValueError("it prices no machine, or no accelerator")

    items = [item for item, _ in shapes.values()] + list(accelerators.values())
    tables = _Tables(sorted({region for item in items for region, _ in item.prices}))
    # The largest come first, since the lists round their prices least.
    rows = {
        name: [_plain(item.cpus), _plain(item.memory_gib), *built_in, *tables.rate(item)]
        for name, (item, built_in) in sorted(shapes.items(), key=lambda entry: (-entry[1][0].cpus, entry[0]))
    }
    card = {
        "format": FORMAT,
        "date": datetime.fromtimestamp(pricing["about"]["timestamp"], timezone.utc).date().isoformat(),
        "sources": _CREDITS,
        "regions": tables.regions,
        "shapes": dict(sorted(rows.items())),
        "accelerators": {name: tables.rate(item) for name, item in accelerators.items()},
        "storage": {kind: tables.by_region(prices) for kind, prices in storage.items()},
        "zones": tables.zones,
        "series": tables.series(),
    }
    return _one_entry_a_line(card)


def _read_parts(text: str) -> defaultdict[str, _Item]:
    """Read `vms.csv`: hosts by their name, and accelerators with the price of one."""
    parts: defaultdict[str, _Item] = defaultdict(_Item)
    for row in csv.DictReader(text.splitlines()):
        item = parts[row["InstanceType"] or row["AcceleratorName"]]
        item.cpus, item.memory_gib = float(row["vCPUs"] or 0), float(row["MemoryGiB"] or 0)
        item.zones.add(row["AvailabilityZone"])
        count = 1 if row["InstanceType"] else float(row["AcceleratorCount"] or 1)
        for spot, price in ((False, row["Price"]), (True, row["SpotPrice"])):
            if price and float(price) != _UNKNOWN_PRICE:
                key = (row["Region"], spot)
                item.prices[key] = max(item.prices.get(key, 0), float(price) / count)
    return parts


def _storage(pricing: Any) -> Iterator[tuple[str, dict[str, float]]]:
    for key, kind in _DISK_KEYS.items():
        costs = pricing["compute"]["storage"][key]["cost"]
        yield kind, {region: cost["month"] for region, cost in costs.items()}
        if key == "local":
            yield "local-ssd-spot", {region: cost.get("month_spot", cost["month"]) for region, cost in costs.items()}


def _whole_machines(pricing: Any, parts: Mapping[str, _Item]) -> Iterator[tuple[str, tuple[_Item, Sequence[Any]]]]:
    for name, entry in pricing["compute"]["instance"].items():
        if name.partition("-")[0] in FAMILIES and entry.get("cost") and not _UNUSABLE.search(name):
            prices = {
                (region, spot): cost[key]
                for region, cost in entry["cost"].items()
                for spot, key in ((False, "hour"), (True, "hour_spot"))
                if cost.get(key)
            }
            gpu, count = next(((gpu, entry[key]) for key, gpu in _GPU_KEYS.items() if key in entry), (None, 0))
            if gpu or not re.match("[ag][0-9]", name):  # A GPU that is new to skyiac must not pass for none.
                item = _Item(prices, parts[name].zones, entry["cpu"], entry["ram"])
                yield name, (item, (gpu, count, int(entry.get("local-ssd", 0)) // LOCAL_SSD_GB))


def _machines_in_parts(
    parts: Mapping[str, _Item], storage: Mapping[str, Mapping[str, float]]
) -> Iterator[tuple[str, tuple[_Item, Sequence[Any]]]]:
    for name, (gpu, count, ssds) in _PRICED_IN_PARTS.items():
        host, gpus = parts[name], parts[gpu].prices
        # In some regions the list gives a lower price that only queued capacity gets.
        highest = max((price for (_, spot), price in gpus.items() if not spot), default=0)
        prices = {}
        for region, spot in host.prices.keys() & gpus.keys():
            ssd = storage["local-ssd-spot" if spot else "local-ssd"].get(region, 0) * LOCAL_SSD_GB / HOURS_PER_MONTH
            prices[region, spot] = host.prices[region, spot] + count * (gpus[region, spot] if spot else highest)
            prices[region, spot] += ssds * ssd
        if prices:
            yield name, (_Item(prices, host.zones, host.cpus, host.memory_gib), (gpu, count, ssds))


class _Tables:
    """The rows that items share. Most of a family differ in price by a factor alone, and have the same zones."""

    def __init__(self, regions: Sequence[str]) -> None:
        self.regions = regions
        self.zones: list[str] = []
        self._series: list[Prices] = []

    def rate(self, item: _Item) -> tuple[int, float, int]:
        letters = ",".join(
            "".join(sorted(zone[-1] for zone in item.zones if region_of(zone) == region and zone[-2] == "-"))
            for region in self.regions
        )
        if letters not in self.zones:
            self.zones.append(letters)
        return (*self._series_of(item.prices), self.zones.index(letters))

    def series(self) -> list[list[list[float]]]:
        return [
            [self.by_region({r: price for (r, s), price in prices.items() if s == spot}) for spot in (False, True)]
            for prices in self._series
        ]

    def by_region(self, prices: Mapping[str, float]) -> list[float]:
        return [_plain(float(f"{prices.get(region, 0):.6g}")) for region in self.regions]

    def _series_of(self, prices: Prices) -> tuple[int, float]:
        for index, series in enumerate(self._series):
            if series.keys() == prices.keys():
                factor = prices[min(prices)] / series[min(prices)]
                if all(abs(series[key] * factor - price) <= price * _TOLERANCE for key, price in prices.items()):
                    return index, float(f"{factor:.6g}")
        self._series.append(prices)
        return len(self._series) - 1, 1


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number


def _one_entry_a_line(card: Mapping[str, Any]) -> str:
    """Serialise a card with one entry on each line, so that an update has a readable diff."""

    def tight(value: object) -> str:
        return json.dumps(value, separators=(",", ":"))

    def spread(value: object) -> str:
        if isinstance(value, dict):
            return "{\n" + ",\n".join(f"{tight(key)}:{tight(entry)}" for key, entry in value.items()) + "\n}"
        return "[\n" + ",\n".join(map(tight, value)) + "\n]" if isinstance(value, list) else tight(value)

    return "{\n" + ",\n".join(f"{tight(key)}:{spread(value)}" for key, value in card.items()) + "\n}\n"
