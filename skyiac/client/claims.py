"""The resources that clusters have claimed on this machine."""

from typing import Any

from skyiac.runtime.machine import claims


def claims_here() -> dict[str, dict[str, Any]]:
    """The claims by node name, as `skyiac.runtime.machine.claims.all_claims` returns them."""
    return claims.all_claims()
