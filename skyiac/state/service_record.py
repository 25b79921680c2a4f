"""A service's versions, as the record of its front stores them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from skyiac.errors import refuse_if_newer

FORMAT = 1


@dataclass(frozen=True)
class ProvenVersion:
    version: int
    service: dict[str, Any]
    """Its `ServicePlan`."""
    choices: dict[str, str]


@dataclass(frozen=True)
class FailedVersion:
    version: int
    reason: str
    replica: int | None = None
    """The replica whose log shows why."""


@dataclass(frozen=True)
class ServiceRecord:
    """Stored in stack state and saved plans: a field may be added, with a default, but never removed."""

    version: int = 1
    """That of the record's plan."""
    last_version: int = 1
    """The highest that an `up` has made. It is above `version` after a rollback."""
    is_proven: bool = False
    """Whether a replica of `version` has ever been ready."""
    previous: ProvenVersion | None = None
    """The version to which it rolls back."""
    failed: FailedVersion | None = None
    """What the last `up` made, if that never became ready."""
    secrets_revision: int = 0
    """Goes up with each change of the token or the certificate."""
    format: int = FORMAT

    @property
    def failure(self) -> str | None:
        """Why `version` itself was given up, for want of one to roll back to."""
        return self.failed.reason if self.failed and self.failed.version == self.version else None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "ServiceRecord":
        refuse_if_newer(data["format"], FORMAT, "a service")
        known = {name: value for name, value in data.items() if name in cls.__dataclass_fields__}
        known["previous"] = data["previous"] and ProvenVersion(**data["previous"])
        known["failed"] = data["failed"] and FailedVersion(**data["failed"])
        return cls(**known)
