"""Checks and describes who may reach a cluster's SSH and ports."""

import ipaddress
from collections.abc import Sequence

from skyiac.compiler.diagnostics import Diagnostics, Span, listed
from skyiac.compiler.model.resources import Resources

EVERYWHERE = ("0.0.0.0/0",)
PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")


def check_source_ranges(sources: Sequence[str], span: Span, problems: Diagnostics) -> None:
    for source in sources:
        try:
            ipaddress.IPv4Network(source)
        except ValueError as error:
            message = f"`{source}` is not a range of IPv4 addresses ({error})"
            problems.error(span, "invalid-value", message, "write a range such as `203.0.113.0/24`")


def note_what_is_open(needs: Resources, sources: Sequence[str], diagnostics: Diagnostics) -> None:
    """Note which ports are open to whom, for nodes that have a public address."""
    what = "SSH (port 22)" + (f" and TCP {', '.join(map(str, needs.ports))} are" if needs.ports else " is")
    span = needs.span("ports" if needs.ports else "cloud")
    if any(source.endswith("/0") for source in sources):
        hint = f"limit that with `{needs.cloud}.source_ranges` in .skyiac.yaml"
        diagnostics.note(span, "open-to-internet", f"{what} open to the whole internet", hint)
    else:
        diagnostics.note(span, "open-ports", f"{what} open to {listed(sources, 'and')}")
