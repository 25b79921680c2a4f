"""What a preview says. These types are public."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple

from skyiac.compiler.credentials import mask_credentials
from skyiac.compiler.diagnostics import Diagnostic
from skyiac.lifecycle.limits import LimitTotal

Op = Literal["create", "update", "replace", "delete"]


class Loss(str, Enum):
    """What a change would destroy. The values complete "it loses", and saved plans store them."""

    RESULTS = "whatever jobs have left on its disk"
    DATA = "all the data in it"
    WORK = "the progress of unfinished jobs, since it restarts the node"
    JOBS = "the progress of any job that runs on it"
    SCRATCH = "all that is on its instance disks, which are blank after a stop"
    BUCKET_DATA = "all its objects, if this cluster made it"
    AUTODOWN = "whatever jobs have left on the nodes, which autodown removes"
    AUTOSTOP_SCRATCH = "all that is on the instance disks, which autostop wipes"
    TIME_LIMIT = "the progress of unfinished jobs, which the time limit stops"
    INLINE_VOLUME = "whatever jobs have left in the inline volume"
    UNMOUNTED = "the progress of unfinished jobs, whose mount is taken away"
    REFETCHED = "the data of unfinished jobs, which another download or copy replaces"
    CANCELLED = "the progress of the running job, which is cancelled"
    OVERWRITTEN = "the files that are overwritten"
    MISSING_VOLUME = "the lost volume for good: an empty one takes its place"
    DELETED_DATA = "all the data that was in it"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Change:
    stack: str
    op: Op
    type: str
    name: str
    reasons: tuple[str, ...] = ()
    loss: Loss | None = None
    """What would be lost."""

    @property
    def loses_data(self) -> bool:
        return self.loss is not None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "reasons": list(self.reasons),
            "loss": self.loss and self.loss.value,
            "loses_data": self.loses_data,
        }


@dataclass(frozen=True)
class ServicePreview:
    """A service after the change. Its stack's cost is that of its front and `min_replicas`."""

    version: int
    min_replicas: int
    max_replicas: int
    max_hourly: float | None
    update: Literal["rolling", "blue_green"] | None
    """How its replicas are replaced, or None if they are not."""


@dataclass(frozen=True)
class StackPreview:
    name: str
    kind: Literal["cluster", "volume"]
    file: str | None
    """The stack's file, or None if it is pruned."""
    summary: str
    """Where it is and how big, for people."""
    changes: tuple[Change, ...]
    hourly_before: float | None
    hourly_after: float | None
    notes: tuple[str, ...] = ()
    fallbacks: tuple[str, ...] = ()
    """The next best placements."""
    service: ServicePreview | None = None
    secrets: tuple[str, ...] = ()
    """The names of those that it takes. This, `uploads` and `exposure` are text for people."""
    uploads: tuple[str, ...] = ()
    exposure: tuple[str, ...] = ()
    """Its open ports, and who may connect."""
    max_hourly: float | None = None
    """The most that policy lets it cost."""

    @property
    def noun(self) -> str:
        return "service" if self.service else self.kind


@dataclass(frozen=True)
class Orphan:
    """A stack of the directory that none of its files names any more."""

    name: str
    kind: Literal["cluster", "volume"]
    file: str
    hourly_cost: float | None
    hint: str


class Redaction(NamedTuple):
    """The arguments of `re.sub` that take a value out of a preview's text."""

    pattern: str
    replacement: str


@dataclass(frozen=True)
class Preview:
    stacks: tuple[StackPreview, ...]
    orphans: tuple[Orphan, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    """Warnings and notes about the files."""
    limits: tuple[LimitTotal, ...] = ()
    """The totals that `policy.total` and `policy.per_user` bound."""
    _redactions: tuple[Redaction, ...] = field(default=(), repr=False, compare=False)

    def redact(self, text: str) -> str:
        """Returns a text of this preview without the values from flags and env files, so that it can be published."""
        for pattern, replacement in self._redactions:
            text = re.sub(pattern, replacement, text)
        return mask_credentials(text)

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(change for stack in self.stacks for change in stack.changes)

    @property
    def hourly_before(self) -> float | None:
        """The cost in US dollars, or None if any part is unknown. Orphans count: they bill until they are pruned."""
        return total([*(stack.hourly_before for stack in self.stacks), *(each.hourly_cost for each in self.orphans)])

    @property
    def hourly_after(self) -> float | None:
        return total([*(stack.hourly_after for stack in self.stacks), *(each.hourly_cost for each in self.orphans)])

    @property
    def max_hourly_after(self) -> float | None:
        """The same, with each service at its largest."""
        costs = (stack.service.max_hourly if stack.service else stack.hourly_after for stack in self.stacks)
        return total([*costs, *(each.hourly_cost for each in self.orphans)])

    def to_json(self) -> dict[str, Any]:
        stacks = [{key: value for key, value in asdict(stack).items() if key != "changes"} for stack in self.stacks]
        return {
            "changes": [change.to_json() for change in self.changes],
            "cost": {
                "hourly_before": self.hourly_before,
                "hourly_after": self.hourly_after,
                "max_hourly_after": self.max_hourly_after,
            },
            "limits": [each.to_json() for each in self.limits],
            "stacks": stacks,
            "orphans": [asdict(orphan) for orphan in self.orphans],
            "diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics],
        }


def total(costs: Iterable[float | None]) -> float | None:
    known = []
    for cost in costs:
        if cost is None:
            return None
        known.append(cost)
    return round(sum(known), 6)
