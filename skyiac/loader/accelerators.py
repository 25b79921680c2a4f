"""Lists the accelerators that targets have or sell, for `show-gpus`."""

from collections.abc import Callable, Sequence

from skyiac.compiler.diagnostics import Span
from skyiac.compiler.model.accelerators import Accelerator
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.placement import check_deployable
from skyiac.errors import SkyiacError
from skyiac.loader.targets import Supply, discovery_for
from skyiac.targets import TARGET_NAMES


def find_accelerators(
    config: Config, place: Infra, wanted: Sequence[Accelerator], warn: Callable[[str], None]
) -> list[Supply]:
    """Return the `wanted` accelerators, or else all.

    A cloud that fails is skipped with a warning, unless `place` names it.
    """
    if place.cloud:
        check_deployable(place.cloud, config, Span(origin="--infra"))
    allowed = (cloud for cloud in TARGET_NAMES if not config.forbids(cloud))
    found: list[Supply] = []
    for cloud in [place.cloud] if place.cloud else [each for each in allowed if discovery_for(each).is_enabled(config)]:
        try:
            supplies = discovery_for(cloud).accelerators(config, Infra(cloud, place.region, place.zone))
            if supplies is not None:
                found += supplies
            elif place.cloud:
                raise SkyiacError("not-supported", f"skyiac cannot list the accelerators of {cloud}")
        except SkyiacError as error:
            if place.cloud:
                raise
            warn(f"{cloud} is left out: {error.message}")

    def is_asked_for(supply: Supply) -> bool:
        names = {name.lower() for name in (supply.name, *supply.aliases)}
        return any(each.name.lower() in names and supply.count >= each.count for each in wanted)

    return [supply for supply in found if not wanted or is_asked_for(supply)]
