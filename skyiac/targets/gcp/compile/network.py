"""The network that the nodes join, and what may reach them."""

from dataclasses import replace

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.config import Config
from skyiac.compiler.plan import Plan
from skyiac.compiler.roles import Front
from skyiac.targets.common.compile.vm.access import (
    EVERYWHERE,
    PRIVATE,
    check_source_ranges,
    note_what_is_open,
    why_closed_to_outside,
)
from skyiac.targets.common.compile.vm.names import resource_name, stem
from skyiac.targets.gcp.compile.fast_network import explain_fast_network, fast_network_of
from skyiac.targets.gcp.compile.layout import (
    ClusterLayout,
    FirewallRule,
    NetworkLayout,
    Request,
    front_layout,
    project_of,
)
from skyiac.targets.gcp.compile.machines import Machine
from skyiac.targets.gcp.config import GcpConfig

_IAP_TUNNEL = "35.235.240.0/20"
_MAX_PORT_RANGES = 256


def check_settings(request: Request, problems: Diagnostics) -> None:
    config, needs = request.config, request.resources
    check_source_ranges(config.section(GcpConfig).source_ranges, config.span("gcp", "source_ranges"), problems)
    named = [
        ("vpc_name", vpc_of(config)[1]),
        *(("subnet_names", name) for name in config.section(GcpConfig).subnet_names),
    ]
    for key, name in named:
        if resource_name(name) != name:
            hint = "write its plain name, with `PROJECT/` before that of a Shared VPC"
            problems.error(config.span("gcp", key), "invalid-name", f"`{name}` cannot name a GCP network", hint)
    if config.section(GcpConfig).subnet_names and not (needs.region or needs.zone):
        message = "a subnet lies in one region, and the task names none"
        problems.error(config.span("gcp", "subnet_names"), "does-not-fit", message, "write `infra: gcp/REGION`")
    if len(needs.ports) > _MAX_PORT_RANGES:
        message = f"a firewall rule takes at most {_MAX_PORT_RANGES} ports or ranges"
        problems.error(needs.span("ports"), "does-not-fit", message, "join them into ranges, such as `9000-9300`")


def lower_network(request: Request, machine: Machine, zone: str | None, diagnostics: Diagnostics) -> NetworkLayout:
    settings, needs = request.config.section(GcpConfig), request.resources
    sources = settings.source_ranges or ((*PRIVATE, _IAP_TUNNEL) if settings.use_internal_ips else EVERYWHERE)
    openings = [FirewallRule(name="ssh", ports=("22",), sources=sources)]
    if ports := tuple(map(str, needs.ports)):
        tag = _tag_of_nearby_front(request)
        openings.append(FirewallRule(name="ports", ports=ports, sources=() if tag else sources, source_tag=tag))
    host_project, name = vpc_of(request.config)
    # Left to itself, a TPU asks for the subnet `default`, whatever its network.
    unnamed = name if machine.is_tpu and name != "default" else None
    layout = NetworkLayout(
        name=name,
        host_project=host_project or None,
        subnet=next(iter(settings.subnet_names), unnamed),
        has_external_ips=settings.force_enable_external_ips or not settings.use_internal_ips,
        uses_internal_ips=settings.use_internal_ips,
        gvnic=machine.family.needs_gvnic or settings.enable_gvnic or needs.network_tier == "best",
        openings=tuple(openings),
        fast=fast_network_of(request, machine, zone),
        front_tag=f"{stem(request.name)}-front" if isinstance(request.role, Front) else None,
        closed_port=request.replica.server_port if request.replica else None,
    )
    explain_fast_network(request, machine, layout.fast, diagnostics)
    _explain(request, layout, diagnostics)
    return layout


def for_front(request: Request, beside: Plan) -> Request:
    """Return a front's request: in the project and network of `beside`, with no identity and nothing for GPUs."""
    layout = ClusterLayout.model_validate(beside.infrastructure)
    network = layout.network
    settings = request.config.section(GcpConfig).but(
        project_id=layout.project,
        vpc_name="/".join(filter(None, [network.host_project, network.name])),
        subnet_names=(network.subnet,) if network.subnet else (),
        remote_identity="none",
        specific_reservations=(),
        enable_gpu_direct=False,
        placement_policy=None,
    )
    return replace(request, config=request.config.but(gcp=settings))


def why_unreachable(request: Request) -> str | None:
    settings = request.config.section(GcpConfig)
    if _tag_of_nearby_front(request):
        return None
    return why_closed_to_outside("gcp", settings.source_ranges, use_internal_ips=settings.use_internal_ips)


def _tag_of_nearby_front(request: Request) -> str | None:
    """Return the tag of a replica's front, if the two are in one network."""
    if (front := front_layout(request)) is None:
        return None
    host_project, name = vpc_of(request.config)
    is_same = (host_project or project_of(request), name) == (
        front.network.host_project or front.project,
        front.network.name,
    )
    return front.network.front_tag if is_same else None


def proxy_command(request: Request, region: str | None) -> str | None:
    proxy = request.config.section(GcpConfig).ssh_proxy_command
    return proxy.get(region or "") if isinstance(proxy, dict) else proxy


def vpc_of(config: Config) -> tuple[str, str]:
    """Return the project of a Shared VPC, which is otherwise empty, and the network's name."""
    host_project, _, name = (config.section(GcpConfig).vpc_name or "default").rpartition("/")
    return host_project, name


def _explain(request: Request, layout: NetworkLayout, diagnostics: Diagnostics) -> None:
    config, needs = request.config, request.resources
    if not layout.has_external_ips:
        message = "the nodes have no public address, so they reach the internet only through Cloud NAT"
        diagnostics.note(config.span("gcp", "use_internal_ips"), "no-public-address", message)
    else:
        is_inside = layout.openings[-1].source_tag is not None
        note_what_is_open(needs, layout.openings[0].sources, diagnostics, request.replica, is_inside=is_inside)
    if len(config.section(GcpConfig).subnet_names) > 1:
        message = f"of these subnets, the nodes join only `{layout.subnet}`"
        diagnostics.warning(config.span("gcp", "subnet_names"), "ignored-key", message)
