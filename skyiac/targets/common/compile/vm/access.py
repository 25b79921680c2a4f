"""Checks and describes who may reach a cluster's SSH and ports."""

import ipaddress
from collections.abc import Sequence

from skyiac.compiler.diagnostics import Diagnostics, Span, listed
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.roles import Replica

EVERYWHERE = ("0.0.0.0/0",)
PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")


def check_source_ranges(sources: Sequence[str], span: Span, problems: Diagnostics) -> None:
    for source in sources:
        try:
            ipaddress.IPv4Network(source)
        except ValueError as error:
            message = f"`{source}` is not a range of IPv4 addresses ({error})"
            problems.error(span, "invalid-value", message, "write a range such as `203.0.113.0/24`")


def note_what_is_open(
    needs: Resources, sources: Sequence[str], diagnostics: Diagnostics, replica: Replica | None, *, is_inside: bool
) -> None:
    """Note which ports are open to whom, for nodes that have a public address.

    `is_inside` says that `ports` are open only within the network.
    """
    what = "SSH (port 22) " + ("is" if is_inside else and_ports(needs, replica))
    span = needs.span("ports" if needs.ports else "cloud")
    if any(source.endswith("/0") for source in sources):
        hint = f"limit that with `{needs.cloud}.source_ranges` in .skyiac.yaml"
        diagnostics.note(span, "open-to-internet", f"{what} open to the whole internet", hint)
    else:
        diagnostics.note(span, "open-ports", f"{what} open to {listed(sources, 'and')}")


def and_ports(needs: Resources, replica: Replica | None) -> str:
    """Return the words between "SSH" and "open"."""
    gateway = " (a gateway, which admits only the front)" if replica else ""
    return f"and TCP {', '.join(map(str, needs.ports))}{gateway} are" if needs.ports else "is"


def why_closed_to_outside(cloud: str, source_ranges: Sequence[str], *, use_internal_ips: bool) -> str | None:
    """Return why a front in another network could not reach a replica."""
    if use_internal_ips:
        return f"with `{cloud}.use_internal_ips` they are reached only from their own network"
    if source_ranges and not any(source.endswith("/0") for source in source_ranges):
        return f"it is in another network, and its address is not known to be within `{cloud}.source_ranges`"
    return None
