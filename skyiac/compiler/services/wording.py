"""Short descriptions of a service's plan."""

from collections.abc import Iterator

from skyiac.compiler.plan import Cost, Offer, Plan, ScalingPlan, ServicePlan
from skyiac.compiler.wording import describe_offer, describe_placement
from skyiac.text import plural


def summarise_service(service: ServicePlan) -> str:
    scaling = service.scaling
    count = plural(scaling.most, "replica") if scaling.is_fixed else f"{scaling.fewest} to {scaling.most} replicas"
    return f"{count} of {describe_placement(service.templates[0].placement)}"


def describe_cost(service: ServicePlan) -> str:
    """Return the cost of the front and the replicas together, at the minimum and at the maximum."""
    scaling = service.scaling
    least = f"{_money(service.min_cost)} with {plural(scaling.fewest, 'replica')}"
    if scaling.is_fixed and service.min_cost == service.max_cost:
        return least
    return f"{least}, and at most {_money(service.max_cost)} with " + (
        "their fallbacks" if scaling.is_fixed else plural(scaling.most, "replica")
    )


def describe_front(plan: Plan) -> str:
    assert plan.service
    scheme, access = "https" if plan.service.has_tls else "http", "a token" if plan.service.has_token else "no token"
    return f"{_offer(plan)}; {scheme} on port {plan.service.port}, with {access}"


def describe_scaling(scaling: ScalingPlan) -> Iterator[str]:
    if not scaling.is_fixed:
        rates, targets = scaling.target_qps, []
        if isinstance(rates, dict):
            targets.append(" or ".join(f"{rate:g} requests a second on {name}" for name, rate in rates.items()))
        elif rates:
            targets.append(f"{rates:g} requests a second")
        if scaling.target_in_flight:
            targets.append(f"{scaling.target_in_flight:g} open requests")
        delays = f"added after {scaling.upscale_delay:g} s and removed after {scaling.downscale_delay:g} s"
        yield f"a replica for each {' and each '.join(targets)}, {delays}"
    if scaling.base_on_demand:
        yield f"{plural(scaling.base_on_demand, 'replica')} on demand, and the rest on spot"
    if scaling.dynamic_on_demand:
        yield "an on-demand replica stands in for each spot one that is not ready"


def describe_fallbacks(service: ServicePlan) -> list[str]:
    """Return the other placements that a replica may take. Those on a pool differ only by host, and are named once."""
    return list(dict.fromkeys(map(_offer, service.templates)))[1:]


def _offer(plan: Plan) -> str:
    return describe_offer(Offer(placement=plan.placement, cost=plan.cost))


def _money(cost: Cost) -> str:
    return "an unknown cost" if cost.hourly is None else f"${cost.hourly:,.2f}/h"
