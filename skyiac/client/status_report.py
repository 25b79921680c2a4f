"""The mark that a cluster leaves of itself, by which one that finished is told from one that was preempted."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from skyiac.client.jobs import JobStatus

_FORMAT = 1


@dataclass(frozen=True)
class StatusReport:
    state: Literal["busy", "idle", "stop", "down"]
    """With `stop` or `down`, autostop has fired."""
    at: float
    """When it came to that state, by the head's clock."""
    jobs: Mapping[int, JobStatus]
    """The latest ones, unless it is busy."""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "StatusReport":
        return cls(data["state"], float(data["at"]), {int(key): JobStatus(each) for key, each in data["jobs"].items()})

    @classmethod
    def parse(cls, text: str | None) -> "StatusReport | None":
        """Jobs can write where a mark is kept, so whatever is not one counts as none."""
        try:
            data = json.loads(text or "")
            is_known = data["format"] == _FORMAT and data["state"] in ("busy", "idle", "stop", "down")
            return cls.from_json(data) if is_known else None
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
