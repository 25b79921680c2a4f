"""Whose turn it is to launch, when clusters want the same nodes or room under the same limit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from skyiac.compiler.model.task import DEFAULT_PRIORITY
from skyiac.compiler.plan import Offer, Plan
from skyiac.lifecycle.backoff import backoff_left
from skyiac.lifecycle.phase import Incomplete, Launching, Pending, Phase, Stopping
from skyiac.lifecycle.pipeline import next_stage
from skyiac.state.plan_summary import PlanSummary

MOST_AT_ONCE = 8
"""How many queued launches may be under way. No other counts, or slow ones would keep clusters from recovering."""
_LONGEST_PREVIEW_SECONDS = 120


class Progress(Enum):
    DUE = auto()
    """It is launched as soon as it is its turn."""
    LAUNCHING = auto()
    BACKOFF = auto()


@dataclass(frozen=True)
class Claim:
    """What a launch would add under one limit."""

    limit: str
    amount: float
    free: float
    """What the clusters that exist have left of the limit."""
    refusal: str | None = None
    """Why the limit does not allow it now, if it does not."""
    can_fit: bool = True
    """Whether the limit would allow it if no other cluster existed."""

    def at_most_free(self) -> "Claim":
        """Returns the claim of a launch that can do with less than it asks for."""
        free = max(self.free, 0)
        return Claim(self.limit, min(self.amount, free), free)


@dataclass(frozen=True)
class Contender:
    """A cluster that needs nodes."""

    name: str
    priority: float
    capacity: frozenset[tuple[str, str | None, str | None]]
    """Each cloud, region and kind of accelerator on which it may be placed."""
    queued_at: float | None = None
    """None for a cluster that is past the launch queue, such as one that is being recovered."""
    progress: Progress = Progress.DUE
    is_short: bool = False
    """Whether its capacity is known to be scarce."""
    claims: tuple[Claim, ...] = ()
    service: str | None = None
    """The service whose replica it is."""

    @classmethod
    def of(cls, plan: Plan, fallbacks: Sequence[Plan | Offer]) -> "Contender":
        places = (each.placement for each in (plan, *fallbacks))
        capacity = frozenset(
            (place.cloud, place.region, next(iter(place.accelerators or ()), None)) for place in places
        )
        priority = min((job.priority for job in plan.jobs), default=DEFAULT_PRIORITY)
        return cls(plan.name, priority, capacity, service=plan.replica.service if plan.replica else None)

    @property
    def rank(self) -> tuple[float, float, str]:
        return self.priority, -math.inf if self.queued_at is None else self.queued_at, self.name

    def is_behind(self, other: "Contender") -> bool:
        """Whether `other` gets the nodes that both may want first. Equals go side by side until those are scarce."""
        if self.service and self.service == other.service:  # An on-demand replica is there because spot ones wait.
            return False
        is_older = self.queued_at is not None and other.is_short and other.rank < self.rank
        return (other.priority < self.priority or is_older) and not other.capacity.isdisjoint(self.capacity)


@dataclass(frozen=True)
class Hold:
    """Why it is not a cluster's turn."""

    reason: str
    is_brief: bool = False
    """Whether it waits only for launches that are under way."""


def find_holds(contenders: Iterable[Contender]) -> dict[str, Hold]:
    """Returns, by name, what holds each cluster back. One that is due and has no entry is to be launched now."""
    ranked = sorted(contenders, key=lambda each: each.rank)
    queue, holds = _Queue(), {}
    for each in (each for each in ranked if each.progress is Progress.LAUNCHING):
        queue.launching += each.queued_at is not None
        queue.reserve(each)
    for each in ranked:
        if each.progress is Progress.LAUNCHING:
            queue.want_nodes(each, is_moving=True)
        elif hold := queue.add(each):
            holds[each.name] = hold
    return holds


@dataclass
class _Queue:
    """What the contenders so far have claimed. They are added in order of rank."""

    launching: int = 0
    reserved: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The room under each limit that is taken by launches which are under way, or next."""
    last_to_reserve: dict[str, Contender] = field(default_factory=dict)
    first_without_room: dict[str, tuple[Contender, bool]] = field(default_factory=dict)
    """For each limit, who waits for room under it, and whether only briefly."""
    wanting_nodes: list[tuple[Contender, bool]] = field(default_factory=list)
    """Each with whether it is under way, or next."""

    def add(self, each: Contender) -> Hold | None:
        if hold := self._hold_for_room(each):
            return hold  # It keeps nobody from nodes: they may be needed to finish the work that frees its room.
        ahead = [(other, is_moving) for other, is_moving in self.wanting_nodes if each.is_behind(other)]
        is_moving = each.progress is Progress.DUE and all(is_moving for _, is_moving in ahead)
        is_short = each.is_short or any(other.is_short for other, _ in ahead)
        self.want_nodes(replace(each, is_short=is_short), is_moving=is_moving)
        if is_moving:
            self.reserve(each)
        if ahead:
            return _behind(min(ahead, key=lambda one: one[1])[0], is_brief=is_moving)
        if not is_moving or each.queued_at is None:
            return None
        if self.launching >= MOST_AT_ONCE:
            return Hold(f"{self.launching} queued launches are under way, which is the most at once", is_brief=True)
        self.launching += 1
        return None

    def want_nodes(self, each: Contender, *, is_moving: bool) -> None:
        self.wanting_nodes.append((each, is_moving))

    def reserve(self, each: Contender) -> None:
        for claim in each.claims:
            self.reserved[claim.limit] += claim.amount
            self.last_to_reserve[claim.limit] = each

    def _has_room(self, claim: Claim) -> bool:
        return round(claim.amount + self.reserved[claim.limit] - claim.free, 6) <= 0

    def _hold_for_room(self, each: Contender) -> Hold | None:
        if too_big := next((claim.refusal for claim in each.claims if not claim.can_fit), None):
            return Hold(too_big)  # Others would wait behind it for ever.
        ahead = [
            self.first_without_room[claim.limit] for claim in each.claims if claim.limit in self.first_without_room
        ]
        lacking = [claim for claim in each.claims if claim.refusal or not self._has_room(claim)]
        refusal = next((claim.refusal for claim in lacking if claim.refusal), None)
        is_brief = not refusal and all(is_brief for _, is_brief in ahead)
        for claim in lacking:
            self.first_without_room.setdefault(claim.limit, (each, is_brief))
        behind = _behind(min(ahead, key=lambda one: one[1])[0], is_brief=is_brief) if ahead else None
        if refusal:
            return Hold(f"{refusal}; {behind.reason}" if behind else refusal)
        if behind:
            return behind
        return _behind(self.last_to_reserve[lacking[0].limit], is_brief=True) if lacking else None


def _behind(other: Contender, *, is_brief: bool) -> Hold:
    return Hold(f"it is behind {other.name} (priority {other.priority:g})", is_brief)


def progress_of(plan: PlanSummary, phase: Phase, locked_for: float | None, now: float) -> Progress | None:
    """Returns how far some command is with launching a cluster, or None if none is. `locked_for` is in seconds."""
    if isinstance(phase, Pending):
        if locked_for is not None and (phase.is_begun or locked_for < _LONGEST_PREVIEW_SECONDS):
            return Progress.LAUNCHING
        if phase.errors or locked_for is not None:  # Others must not wait for what a person has to mend, or answer.
            return None
        return Progress.BACKOFF if backoff_left(phase, now) else Progress.DUE
    if locked_for is not None:
        if isinstance(phase, Incomplete | Launching | Stopping):
            return None if plan.stopped else Progress.LAUNCHING
        # After that time, its command is waiting for somebody's answer.
        return Progress.LAUNCHING if locked_for < _LONGEST_PREVIEW_SECONDS else None
    if next_stage(plan, phase):
        return Progress.DUE
    return Progress.BACKOFF if isinstance(phase, Launching) and phase.is_being_tried(now) else None
