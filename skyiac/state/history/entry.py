"""An entry of the history, and the name of its object in the store."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, timezone
from typing import Any, Literal

from skyiac.errors import refuse_if_newer

FORMAT = 1
FOLDER = "history"

Result = Literal["succeeded", "queued", "failed", "interrupted", "killed", "unfinished"]

_SEPARATOR = "="  # No stack's name has it, and no bucket needs it escaped.
_SUFFIX = ".json"
_TIMES = ("at", "ended_at")


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """What one command did to one stack. It is stored, so a field may be added, with a default, but never removed."""

    id: str = field(default_factory=lambda: secrets.token_hex(4))
    at: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    ended_at: datetime | None = None
    user: str
    login: str
    command: str
    stack: str | None = None
    """None for a change of the whole backend."""
    kind: str | None = None
    parent: str | None = None
    renamed_from: str | None = None
    file: str | None = None
    flags: tuple[str, ...] = ()
    commit: str | None = None
    dirty: bool | None = None
    """Whether the checkout differed from `commit`. It is known only for a command that reads files."""
    plan: str | None = None
    reason: str | None = None
    changes: tuple[Mapping[str, Any], ...] = ()
    notes: tuple[str, ...] = ()
    result: Result = "unfinished"
    error: Mapping[str, str] | None = None

    @property
    def object_name(self) -> str:
        """It sorts by time, and has the stack's names, so that a listing says which objects are worth reading."""
        names = filter(None, (self.stack, self.renamed_from or self.parent))
        return _SEPARATOR.join([f"{self.at:%Y%m%dT%H%M%S%f}-{self.id}", *names]) + _SUFFIX

    def to_json(self) -> dict[str, Any]:
        times = {name: time.isoformat(timespec="microseconds") for name in _TIMES if (time := getattr(self, name))}
        return vars(self) | times

    def to_stored(self) -> dict[str, Any]:
        return {"format": FORMAT, **self.to_json()}

    @classmethod
    def from_stored(cls, data: Any) -> "HistoryEntry":
        """Raises `ValueError` if it is damaged."""
        try:
            refuse_if_newer(data["format"], FORMAT, "an entry of the history")
            known: dict[str, Any] = {name: tuple(each) if type(each) is list else each for name, each in data.items()}
            known |= {name: datetime.fromisoformat(data[name]) for name in _TIMES if data[name]}
            return cls(**{name: known[name] for name in _FIELDS & known.keys()})
        except (LookupError, TypeError) as error:
            raise ValueError(error) from None


_FIELDS = frozenset(each.name for each in fields(HistoryEntry))


def stack_names_in(object_name: str) -> list[str]:
    """Returns the entry's stack, and after it any former name or parent."""
    return object_name.removesuffix(_SUFFIX).split(_SEPARATOR)[1:]
