"""`policy.total` and `policy.per_user`: what a change adds to the backend's totals, and whether that is allowed."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Limits = Mapping[str, float]
"""Limits by their key under `policy`, such as `total.clusters`."""

MONTHLY_COST = "monthly_cost"
HOURLY_COST = "hourly_cost"
_MEASURES = (HOURLY_COST, MONTHLY_COST, "accelerators", "clusters")
_KEYS = tuple(f"{scope}.{measure}" for scope in ("total", "per_user") for measure in _MEASURES)


@dataclass(frozen=True)
class Usage:
    """What one stack counts for. It is stored in reservations: a field may be added, with a default."""

    user: str
    hourly_cost: float = 0
    """The part of its cost that is known."""
    unpriced: int = 0
    """How many parts of it have no known price. Its storage is one, and so is each running node."""
    accelerators: float = 0
    clusters: int = 0

    def at_least(self, other: "Usage") -> "Usage":
        """Returns the larger of each amount, for the user of `self`."""
        amounts = {name: max(value, getattr(other, name)) for name, value in vars(self).items() if name != "user"}
        return Usage(self.user, **amounts)

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        amounts = {name: value + times * getattr(other, name) for name, value in vars(self).items() if name != "user"}
        return Usage(self.user, **amounts)


Usages = Mapping[str, Usage]
"""Usage by stack, such as `cluster train`."""


@dataclass(frozen=True)
class MonthSpend:
    """What one stack, live or ended, has cost one user in this calendar month."""

    stack: str
    user: str
    amount: float
    is_complete: bool = True


@dataclass(frozen=True)
class Demand:
    """A change to some stacks, and the limits that it is held to."""

    user: str
    """Who asks for it. A stack may count for another user."""
    limits: Limits
    before: Usages
    after: Usages
    later_stages: Usages = field(default_factory=dict)
    """The stages of its pipelines that are still to come. They need no room yet, but each must fit by itself."""
    stored: Collection[str] = ()
    """The keys of the limits that are lower in a stack's record than in the config here."""

    @property
    def growing(self) -> dict[str, Usage]:
        """The stacks that take more of anything than they did, and the most that each takes during the change."""
        peaks = {stack: after.at_least(self.before.get(stack, after)) for stack, after in self.after.items()}
        return {stack: peak for stack, peak in peaks.items() if grows(self.before.get(stack), self.after[stack])}


@dataclass(frozen=True)
class LimitTotal:
    """A total against its limit, before and after a change. This type is public."""

    key: str
    """The limit's key under `policy`."""
    user: str | None
    """Whose total it is, or None for the whole backend's."""
    limit: float
    before: float
    after: float
    is_complete: bool
    """False if some price is unknown. `before` and `after` are then lower bounds."""
    refuses: bool
    """Whether the change adds to the total, and the limit does not allow that."""
    others: Mapping[tuple[str, str], float] = field(default_factory=dict, repr=False, compare=False)
    """What each stack outside the change counts for, by stack and user. For a monthly limit, what each has spent."""
    stage: str | None = None
    """Set if this is only the usage of that later stage of a pipeline, which is too large by itself."""
    is_stored: bool = False
    """Whether the limit is the one that the change was approved under, and not that of the config here."""

    @property
    def measure(self) -> str:
        return self.key.partition(".")[2]

    @property
    def alone(self) -> float:
        """What the stacks of the change count for after it."""
        return round(self.after - sum(self.others.values()), 5)

    @property
    def can_never_fit(self) -> bool:
        """Whether the change would be refused even if nothing else ran, in any month."""
        return self.refuses and (not self.limit or (self.measure != MONTHLY_COST and self.alone > self.limit))

    def to_json(self) -> dict[str, Any]:
        before, after = (self.before, self.after) if self.is_complete else (None, None)
        amounts = {"limit": self.limit, "before": before, "after": after, "at_least": self.after}
        return {"key": f"policy.{self.key}", "user": self.user, **amounts, "refuses": self.refuses, "stage": self.stage}


def tightest(all_limits: Iterable[Limits]) -> dict[str, float]:
    """Returns the lowest value of each limit."""
    given = list(all_limits)
    values = {key: [limits[key] for limits in given if key in limits] for key in _KEYS}
    return {key: min(found) for key, found in values.items() if found}


def has_monthly(limits: Limits) -> bool:
    return any(key.endswith(MONTHLY_COST) for key in limits)


def grows(before: Usage | None, after: Usage) -> bool:
    """Whether a stack adds to any total. All that it uses is new to a user who takes it over."""
    held = before if before and before.user == after.user else Usage(after.user)
    return held.at_least(after) != held


def totals_for(demand: Demand, backend: Usages, month: Collection[MonthSpend] = ()) -> list[LimitTotal]:
    """Returns each total that a limit of `demand` bounds. `backend` has every stack's usage, reservations included."""
    # A stack that is deleted frees only what it still uses: it may have autostopped, and its room gone to another.
    removed = {stack: backend[stack] for stack in demand.before.keys() - demand.after.keys() if stack in backend}
    demand = replace(demand, before={**demand.before, **removed})
    changed = demand.before.keys() | demand.after.keys()
    others = {stack: usage for stack, usage in backend.items() if stack not in changed}
    users = sorted({usage.user for usage in demand.after.values()} or {demand.user})
    totals = [
        replace(_total(key, user, demand, others, month), is_stored=key in demand.stored)
        for key in demand.limits
        for user in ([None] if key.startswith("total.") else users)
    ]
    for stage, usage in demand.later_stages.items():
        alone = totals_for(Demand(usage.user, demand.limits, {}, {stage: usage}), {})
        totals += [replace(total, stage=stage) for total in alone if total.refuses]
    return totals


def monthly_total(key: str, limit: float, user: str | None, month: Iterable[MonthSpend], *, adds: bool) -> LimitTotal:
    """Returns this month's spend against a limit. Once that is reached, nothing may add to the hourly cost."""
    counted = [each for each in month if user in (None, each.user)]
    by_stack: dict[tuple[str, str], float] = {}
    for each in counted:
        by_stack[each.stack, each.user] = by_stack.get((each.stack, each.user), 0) + each.amount
    spent, is_complete = round(sum(by_stack.values()), 6), all(each.is_complete for each in counted)
    return LimitTotal(key, user, limit, spent, spent, is_complete, adds and spent >= limit, by_stack)


def _total(key: str, user: str | None, demand: Demand, others: Usages, month: Iterable[MonthSpend]) -> LimitTotal:
    limit, measure = demand.limits[key], key.partition(".")[2]

    def amounts(usages: Usages, name: str) -> dict[tuple[str, str], float]:
        return {(stack, each.user): getattr(each, name) for stack, each in usages.items() if user in (None, each.user)}

    def total(name: str, *all_usages: Usages) -> float:
        return round(sum(amount for usages in all_usages for amount in amounts(usages, name).values()), 6)

    def rises(name: str) -> bool:
        return total(name, demand.after) > total(name, demand.before)

    if measure == MONTHLY_COST:
        return monthly_total(key, limit, user, month, adds=rises(HOURLY_COST) or rises("unpriced"))
    before, after = total(measure, others, demand.before), total(measure, others, demand.after)
    is_cost = measure == HOURLY_COST
    # An unknown price is more than nothing, so it does not fit where nothing is left.
    refuses = (rises(measure) and after > limit) or (is_cost and rises("unpriced") and after >= limit)
    is_complete = not (is_cost and total("unpriced", others, demand.before, demand.after))
    return LimitTotal(key, user, limit, before, after, is_complete, refuses, amounts(others, measure))
