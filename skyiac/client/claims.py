"""What clusters hold of this machine."""

from typing import Any

from skyiac.runtime.machine import claims


def claims_here() -> dict[str, dict[str, Any]]:
    """By the name of each node, as `skyiac.runtime.machine.claims.all_claims` gives them."""
    return claims.all_claims()
