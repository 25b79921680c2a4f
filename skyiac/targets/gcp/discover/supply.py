"""GCP's rows of `show-gpus`."""

from collections.abc import Iterator

from skyiac.compiler.diagnostics import Span
from skyiac.compiler.model.infra import Infra
from skyiac.loader.targets import Supply
from skyiac.targets.gcp.compile.machines import all_machines
from skyiac.targets.gcp.compile.search import Site, check_place, sites_of
from skyiac.targets.gcp.discover.catalog import load_card


def cheapest_of_each(place: Infra) -> Iterator[Supply]:
    """For each accelerator and count, the machine and region with the lowest price on demand. Disks are extra."""
    card = load_card()
    check_place(place, lambda _: Span(origin="--infra"), card)
    sites = [
        site
        for machine in all_machines(card)
        if machine.accelerator
        for site in sites_of(machine, place.zone)
        if place.region in (None, site.region) and place.zone in (None, *site.zones)
    ]
    cheapest: dict[tuple[str, int], Site] = {}
    for site in sorted(sites, key=lambda site: (_hourly(site, spot=False), site.precedence)):
        cheapest.setdefault((site.machine.accelerator or "", site.machine.accelerator_count), site)
    for (name, count), site in sorted(cheapest.items()):
        yield Supply(
            f"gcp/{site.region}",
            name,
            count,
            instance_type=site.machine.name,
            hourly_cost=_hourly(site, spot=False),
            spot_hourly_cost=_hourly(site, spot=True),
        )


def _hourly(site: Site, *, spot: bool) -> float | None:
    price = site.machine.hourly(site.region, spot=spot)
    return price and round(price, 4)
