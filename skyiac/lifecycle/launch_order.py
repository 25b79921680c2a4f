"""Whose turn it is to launch, when clusters may want the same nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skyiac.compiler.model.task import DEFAULT_PRIORITY
from skyiac.compiler.plan import Plan
from skyiac.lifecycle.phase import Incomplete, Launching, Phase, Stopping
from skyiac.state.plan_summary import PlanSummary

_ABANDONED_SECONDS = 3600
_LONGEST_PREVIEW_SECONDS = 120


@dataclass(frozen=True)
class Contender:
    """A cluster that needs nodes."""

    name: str
    priority: float
    capacity: frozenset[tuple[str, str | None]]
    """Each cloud and kind of accelerator on which it may be placed."""

    @classmethod
    def of(cls, plan: Plan, fallbacks: Sequence[Plan]) -> "Contender":
        places = (each.placement for each in (plan, *fallbacks))
        capacity = frozenset((place.cloud, next(iter(place.accelerators or ()), None)) for place in places)
        return cls(plan.name, min((job.priority for job in plan.jobs), default=DEFAULT_PRIORITY), capacity)

    def is_behind(self, other: "Contender") -> bool:
        """Whether `other` is more urgent, and may want the same nodes."""
        return other.priority < self.priority and not other.capacity.isdisjoint(self.capacity)

    def first_ahead(self, others: Iterable["Contender"]) -> "Contender | None":
        return min(filter(self.is_behind, others), key=lambda each: (each.priority, each.name), default=None)


def is_contending(plan: PlanSummary, phase: Phase, locked_for: float | None, now: float) -> bool:
    """Whether some command is launching a cluster, or soon will again. `locked_for` is in seconds."""
    if locked_for is not None:
        if isinstance(phase, Incomplete | Launching | Stopping):
            return not plan.stopped
        return locked_for < _LONGEST_PREVIEW_SECONDS  # After that, its command is waiting for somebody's answer.
    return isinstance(phase, Launching) and now < phase.tried_at + _ABANDONED_SECONDS
