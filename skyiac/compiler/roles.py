"""What a target must know of a cluster that is part of a service."""

import hashlib
import re
from dataclasses import dataclass

from skyiac.compiler.plan import Plan

MOST_DIGITS = 7
"""The most digits in a replica's id."""
_TEMPLATE = "r" * MOST_DIGITS
_READABLE_LENGTH = 18  # The whole name then has at most 36 characters, which every target takes as they are.


@dataclass(frozen=True)
class Front:
    beside: Plan
    """The plan whose account and network the front joins: its own once it exists, and else the preferred replica's."""
    has_tls: bool = False


@dataclass(frozen=True)
class Replica:
    owner: str
    """The physical name of the service's front."""
    server_port: int
    front: Plan | None = None
    """None until the front is placed, which is then beside this replica."""

    def is_sibling(self, physical_name: str) -> bool:
        """Return whether a cluster is a replica of the same service."""
        return re.fullmatch(rf"{_stem(self.owner)}-[0-9]+", physical_name) is not None


def physical_name(owner: str, number: int | None = None) -> str:
    """Return a replica's physical name, or with no `number` that of a template. A hash keeps it from any user's."""
    return f"{_stem(owner)}-{_TEMPLATE if number is None else number}"


def _stem(owner: str) -> str:
    readable = "-".join(re.findall("[a-z0-9]+", owner.lower()))
    readable = readable if readable[:1].isalpha() else f"x{readable}"
    return f"{readable[:_READABLE_LENGTH].rstrip('-')}-{hashlib.sha256(owner.encode()).hexdigest()[:8]}"
