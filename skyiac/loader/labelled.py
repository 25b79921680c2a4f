"""The items that a target lists for `status --orphans`."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Labelled:
    """A resource that carries skyiac's owner label."""

    infra: str
    type: str
    """Its type in the target's own words, such as `instance`."""
    name: str
    label: str
    """The owner label of the stack that created it."""
    removal: str
    """The command or step that deletes it."""
