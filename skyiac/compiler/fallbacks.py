"""Whole plans for the places to which `watch` may move a cluster, since it has no file to compile."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.lowering import compile_cluster
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.placement import World
from skyiac.compiler.plan import Cost, Plan


def fallbacks_of(plan: Plan, loaded: Loaded, world: World) -> Iterator[Plan]:
    """The runners-up that cost no more than was approved, and that the policy allows; then `plan`, to come back to."""
    has_ceiling = all(each.max_hourly_cost for task in loaded.tasks for each in task.candidates)
    approved = [offer for offer in plan.runners_up if has_ceiling or _is_within(offer.cost, plan.cost)]
    for offer in approved:
        with suppress(InvalidInputError):
            yield compile_cluster(loaded, plan.name, replace(world, kept=offer.placement)).plan
    if approved:
        yield plan


def _is_within(cost: Cost, approved: Cost) -> bool:
    return cost.hourly is not None and cost.hourly <= (approved.hourly or 0)
