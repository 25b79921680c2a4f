"""The machines and regions that meet a request, with their prices."""

from collections.abc import Sequence

from skyiac.compiler.diagnostics import Diagnostics, listed
from skyiac.compiler.plan import Cost, Offer, Placement
from skyiac.targets.common.compile.presets import Search
from skyiac.targets.nebius.compile import disks, filesystems, firewall
from skyiac.targets.nebius.compile.layout import OWNER_LABEL, Request, settings_in
from skyiac.targets.nebius.compile.rates import REGIONS, Machine, all_machines, storage_hourly
from skyiac.targets.nebius.config import NebiusConfig

FABRIC = "fabric"
"""The key in `Placement.details`."""


def find_offers(request: Request) -> list[Offer]:
    """Return the cheapest of each platform in each region, and the machine that is kept."""
    _check(request)
    configured = request.config.section(NebiusConfig).region_configs
    kept = request.kept.instance_type if request.kept else None
    machines = sorted(
        _fitting(request), key=lambda each: (each.hourly, each.region not in configured, REGIONS.index(each.region))
    )
    cheapest = {(each.name.partition("_")[0], each.region): each for each in reversed(machines)}.values()
    return [
        _offer(request, machine, fabric)
        for machine in machines
        if machine in cheapest or machine.name == kept
        for fabric in _fabrics(request, machine)
    ]


def _check(request: Request) -> None:
    """Raise for what rules Nebius out in every region, so that another candidate or target can be chosen."""
    needs, problems = request.resources, Diagnostics()
    filesystems.check_place(needs.region, needs.zone, needs.span("region"), needs.span("zone"), problems)
    for region in request.config.section(NebiusConfig).region_configs:
        span = request.config.span("nebius", "region_configs", region)
        filesystems.check_place(region, None, span, span, problems)
    filesystems.check_inline_volumes(request, problems)
    filesystems.check_labels(needs.labels, needs.span("labels", OWNER_LABEL), problems)
    disks.check_disks(needs, problems)
    firewall.check_firewall(request, problems)
    problems.raise_errors()


def _fitting(request: Request) -> list[Machine]:
    needs, config = request.resources, request.config
    search = Search("Nebius machine", all_machines(), needs)

    def elsewhere(how: str) -> str:
        regions = [region for region in REGIONS if any(each.region == region for each in search.left)]
        return f"there is one in {listed(regions, 'and')}{how}"

    if needs.use_spot:
        hint = "only those with a GPU are; remove `use_spot`"
        search.require(needs.span("use_spot"), "is preemptible", lambda each: each.gpus > 0, hint)
    if needs.region:
        why = ", where the task's volumes are" if request.volumes else ""
        search.require(
            needs.span("region"), f"is in {needs.region}{why}", lambda each: each.region == needs.region, elsewhere("")
        )
    elif mounted := filesystems.regions_with_filesystems(request):
        search.require(
            config.span("nebius", "region_configs", mounted[0], "filesystems"),
            f"is in {' or '.join(mounted)}, where the config's filesystems are",
            lambda each: each.region in mounted,
            elsewhere(": name that region in `infra` to do without them"),
        )
    if (image := needs.image_id) and image.machine:
        wanted = "is in a region that has an `image_id`"
        search.require(needs.span("image_id"), wanted, lambda each: bool(image.machine_in(each.region)), elsewhere(""))
    if isinstance(proxies := config.section(NebiusConfig).ssh_proxy_command, dict):
        span, wanted = config.span("nebius", "ssh_proxy_command"), "is in a region that has a proxy"
        search.require(span, wanted, lambda each: each.region in proxies, elsewhere(""))
    return search.left


def _fabrics(request: Request, machine: Machine) -> Sequence[str | None]:
    """Return the fabrics to offer, where None is no GPU cluster.

    A node cannot leave or change its fabric, so its current one comes first.
    """
    had = request.kept
    kept = (
        had.details.get(FABRIC) if had and (had.region, had.instance_type) == (machine.region, machine.name) else None
    )
    named = settings_in(request.config.section(NebiusConfig), machine.region).fabric
    wants_one = request.task.num_nodes > 1 or request.resources.network_tier == "best" or kept
    if not (machine.fabrics and wants_one):
        return [None]
    # The config names one for a whole region, and a fabric has only one platform. One that is not listed may be new.
    if named and (named in machine.fabrics or not any(named in each.fabrics for each in all_machines())):
        return [named]
    return list(dict.fromkeys(filter(None, [kept, *machine.fabrics])))


def _offer(request: Request, machine: Machine, fabric: str | None) -> Offer:
    needs, num_nodes = request.resources, request.task.num_nodes
    storage = num_nodes * storage_hourly(*disks.boot_disk(needs)) + filesystems.inline_hourly(request)
    placement = Placement(
        cloud="nebius",
        region=machine.region,
        instance_type=machine.name,
        accelerators=machine.accelerators_for(needs),
        num_nodes=num_nodes,
        use_spot=needs.use_spot,
        details={FABRIC: fabric} if fabric else {},
    )
    cost = Cost(hourly=round(num_nodes * machine.hourly + storage, 6), while_stopped=round(storage, 6))
    return Offer(placement=placement, cost=cost)
