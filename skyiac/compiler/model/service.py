"""SkyPilot's `service` and `pool`. skyiac checks them, and runs the task as one replica."""

import json
from typing import Annotated, Any, Literal

from skyiac.compiler.model.base import REQUIRED, BadValueError, Model, Parsed, key
from skyiac.compiler.model.values import choice, free_form, text_means

Balancing = Literal["round_robin", "least_load", "instance_aware_least_load"]
SpotPlacer = Literal["dynamic_fallback"]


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
    consecutive_failure_threshold_timeout: float | None = key("How long a replica may keep failing.", ge=0)
    post_data: Annotated[Any, Parsed(_parse_post_data, {"type": ["object", "string"]})] = key("A body to POST.")
    headers: dict[str, str] = key("Headers of the request.", {})


class ReplicaPolicy(Model):
    """How the number of replicas follows the load."""

    min_replicas: int = key("The fewest replicas.", REQUIRED, ge=0)
    max_replicas: int | None = key("The most replicas.", ge=0)
    target_qps_per_replica: Annotated[Any, Parsed(_parse_qps, {"type": ["number", "object"]})] = key(
        "Requests a second for each replica, or a map of them by accelerator."
    )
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


class Pool(Model):
    """Workers that managed jobs share."""

    workers: int | None = key("A fixed number of workers.", ge=0)
    min_workers: int | None = key("The fewest workers.", ge=0)
    max_workers: int | None = key("The most workers.", ge=0)
    queue_length_threshold: int | None = key("Waiting jobs at which a worker is added.", ge=1)
    upscale_delay_seconds: float | None = key("The wait before adding a worker.", ge=0)
    downscale_delay_seconds: float | None = key("The wait before removing one.", ge=0)


class Service(Model):
    """Replicas behind a load balancer."""

    readiness_probe: Annotated[ReadinessProbe, text_means("path")] | None = key("A path, or a map.")
    replicas: int | None = key("A fixed number of replicas.", ge=0)
    workers: int | None = key("A fixed number of workers, in a pool.", ge=0)
    replica_policy: ReplicaPolicy | None = key("How the number of replicas follows the load.")
    load_balancing_policy: Annotated[Balancing, choice(Balancing, any_case=True)] = key(
        "How requests are spread.", "least_load"
    )
    pool: Pool | None = key("Run the replicas as a pool of workers.")
    ports: int | None = key("The port that replicas serve on.", ge=1, le=65535)
    tls: Tls | None = key("The load balancer's certificate.")
    load_balancer: LoadBalancer | None = key("The load balancer.")
