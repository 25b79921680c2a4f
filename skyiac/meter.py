"""What a stack has cost so far, kept as a sum and the rate at which it grows."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from skyiac.errors import SkyiacError

FORMAT = 1


@dataclass(frozen=True)
class Meter:
    """A stack's spend in US dollars. It is stored: a field may be added, with a default, but never removed."""

    since: datetime
    hourly: float | None
    """The rate from `since` on, or None if it is unknown."""
    spent: float = 0
    """The total up to `since`."""
    has_gaps: bool = False
    """Whether some time before `since` had no known price, so that `spent` is too low."""

    def switched(self, hourly: float | None, at: datetime) -> "Meter":
        """The meter after a change of rate. `at` is clamped to `since`, because teammates' clocks differ."""
        at = max(at, self.since)
        hours = (at - self.since).total_seconds() / 3600
        return Meter(at, hourly, self.spent + hours * (self.hourly or 0), self.has_gaps or self.hourly is None)

    def voided(self) -> "Meter":
        """The meter with a rate of 0 since its last change, for a stack that turned out to have no resources."""
        return Meter(self.since, 0, self.spent, self.has_gaps)

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "since": self.since.isoformat(timespec="microseconds"), "format": FORMAT}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Meter":
        if data["format"] > FORMAT:
            raise SkyiacError("newer-format", "a stack's spend was recorded by a newer skyiac", "upgrade skyiac")
        return cls(datetime.fromisoformat(data["since"]), data.get("hourly"), data["spent"], data["has_gaps"])
