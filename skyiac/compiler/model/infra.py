"""Where something runs: `cloud/region/zone`."""

from dataclasses import dataclass
from typing import Annotated

from skyiac.compiler.diagnostics import did_you_mean, listed
from skyiac.compiler.model.base import BadValueError, Parsed, Value
from skyiac.targets import TARGET_NAMES, all_specs, canonical_cloud, find_spec

# SkyPilot's clouds for which skyiac had no target when this list was made. A file may name them all.
_RECOGNISED = (
    "azure", "cudo", "do", "fluidstack", "hyperbolic", "ibm", "lambda", "mithril", "oci", "paperspace",
    "primeintellect", "scp", "seeweb", "shadeform", "vast", "verda", "vsphere", "yotta",
)  # fmt: skip
OTHER_CLOUDS = tuple(name for name in _RECOGNISED if name not in TARGET_NAMES)
CLOUDS = (*TARGET_NAMES, *OTHER_CLOUDS)

_THIS_MACHINE = [spec.short_name for spec in all_specs() if spec.is_this_machine]
_NAMED_PLACES = [f"{spec.short_name}/{spec.region_placeholder}" for spec in all_specs() if spec.region_placeholder]
_REGIONS = [f"{spec.short_name}/{spec.example_region}" for spec in all_specs() if spec.example_region]
INFRA_FORMS = listed([*_THIS_MACHINE, *_NAMED_PLACES, "CLOUD/REGION/ZONE"])
"""The forms of `infra`, for the description of a key."""
_FORMS = f"write {listed(['CLOUD', 'CLOUD/REGION', 'CLOUD/REGION/ZONE', *_NAMED_PLACES])}, with `*` for any"


@dataclass(frozen=True)
class Infra(Value):
    """A place to run. `None` means any. A target with a `region_placeholder` keeps that name in `region`."""

    cloud: str | None = None
    region: str | None = None
    zone: str | None = None

    def __str__(self) -> str:
        given = 3 if self.zone else 2 if self.region else 1
        return "/".join(part or "*" for part in (self.cloud, self.region, self.zone)[:given])


def parse_cloud(value: object) -> str:
    name = canonical_cloud(str(value).strip())
    if name not in CLOUDS:
        aliases = (alias for spec in all_specs() for alias in spec.aliases)
        hint = did_you_mean(name, (*CLOUDS, *aliases)) or f"the clouds are {', '.join(CLOUDS)}"
        raise BadValueError("must name a known cloud", hint)
    return name


def parse_infra(value: object) -> Infra:
    if not isinstance(value, str):
        raise BadValueError("must be text", _FORMS)
    if not value.strip().isprintable():
        raise BadValueError("must not hold a line break or an invisible character", "type it again")
    first, _, rest = (part.strip() for part in value.strip().strip("/ ").partition("/"))
    cloud = None if first in ("*", "") else parse_cloud(first)
    spec = find_spec(cloud)
    if spec and spec.region_placeholder:
        return Infra(cloud, None if rest in ("", "*") else rest)
    parts = [part.strip() for part in rest.split("/")] if rest else []
    if len(parts) > 2 or "" in parts:
        raise BadValueError("must have one to three parts, none of them empty", _FORMS)
    if spec and spec.is_this_machine and set(parts) - {"*"}:
        raise BadValueError(f"must not give `{cloud}` a region", f"write `{cloud}`")
    return Infra(cloud, *(None if part == "*" else part for part in parts))


Cloud = Annotated[str, Parsed(parse_cloud, {"type": "string", "examples": list(CLOUDS)})]
InfraText = Annotated[
    Infra, Parsed(parse_infra, {"type": "string", "examples": [*_THIS_MACHINE, *_NAMED_PLACES, *_REGIONS]})
]
