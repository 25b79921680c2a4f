"""GCP's rows of `show-gpus`."""

from collections.abc import Iterator

from skyiac.compiler.diagnostics import Span
from skyiac.compiler.model.infra import Infra
from skyiac.loader.targets import Supply
from skyiac.targets.gcp.compile.machines import all_machines
from skyiac.targets.gcp.compile.search import MachineLocation, check_place, locations_of
from skyiac.targets.gcp.discover.catalog import load_card


def cheapest_of_each(place: Infra) -> Iterator[Supply]:
    """Yield for each accelerator and count, the machine and region with the lowest price on demand. Disks are extra."""
    card = load_card()
    check_place(place, lambda _: Span(origin="--infra"), card)
    locations = [
        location
        for machine in all_machines(card)
        if machine.accelerator
        for location in locations_of(machine, place.zone)
        if place.region in (None, location.region) and place.zone in (None, *location.zones)
    ]
    cheapest: dict[tuple[str, int], MachineLocation] = {}
    for location in sorted(locations, key=lambda location: (_hourly(location, spot=False), location.precedence)):
        cheapest.setdefault((location.machine.accelerator or "", location.machine.accelerator_count), location)
    for (name, count), location in sorted(cheapest.items()):
        yield Supply(
            f"gcp/{location.region}",
            name,
            count,
            instance_type=location.machine.name,
            hourly_cost=_hourly(location, spot=False),
            spot_hourly_cost=_hourly(location, spot=True),
        )


def _hourly(location: MachineLocation, *, spot: bool) -> float | None:
    price = location.machine.hourly(location.region, spot=spot)
    return price and round(price, 4)
