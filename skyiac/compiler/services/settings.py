"""Lowers the keys of `service` that the front and the autoscaler read."""

import json
import re
from collections.abc import Mapping, Sequence

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.service import ReadinessProbe, ReplicaPolicy, Service
from skyiac.compiler.plan import Placement, ProbePlan, ScalingPlan

_CREDENTIAL_HEADER = re.compile(r"authorization|(?:.*[-_])?api[-_]?key", re.IGNORECASE)
_OF_AUTOSCALER = (
    "target_qps_per_replica", "target_in_flight_per_replica", "upscale_delay_seconds", "downscale_delay_seconds",
)  # fmt: skip


def lower_probe(probe: ReadinessProbe | None, secrets: Sequence[str]) -> ProbePlan:
    if probe is None:
        return ProbePlan()
    body = None if probe.post_data is None else json.dumps(probe.post_data, ensure_ascii=False)
    texts = " ".join([probe.path, body or "", *probe.headers, *probe.headers.values()])
    return ProbePlan(
        path=probe.path,
        body=body,
        headers=probe.headers,
        secrets=tuple(name for name in secrets if f"${{{name}}}" in texts),
        timeout=probe.timeout_seconds,
        interval=probe.endpoint_probe_interval_seconds,
        initial_delay=probe.initial_delay_seconds,
        failure_timeout=probe.consecutive_failure_threshold_timeout,
    )


def has_token(service: Service, diagnostics: Diagnostics) -> bool:
    """Return whether the front asks for a token. A probe that sends a credential shows that the app checks its own."""
    headers = service.readiness_probe.headers if service.readiness_probe else {}
    header = next(filter(_CREDENTIAL_HEADER.fullmatch, headers), None)
    if service.auth is None and header:
        message = f"the front asks for no token: the probe's `{header}` header shows that the app checks its own"
        hint = "write `auth: token` if it does not, or `auth: none` to say that this is meant"
        diagnostics.note(service.span("readiness_probe", "headers", header), "no-token", message, hint)
    return service.auth == "token" or (service.auth is None and not header)


def lower_scaling(service: Service) -> ScalingPlan:
    """Return the scaling as the file has it. `for_placements` fits it to the templates."""
    if (policy := service.replica_policy) is None:
        count = 1 if service.replicas is None else service.replicas
        return ScalingPlan(min_replicas=count, max_replicas=count)
    return ScalingPlan(
        min_replicas=policy.min_replicas,
        max_replicas=policy.max_replicas or policy.min_replicas,
        target_qps=policy.target_qps_per_replica,
        target_in_flight=policy.target_in_flight_per_replica,
        overprovision=policy.num_overprovision or 0,
        upscale_delay=policy.upscale_delay_seconds,
        downscale_delay=policy.downscale_delay_seconds,
        base_on_demand=policy.base_ondemand_fallback_replicas or 0,
        dynamic_on_demand=policy.dynamic_ondemand_fallback,
        spreads_spot=policy.spot_placer is not None,
    )


def note_unused(scaling: ScalingPlan, policy: ReplicaPolicy | None, diagnostics: Diagnostics) -> None:
    """Note the autoscaler's keys in a service of a fixed size. A map of rates still weighs its replicas."""
    for key in _OF_AUTOSCALER:
        if policy and scaling.is_fixed and key in policy.given and not isinstance(getattr(policy, key), dict):
            message = f"`{key}` has no effect: the service has a fixed number of replicas"
            diagnostics.note(policy.span(key), "ignored-key", message, "put `max_replicas` above `min_replicas`")


def for_placements(
    scaling: ScalingPlan, placements: Sequence[Placement], policy: ReplicaPolicy | None, diagnostics: Diagnostics
) -> ScalingPlan:
    """Return the scaling with a rate for each placement's accelerator, and no spot settings if none is spot."""
    if not any(each.use_spot for each in placements):
        scaling = scaling.model_copy(update={"base_on_demand": 0, "dynamic_on_demand": False, "spreads_spot": False})
    if not (policy and isinstance(rates := scaling.target_qps, dict)):
        return scaling
    found, least = {}, min(rates.values())
    for accelerator in map(accelerator_of, placements):
        if (rate := _rate_of(accelerator, rates)) is None:
            message = f"there is no rate for a replica with {accelerator or 'no accelerator'}, so it has {least:g}"
            diagnostics.warning(policy.span("target_qps_per_replica"), "missing-rate", message, "add it to the map")
        found[accelerator] = rate or least
    by_accelerator = {name: rate for name, rate in found.items() if name}
    return scaling.model_copy(update={"target_qps": by_accelerator or least})


def accelerator_of(placement: Placement) -> str | None:
    return next((f"{name}:{count:g}" for name, count in (placement.accelerators or {}).items()), None)


def _rate_of(accelerator: str | None, rates: Mapping[str, float]) -> float | None:
    """Return the rate of `NAME:COUNT`, or else that of `NAME` with any count."""
    wanted, by_key = (accelerator or "").lower(), {key.lower(): rate for key, rate in rates.items()}
    name = wanted.partition(":")[0]
    keys = [wanted, name, *(key for key in by_key if key.partition(":")[0] == name)]
    return next((by_key[key] for key in keys if key in by_key), None)
