"""The registry of accelerator names, and the parser of `accelerators`."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from skyiac.compiler.model.base import BadValueError, Value
from skyiac.compiler.model.values import NUMBER, match, plain_number, to_gib


class Gpu(NamedTuple):
    maker: str
    memory_gib: int


_MEMORY_GIB = {
    "nvidia": {
        "A10": 24, "A10G": 24, "A16": 16, "A30": 24, "A40": 48, "A100": 40, "A100-80GB": 80, "A100-80GB-SXM": 80,
        "A4000": 16, "A5000": 24, "A6000": 48, "B100": 192, "B200": 180, "B300": 288, "GB200": 192, "GB300": 288,
        "GH200": 96, "H100": 80, "H100-80GB": 80, "H100-MEGA": 80, "H100-NVL": 94, "H100-SXM": 80, "H200": 141,
        "H200-SXM": 141, "K80": 12, "L4": 24, "L40": 48, "L40S": 48, "M60": 8, "P4": 8, "P40": 24, "P100": 16,
        "RTX3060": 12, "RTX3070": 8, "RTX3080": 10, "RTX3090": 24, "RTX4000-Ada": 20, "RTX4080": 16, "RTX4090": 24,
        "RTX5090": 32, "RTX6000": 24, "RTX6000-Ada": 48, "RTXA4000": 16, "RTXA4500": 20, "RTXA5000": 24,
        "RTXA6000": 48, "RTXPRO4500": 32, "RTXPRO6000": 96,
        "RTX8000": 48, "M4000": 8, "P4000": 8, "H100-NVLINK": 80, "T4": 16, "T4g": 16, "V100": 16, "V100-32GB": 32,
    },
    "amd": {"MI25": 16, "MI250": 128, "MI300": 192, "MI300X": 192, "MI325X": 256, "MI355X": 288},
    "intel": {"Gaudi": 32, "Gaudi2": 96, "Gaudi3": 128},
}  # fmt: skip
GPUS = {name: Gpu(maker, gib) for maker, models in _MEMORY_GIB.items() for name, gib in models.items()}
NAMES = (*GPUS, "Inferentia", "Inferentia2", "Trainium", "Trainium2")

_CANONICAL = {name.lower(): name for name in NAMES}
_CLOUD_TPU = re.compile("tpu-v(?:[234]|5litepod|5lite|5p|6e)-[0-9]+|tpu7x-[0-9]+")
_GKE_TPU = re.compile("tpu-v(?:4-podslice|5-lite-podslice|5-lite-device|5p-slice|6e-slice)|tpu7x")
_BY_MEMORY = rf"(?:([A-Za-z]+):)?{NUMBER} ?([MmGgTt][Bb])(\+)?(?::(.*))?"
_MIN_SHARE = 0.001
_FORMS = "write `H100`, `H100:8`, or `[H100:8, A100:8]` for alternatives"


def canonical_name(name: str) -> str:
    """Return the registry's spelling of `name`.

    One that it does not know stays as it is, since a cluster may have it.
    """
    lower = name.lower()
    return lower if lower.startswith("tpu") else _CANONICAL.get(lower, name)


@dataclass(frozen=True)
class Accelerator(Value):
    """A number of accelerators of one kind, on each node."""

    name: str
    count: float = 1

    @property
    def is_tpu(self) -> bool:
        return self.name.startswith("tpu")

    @property
    def is_gke_tpu(self) -> bool:
        return bool(_GKE_TPU.fullmatch(self.name))

    @property
    def is_known(self) -> bool:
        return self.name.lower() in _CANONICAL or self.is_gke_tpu or bool(_CLOUD_TPU.fullmatch(self.name))

    def __str__(self) -> str:
        return f"{self.name}:{plain_number(self.count)}"


def parse_accelerator(text: str) -> tuple[Accelerator, ...]:
    """Parse `H100:8` into one accelerator, or `nvidia:80GB+:8` into every known one with that much memory."""
    text = ":".join(part.strip() for part in text.split(":"))
    if not text.isprintable():
        raise BadValueError("must not hold a line break or an invisible character", "type it again")
    if sized := re.fullmatch(_BY_MEMORY, text):
        maker, gib, count = sized[1], to_gib(sized[2], sized[3]), _count(sized[5])
        fitting = [
            Accelerator(name, count)
            for name, gpu in GPUS.items()
            if (gpu.memory_gib >= gib if sized[4] else gpu.memory_gib == gib)
            and (maker or gpu.maker).lower() == gpu.maker
        ]
        if not fitting:
            raise BadValueError("must match a known GPU", "add `+` for at least so much memory, or name the GPU")
        return tuple(fitting)
    named = match(r"([^\s:,][^:,]*)(?::([^:,]*))?", text, "must be a name with an optional count", _FORMS)
    return (Accelerator(canonical_name(named[1]), _count(named[2])),)


def _count(text: str | None) -> float:
    if text is None:
        return 1
    hint = "a count is exact; list alternatives, as in `[H100:4, H100:8]`" if text.endswith("+") else _FORMS
    count = float(match(NUMBER, text, "must have a number as its count", hint)[1])
    if count == 0:
        raise BadValueError("must have a count above 0", "leave `accelerators` out to ask for none")
    if count < _MIN_SHARE:
        raise BadValueError(f"must have a count of at least {_MIN_SHARE}", "a device is shared in thousandths")
    return plain_number(count)
