"""What a target reports to `status --orphans`."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Labelled:
    """Something in the world that carries skyiac's owner label."""

    infra: str
    type: str
    """In the target's own words, such as `instance`."""
    name: str
    label: str
    """As it was found: that of the stack which made it."""
    removal: str
    """The command or step that deletes it."""
