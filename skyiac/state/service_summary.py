"""The parts of a stored service that decisions and quick commands need. `skyiac.compiler.plan` explains each field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

_T = TypeVar("_T")


@dataclass(frozen=True)
class Scaling:
    min_replicas: int = 1
    max_replicas: int = 1
    target_qps: float | Mapping[str, float] | None = None
    target_in_flight: float | None = None
    overprovision: int = 0
    upscale_delay: float = 300
    downscale_delay: float = 1200
    base_on_demand: int = 0
    dynamic_on_demand: bool = False
    spreads_spot: bool = False


@dataclass(frozen=True)
class Template:
    """A placement that a replica may take."""

    infra: str
    use_spot: bool = False
    accelerator: str | None = None
    """As `NAME:COUNT`."""
    hosts: frozenset[str] = frozenset()
    """The machines that it names, where a target has fixed ones. A replica's ports are its host's."""

    @classmethod
    def of(cls, placement: Mapping[str, Any]) -> "Template":
        infra = "/".join(filter(None, (placement["cloud"], placement["region"], placement["zone"])))
        accelerators = [f"{name}:{count:g}" for name, count in (placement["accelerators"] or {}).items()]
        hosts = frozenset(placement.get("details", {}).get("hosts", ()))
        return cls(infra, placement["use_spot"], next(iter(accelerators), None), hosts)


@dataclass(frozen=True)
class ServiceSummary:
    port: int
    templates: tuple[Template, ...]
    scaling: Scaling = field(default_factory=Scaling)
    update: Literal["rolling", "blue_green"] = "rolling"
    initial_delay: float = 1200
    failure_timeout: float = 180
    stream_timeout: float = 120
    has_token: bool = True
    has_tls: bool = False
    max_at_once: int | None = None
    volumes: frozenset[str] = frozenset()
    """The physical names of the volumes that its replicas mount."""

    @classmethod
    def from_json(cls, service: Mapping[str, Any]) -> "ServiceSummary":
        parts = {
            "templates": tuple(Template.of(each["placement"]) for each in service["templates"]),
            "volumes": frozenset(mount["volume"] for each in service["templates"] for mount in each["mounts"]),
            "scaling": _from_known(Scaling, service["scaling"]),
        }
        return _from_known(cls, {**service["probe"], **service, **parts})


@dataclass(frozen=True)
class ReplicaSummary:
    service: str
    owner: str
    id: int
    version: int
    port: int
    has_gateway: bool = True

    @classmethod
    def from_json(cls, replica: Mapping[str, Any]) -> "ReplicaSummary":
        return _from_known(cls, replica)


def _from_known(kind: type[_T], data: Mapping[str, Any]) -> _T:
    return kind(**{name: value for name, value in data.items() if name in kind.__annotations__})
