"""What may reach the nodes."""

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.targets.nebius.layout import Firewall, Request, by_region
from skyiac.compiler.vm.access import EVERYWHERE, PRIVATE, check_source_ranges, note_what_is_open

_MOST_PORTS = 256


def check_openings(request: Request, problems: Diagnostics) -> None:
    check_source_ranges(request.config.nebius.source_ranges, request.config.span("nebius", "source_ranges"), problems)
    needs, is_borrowed = request.resources, request.config.nebius.security_group_name
    if not is_borrowed and sum(span.last - span.first + 1 for span in needs.ports) > _MOST_PORTS:
        message = f"a Nebius security rule takes 8 ports and no range, so skyiac opens at most {_MOST_PORTS} there"
        hint = "open fewer, or name a group of your own in `nebius.security_group_name`"
        problems.error(needs.span("ports"), "does-not-fit", message, hint)


def lower_firewall(request: Request, region: str, diagnostics: Diagnostics) -> Firewall:
    settings, needs = request.config.nebius, request.resources
    if borrowed := by_region(settings.security_group_name, region):
        if needs.ports:
            message = f"skyiac does not change the security group `{borrowed}`, so it must open these ports itself"
            diagnostics.warning(needs.span("ports"), "ignored-key", message)
        return Firewall(borrowed=borrowed)
    sources = settings.source_ranges or (PRIVATE if settings.use_internal_ips else EVERYWHERE)
    if not settings.use_internal_ips:
        note_what_is_open(needs, sources, diagnostics)
    ports = {22, *(port for span in needs.ports for port in range(span.first, span.last + 1))}
    return Firewall(ports=tuple(sorted(ports)), sources=sources)
