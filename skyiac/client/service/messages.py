"""What a service's front is told, and what it reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Traffic = Literal["active", "standby", "draining"]
"""An `active` replica gets requests while it is ready. One on `standby` is only probed. One `draining` gets none."""

WINDOW = 60
"""The seconds over which the autoscaler averages the load."""


def history_for(*delays: float) -> float:
    """Return the least `FrontConfig.history` with which an autoscaler that has these delays works."""
    return max(delays) + 2 * WINDOW


@dataclass(frozen=True)
class Probe:
    """With its secrets filled in."""

    path: str = field(default="/", repr=False)
    body: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 15
    interval: float = 10


@dataclass(frozen=True)
class Route:
    """The way to one replica."""

    id: int
    address: str
    """`host:port`."""
    probe: Probe
    traffic: Traffic = "active"
    has_gateway: bool = False
    """Whether it speaks mutual TLS."""
    weight: float = 1


@dataclass(frozen=True)
class FrontConfig:
    revision: str
    """Differs whenever the rest does. The front reports the one that it has put into effect."""
    port: int
    routes: tuple[Route, ...] = ()
    balancing: Literal["least_load", "round_robin", "instance_aware_least_load"] = "least_load"
    stream_timeout: float = 120
    queue_timeout: float = 600
    history: float = 1200
    """For how many seconds it keeps samples of its load."""
    token: str | None = field(default=None, repr=False)
    tls: str | None = field(default=None, repr=False)
    """The key and certificate chain for clients, as PEM."""
    identity: str | None = field(default=None, repr=False)
    """What it needs to connect to gateways, as PEM."""
    host: str = ""
    """The address on which it listens: every one if empty, and `127.0.0.1` on `local`."""


@dataclass(frozen=True)
class ReplicaHealth:
    """One route as the front sees it. Times are seconds before the report, so that no two clocks need agree."""

    traffic: Traffic
    traffic_for: float
    """How long `traffic` has been in effect."""
    is_ready: bool
    has_been_ready: bool
    unchanged_for: float
    """How long `is_ready` has been as it is. For a replica that has never been ready, since it was first probed."""
    in_flight: int = 0
    problem: str | None = None
    """Why its last probe failed."""


@dataclass(frozen=True)
class LoadSample:
    """The load in one stretch of time. Requests that were refused for want of the token do not count."""

    age: float
    """Seconds from its end to the report."""
    seconds: float
    requests: int
    """How many arrived."""
    in_flight: float
    """How many were open on average, with those that waited for a replica."""


@dataclass(frozen=True)
class FrontReport:
    revision: str | None
    """None until it has a config."""
    replicas: Mapping[int, ReplicaHealth] = field(default_factory=dict)
    load: tuple[LoadSample, ...] = ()
    """Oldest first. It covers only the time in which the front has run."""
    waiting: int = 0
    """The requests that wait for a replica now."""
    problem: str | None = None
    """Why it does not serve, or why its latest config is not in effect."""
