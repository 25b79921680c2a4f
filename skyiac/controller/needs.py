"""What a look at one cluster comes to, and whose turn it is when capacity is short."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from skyiac.compiler.model.task import DEFAULT_PRIORITY
from skyiac.compiler.plan import Plan
from skyiac.deploy.clusters.status import unfinished_attempts
from skyiac.state.state import StackState

Verdict = Literal["well", "at-rest", "waiting", "failed", "stuck"]
"""What `failed` is tried again, and what is `stuck` needs a person."""

_FIRST_BACKOFF_SECONDS = 15
_LONGEST_BACKOFF_SECONDS = 300
_GIVEN_UP_SECONDS = 3600


@dataclass(frozen=True)
class Report:
    name: str
    verdict: Verdict
    message: str | None = None
    """None when there is nothing to say."""
    is_launched: bool = False
    """It has just been given nodes, which stay awake for a while, for whoever is to follow its job."""

    @property
    def gist(self) -> str | None:
        """The message without a countdown, to tell news from what was said before."""
        return self.message and self.message.partition("; the next is in")[0]


@dataclass(frozen=True)
class Launch:
    """A cluster that needs nodes."""

    state: StackState
    plan: Plan
    reason: str

    @property
    def name(self) -> str:
        return self.state.id.name

    @property
    def priority(self) -> float:
        return min((job.priority for job in self.plan.jobs), default=DEFAULT_PRIORITY)

    @property
    def failures(self) -> int:
        """Of earlier attempts, in a row."""
        return unfinished_attempts(self.state)

    def backoff_left(self, now: float) -> float:
        if not (self.failures and self.state.record):
            return 0
        backoff = min(_FIRST_BACKOFF_SECONDS << min(self.failures - 1, 16), _LONGEST_BACKOFF_SECONDS)
        left = self.state.record.tried_at + backoff - now
        return left if 0 < left <= 2 * backoff else 0  # Another machine's clock may be far ahead.

    def is_pursued(self, now: float) -> bool:
        """One that nobody has tried to launch for an hour must not hold others back for ever."""
        return bool(self.failures and self.state.record and now < self.state.record.tried_at + _GIVEN_UP_SECONDS)

    def is_behind(self, other: "Launch") -> bool:
        """Whether that is more urgent, and may want the same nodes."""
        return other.priority < self.priority and not other._capacity.isdisjoint(self._capacity)

    def first_ahead(self, others: Iterable["Launch"]) -> "Launch | None":
        return min(filter(self.is_behind, others), key=lambda each: (each.priority, each.name), default=None)

    @cached_property
    def _capacity(self) -> set[tuple[str, str | None]]:
        """Each cloud and kind of accelerator on which it may be placed."""
        stored = self.state.record.fallbacks if self.state.record else []
        plans = [self.plan.to_json(), *(each for each in stored if each["stage"] == self.plan.stage)]
        places = (each["placement"] for each in plans)
        return {(place["cloud"], next(iter(place["accelerators"] or ()), None)) for place in places}
