"""A job group, as its header describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from skyiac.compiler.model.base import Parsed
from skyiac.compiler.model.values import DURATION, parse_seconds
from skyiac.compiler.source import Span

DEFAULT_DELAY = "default"
"""The key of `termination_delay` for the tasks that it does not name."""


def _parse_delays(value: object) -> dict[str, float]:
    by_task = value if isinstance(value, dict) else {DEFAULT_DELAY: value}
    return {task: parse_seconds(delay) for task, delay in by_task.items()}


Delays = Annotated[
    dict[str, float], Parsed(_parse_delays, {"anyOf": [DURATION, {"type": "object", "additionalProperties": DURATION}]})
]


@dataclass(frozen=True)
class Group:
    tasks: tuple[str, ...]
    primaries: tuple[str, ...]
    delays: Mapping[str, float]
    inter_connection: bool | None
    span: Span
    """Where `inter_connection` is set, or else `execution`."""

    @property
    def is_connected(self) -> bool:
        """Whether its tasks are to share a network."""
        return self.inter_connection is not False and len(self.tasks) > 1

    def delay_of(self, task: str) -> float:
        return 0 if task in self.primaries else self.delays.get(task, self.delays.get(DEFAULT_DELAY, 0))
