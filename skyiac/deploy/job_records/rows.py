"""A job among those of all clusters."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from skyiac.client.jobs import Job, JobStatus, SweepMember, Usage

_TIMES = ("submitted_at", "started_at", "ended_at")


@dataclass(frozen=True, kw_only=True)
class JobRecord(Job):
    """A job, with its cluster and its cost."""

    cluster: str
    cluster_id: str
    """What tells apart the clusters that have had this name. `NAME@ID` names one, and the id's start is enough."""
    cost: float | None
    """Its share of its nodes' price over its attempts, in US dollars. None if that is unknown."""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "JobRecord":
        fields = {name: value for name, value in data.items() if name in cls.__dataclass_fields__}
        fields |= {name: data[name] and datetime.fromisoformat(data[name]) for name in _TIMES}
        fields |= {name: tuple(data[name]) for name in ("nodes", "after")}
        usage = Usage(**{name: data["usage"].get(name) for name in Usage.__dataclass_fields__})
        sweep = data["sweep"] and SweepMember(*map(data["sweep"].get, ("id", "rank", "params")))
        fields |= {"status": JobStatus(data["status"]), "usage": usage, "sweep": sweep}
        return cls(**fields)


def listed(row: Mapping[str, Any], cluster: str, queue: str, cost: float | None) -> dict[str, Any]:
    """Returns the JSON of a row of the agent's list."""
    return {"cluster": cluster, "cluster_id": queue, **Job.from_row(row).to_json(), "cost": cost}
