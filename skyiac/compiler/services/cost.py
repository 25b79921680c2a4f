"""The cost of a service at its smallest and its largest."""

from collections.abc import Sequence

from skyiac.compiler.plan import Cost, Plan, ScalingPlan


def min_cost(front: Cost, templates: Sequence[Plan], scaling: ScalingPlan) -> Cost:
    """Return the cost of the fewest replicas, each at its preferred placement."""
    counted = preferred_mix(templates, scaling, scaling.fewest)
    return _sum([(front, 1), *((template.cost, count) for template, count in counted)])


def preferred_mix(templates: Sequence[Plan], scaling: ScalingPlan, count: int) -> list[tuple[Plan, int]]:
    """Return the templates that `count` replicas take while there is capacity, and how many take each."""
    on_demand = min(scaling.base_on_demand, count - scaling.overprovision)
    fallback = next((each for each in templates if not each.placement.use_spot), templates[0])
    return [(fallback, on_demand), (templates[0], count - on_demand)]


def max_cost(front: Cost, templates: Sequence[Plan], scaling: ScalingPlan) -> Cost:
    """Return the cost of the most replicas, each at the most expensive placement of its kind.

    A dynamic fallback bills beside the spot replica for which it stands in, until that is ready.
    """
    spot = [each.cost for each in templates if each.placement.use_spot]
    ordinary = [each.cost for each in templates if not each.placement.use_spot]
    if not (spot and ordinary and scaling.has_on_demand):
        return _sum([(front, 1), (_highest([*spot, *ordinary]), scaling.most)])
    base = min(scaling.base_on_demand, scaling.max_replicas)
    on_demand = scaling.max_replicas if scaling.dynamic_on_demand else base
    return _sum([(front, 1), (_highest(spot), scaling.most - base), (_highest(ordinary), on_demand)])


def _highest(costs: Sequence[Cost]) -> Cost:
    return max(costs, key=lambda cost: (cost.comparable is None, cost.hourly is None, cost.comparable or 0))


def _sum(counted: Sequence[tuple[Cost, int]]) -> Cost:
    costs = [(cost, count) for cost, count in counted if count]
    if any(cost.comparable is None for cost, _ in costs):
        return Cost()
    total = round(sum((cost.comparable or 0) * count for cost, count in costs), 6)
    return Cost(of_nodes=total) if any(cost.hourly is None for cost, _ in costs) else Cost(hourly=total)
