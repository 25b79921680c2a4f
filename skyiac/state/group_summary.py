"""The part of a stored plan that ties a cluster to its job group."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class GroupSummary:
    """Each field means what it does in `skyiac.compiler.plan.GroupPlan`."""

    name: str
    task: str
    tasks: tuple[str, ...]
    primaries: tuple[str, ...]
    termination_delay: float = 0
    is_connected: bool = False
    shares_host: bool = False

    @property
    def is_primary(self) -> bool:
        return self.task in self.primaries

    @classmethod
    def from_json(cls, group: Mapping[str, Any]) -> "GroupSummary":
        known = {name: value for name, value in group.items() if name in cls.__dataclass_fields__}
        known.update(tasks=tuple(group["tasks"]), primaries=tuple(group["primaries"]))
        return cls(**known)
