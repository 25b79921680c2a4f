"""A task's `service` and `pool`."""

import json
from typing import Annotated, Any, Literal

from skyiac.compiler.model.base import REQUIRED, BadValueError, Model, Parsed, key
from skyiac.compiler.model.values import choice, free_form, text_means

Balancing = Literal["round_robin", "least_load", "instance_aware_least_load"]
SpotPlacer = Literal["dynamic_fallback"]
Auth = Literal["token", "none"]
UpdateMode = Literal["rolling", "blue_green"]
_MAX_WORKERS = 10_000


def _parse_post_data(value: object) -> Any:
    if isinstance(value, dict):
        return free_form(value)
    try:
        return json.loads(value if isinstance(value, str) else "")
    except (ValueError, RecursionError):
        raise BadValueError("must be a map or JSON text", "write `key: value` lines, indented under it") from None


def _parse_qps(value: object) -> object:
    rates = value.values() if isinstance(value, dict) else [value]
    if not all(isinstance(rate, int | float) and not isinstance(rate, bool) and rate >= 0 for rate in rates):
        raise BadValueError("must be a number, or a map from accelerator to number", "write `2.5`")
    return free_form(value)


class ReadinessProbe(Model):
    """The request that tells whether a replica is ready."""

    path: str = key("The path to request.", REQUIRED)
    initial_delay_seconds: float = key("How long a new replica may take.", 1200, ge=0)
    timeout_seconds: float = key("How long a request may take.", 15, ge=0)
    endpoint_probe_interval_seconds: float = key("The time between requests.", 10, ge=0)
    consecutive_failure_threshold_timeout: float = key("How long a replica may keep failing.", 180, ge=0)
    post_data: Annotated[Any, Parsed(_parse_post_data, {"type": ["object", "string"]})] = key("A body to POST.")
    headers: dict[str, str] = key("Headers of the request.", {})


class ReplicaPolicy(Model):
    """How the number of replicas follows the load."""

    min_replicas: int = key("The fewest replicas.", REQUIRED, ge=0)
    max_replicas: int | None = key("The most replicas.", ge=0)
    target_qps_per_replica: Annotated[Any, Parsed(_parse_qps, {"type": ["number", "object"]})] = key(
        "Requests a second for each replica, or a map of them by accelerator."
    )
    target_in_flight_per_replica: float | None = key("Open requests for each replica.", gt=0)
    num_overprovision: int | None = key("Spare replicas.", ge=0)
    upscale_delay_seconds: float = key("The wait before adding a replica.", 300, ge=0)
    downscale_delay_seconds: float = key("The wait before removing one.", 1200, ge=0)
    base_ondemand_fallback_replicas: int | None = key("Replicas that never use spot.", ge=0)
    dynamic_ondemand_fallback: bool = key("Stand in for preempted replicas with on-demand ones.", False)
    spot_placer: Annotated[SpotPlacer, choice(SpotPlacer, any_case=True)] | None = key("How spot replicas are spread.")


class Tls(Model):
    """The load balancer's certificate."""

    keyfile: str = key("The private key.", REQUIRED)
    certfile: str = key("The certificate.", REQUIRED)


class LoadBalancer(Model):
    """The load balancer."""

    stream_timeout_seconds: float = key("How long a stream may be silent.", 120, ge=0)
    queue_timeout_seconds: float = key("How long a request waits for a replica, as when there is none.", 600, ge=0)
    port: int | None = key(
        "The endpoint's port. By default 30001, or on a shared host one derived from the name.", ge=1024, le=65535
    )


class Pool(Model):
    """A cluster of disposable workers, whose number can follow its queue. A worker is a node, and the head is one."""

    workers: int | None = key("A fixed number of workers.", ge=0, le=_MAX_WORKERS)
    min_workers: int | None = key("The fewest workers. By default `workers`, or else 1.", ge=0, le=_MAX_WORKERS)
    max_workers: int | None = key("The most workers.", ge=0, le=_MAX_WORKERS)
    queue_length_threshold: int | None = key("SkyPilot's. skyiac goes by what the waiting jobs ask for.", ge=1)
    upscale_delay_seconds: float = key("How long jobs wait before workers are added for them.", 300, ge=0, lt=1e9)
    downscale_delay_seconds: float = key("How long a worker is idle before it is removed.", 1200, ge=0, lt=1e9)

    @property
    def size_key(self) -> str:
        """The key that sets the largest size."""
        return self._first_of("max_workers", "workers", "min_workers")

    @property
    def min_key(self) -> str:
        """The key that sets the smallest size."""
        return self.size_key if self.max_workers is None else self._first_of("min_workers", "workers")

    @property
    def max_nodes(self) -> int:
        return getattr(self, self.size_key) or 1

    @property
    def min_nodes(self) -> int:
        return getattr(self, self.min_key) or 1

    def _first_of(self, *keys: str) -> str:
        return next((name for name in keys if getattr(self, name) is not None), "workers")


class Service(Model):
    """Replicas behind a load balancer."""

    readiness_probe: Annotated[ReadinessProbe, text_means("path")] | None = key("A path, or a map.")
    replicas: int | None = key("A fixed number of replicas.", ge=0)
    workers: int | None = key("SkyPilot's, for a pool. Write `pool` beside `resources` instead.", ge=0)
    replica_policy: ReplicaPolicy | None = key("How the number of replicas follows the load.")
    load_balancing_policy: Annotated[Balancing, choice(Balancing, any_case=True)] = key(
        "How requests are spread.", "least_load"
    )
    pool: Pool | None = key("SkyPilot's. Write `pool` beside `resources` instead.")
    ports: int | None = key(
        "The port that replicas serve on. By default the only one of `resources.ports`.", ge=1, le=65535
    )
    tls: Tls | None = key("The load balancer's certificate.")
    load_balancer: LoadBalancer = key("The load balancer.", LoadBalancer.model_construct())
    auth: Annotated[Auth, choice(Auth, any_case=True)] | None = key(
        "Whether the endpoint asks for a bearer token. It does by default, unless the probe sends a credential."
    )
    update: Annotated[UpdateMode, choice(UpdateMode, any_case=True)] = key(
        "Whether a new version takes traffic replica by replica, or all at once.", "rolling"
    )
