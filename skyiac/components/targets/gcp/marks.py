"""Reads the mark that a head left among its guest attributes."""

import pulumi_gcp as gcp

from skyiac.compiler.targets.gcp.idle import MARK_KEY, MARK_NAMESPACE
from skyiac.components.targets.base import Json


def read_mark(head: Json) -> str | None:
    """None also where guest attributes are switched off. Other failures fail the refresh that runs beside this."""
    try:
        answer = gcp.compute.get_instance_guest_attributes(
            project=head.get("project"), zone=head["zone"], name=head["name"], query_path=f"{MARK_NAMESPACE}/"
        )
    except Exception:  # The SDK raises nothing narrower.
        return None
    return next((entry["value"] for entry in answer.query_values or () if entry["key"] == MARK_KEY), None)
