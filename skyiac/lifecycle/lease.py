"""Which controller holds a backend's lease."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal

from skyiac.errors import refuse_if_newer

Mode = Literal["background", "foreground", "hosted"]

_FORMAT = 1
_PRECEDENCE = {"background": 0, "foreground": 1, "hosted": 2}
_MOST_CLOCK_SKEW_SECONDS = 900
_LONGEST_SECONDS = 3600
_LATEST_TIME = 2**36


@dataclass(frozen=True)
class Controller:
    id: str
    """Random for each process."""
    mode: Mode
    version: str
    user: str
    host: str
    pid: int

    @property
    def account(self) -> str:
        return f"{self.user}@{self.host}"

    def outranks(self, other: "Controller") -> bool:
        """A newer release goes first. Among equals, the one that is most likely to stay on or to be read does."""
        return self._rank > other._rank

    @property
    def _rank(self) -> tuple[list[int], int]:
        return list(map(int, re.findall(r"\d+", self.version)[:3])), _PRECEDENCE.get(self.mode, 0)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Controller":
        """Raises `KeyError`, `TypeError` or `ValueError` if it is damaged."""
        texts = {each.name: str(data[each.name]) for each in fields(cls)}
        return cls(**texts | {"pid": int(texts["pid"])})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Lease:
    """Stored beside the backend: a field may be added, with a default, but never removed."""

    holder: Controller | None = None
    renewed_at: float = 0
    """By the holder's clock."""
    seconds: float = 0
    successor: Controller | None = None
    """One that outranks the holder, and waits to be handed the lease."""
    problems: Mapping[str, str] = field(default_factory=dict)
    """What the holder cannot do for a cluster, and why, by the cluster's name."""
    failing: tuple[str, ...] = ()
    """The clusters at which the holder has failed, as for lack of credentials. Those that stand by try them too."""
    format: int = _FORMAT

    def is_held_by(self, controller: Controller) -> bool:
        return self.holder is not None and self.holder.id == controller.id

    def live_holder(self, now: float) -> Controller | None:
        """Returns the holder if it has renewed the lease in time.

        This compares two machines' clocks, so nothing but a message or a needless standby may depend on it.
        """
        return self.holder if -_MOST_CLOCK_SKEW_SECONDS < now - self.renewed_at < self.seconds else None

    def has_expired(self, unchanged_for: float, now: float) -> bool:
        """`unchanged_for` is how long the caller has seen no renewal, by its own clock."""
        return unchanged_for > self.seconds or now > self.renewed_at + self.seconds + _MOST_CLOCK_SKEW_SECONDS

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"failing": list(self.failing)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Lease":
        """A damaged lease is a free one, so that the next controller repairs it."""
        refuse_if_newer(data.get("format"), _FORMAT, "the controller's lease")
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            holder, successor = (each and Controller.from_json(each) for each in map(data.get, ("holder", "successor")))
            renewed_at, seconds = data["renewed_at"], data["seconds"]
            problems = {name: str(text) for name, text in data["problems"].items()}
            failing = tuple(map(str, data.get("failing", ())))
            if 0 <= renewed_at < _LATEST_TIME and 0 <= seconds <= _LONGEST_SECONDS:
                return cls(holder or None, renewed_at, seconds, successor or None, problems, failing)
        return cls()


def claim(lease: Lease, me: Controller, seconds: float, now: float, *, is_abandoned: bool) -> Lease:
    """Returns the lease once `me` has taken it, asked for it, or left it as it is."""
    if lease.holder is None or is_abandoned:
        return Lease(me, now, seconds)
    if lease.is_held_by(me):
        return replace(lease, renewed_at=now, seconds=seconds)
    if all(me.outranks(other) for other in (lease.holder, lease.successor) if other):
        return replace(lease, successor=me)
    return lease


def renew(lease: Lease, me: Controller, problems: Mapping[str, str], failing: tuple[str, ...], now: float) -> Lease:
    """Never takes a free lease: another controller may have held it meanwhile."""
    return replace(lease, renewed_at=now, problems=problems, failing=failing) if lease.is_held_by(me) else lease


def release(lease: Lease, me: Controller, now: float) -> Lease:
    """Hands the lease to the successor. If that has died, the lease expires as any other does."""
    if lease.is_held_by(me):
        return Lease(lease.successor, now, lease.seconds)
    return replace(lease, successor=None) if lease.successor == me else lease
