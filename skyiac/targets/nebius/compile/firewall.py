"""Lowers the security group, which decides what may reach the nodes."""

import math
from ipaddress import IPv4Network

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.targets.common.compile.vm.access import EVERYWHERE, PRIVATE, check_source_ranges, note_what_is_open
from skyiac.targets.nebius.compile.layout import (
    MAX_RULES,
    PER_RULE,
    ClusterLayout,
    Firewall,
    Request,
    account_of,
    by_region,
    settings_in,
)
from skyiac.targets.nebius.config import NebiusConfig

_MAX_PORTS = 256
_STANDING_RULES = 2  # One lets the nodes out, and one lets them reach each other.


def check_firewall(request: Request, problems: Diagnostics) -> None:
    check_source_ranges(
        request.config.section(NebiusConfig).source_ranges, request.config.span("nebius", "source_ranges"), problems
    )
    if not request.config.section(NebiusConfig).security_group_name:
        _check_rule_count(request, problems)


def _check_rule_count(request: Request, problems: Diagnostics) -> None:
    needs, hint = request.resources, "open fewer, or name a group of your own in `nebius.security_group_name`"
    if sum(span.last - span.first + 1 for span in needs.ports) > _MAX_PORTS:
        message = f"a Nebius security rule takes {PER_RULE} ports and no range, so skyiac opens at most {_MAX_PORTS}"
        problems.error(needs.span("ports"), "does-not-fit", message, hint)
        return
    ports, sources = len(_ports(request)), len(set(request.config.section(NebiusConfig).source_ranges))
    if (rules := _STANDING_RULES + math.ceil(ports / PER_RULE) * math.ceil(sources / PER_RULE)) > MAX_RULES:
        message = f"{ports} ports for {sources} ranges need {rules} security rules, and Nebius takes {MAX_RULES}"
        problems.error(request.config.span("nebius", "source_ranges"), "does-not-fit", message, hint)


def lower_firewall(request: Request, region: str, diagnostics: Diagnostics) -> Firewall:
    settings, needs = request.config.section(NebiusConfig), request.resources
    if borrowed := by_region(settings.security_group_name, region):
        if needs.ports:
            message = f"skyiac does not change the security group `{borrowed}`, so it must open these ports itself"
            diagnostics.warning(needs.span("ports"), "ignored-key", message)
        return Firewall(borrowed=borrowed)
    _check_rule_count(request, diagnostics)  # The config may name groups only for other regions.
    # Nebius takes neither a bare address nor a netmask.
    named = tuple(str(IPv4Network(source)) for source in settings.source_ranges)
    sources = named or (PRIVATE if settings.use_internal_ips else EVERYWHERE)
    is_inside = is_beside_front(request, region)
    if not settings.use_internal_ips:
        note_what_is_open(needs, sources, diagnostics, request.replica, is_inside=is_inside)
    if is_inside:
        return Firewall(ports=(22,), sources=sources, inner_port=needs.ports[0].first)
    return Firewall(ports=_ports(request), sources=sources)


def is_beside_front(request: Request, region: str) -> bool:
    """Return whether a replica in `region` would be in its front's subnet."""
    front, settings = request.replica and request.replica.front, request.config.section(NebiusConfig)
    if not front or front.placement.infra != f"nebius/{region}":
        return False
    layout, own = ClusterLayout.model_validate(front.infrastructure), settings_in(settings, region)
    return (layout.account, layout.project, layout.subnet) == (account_of(settings), own.project_id, own.subnet_id)


def _ports(request: Request) -> tuple[int, ...]:
    asked = (port for span in request.resources.ports for port in range(span.first, span.last + 1))
    return tuple(sorted({22, *asked}))
