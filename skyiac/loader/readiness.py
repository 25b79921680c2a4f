"""Checks whether each target can be used from this machine."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.errors import SkyiacError
from skyiac.loader.targets import discovery_for, require_account


@dataclass(frozen=True)
class Readiness:
    cloud: str
    usable: bool
    details: str | None
    hint: str | None = None
    places: tuple[str, ...] = ()


def check_targets(clouds: list[str], config: Config) -> list[Readiness]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda cloud: _check(cloud, config), clouds))


def _check(cloud: str, config: Config) -> Readiness:
    if rule := config.forbids(cloud):
        return Readiness(cloud, False, "the config does not allow it", f"change that at {rule}")
    try:
        account = require_account(cloud, config)
        places = discovery_for(cloud).describe_places(discovery_for(cloud).discover(config, [Infra(cloud)]))
        limits = discovery_for(cloud).verify(config)
    except SkyiacError as error:
        return Readiness(cloud, False, error.message, error.hint)
    if not discovery_for(cloud).is_enabled(config):
        return Readiness(cloud, False, "it is not set up on this machine", f"see the manual's page on {cloud}")
    return Readiness(cloud, True, account, "; ".join(limits) or None, tuple(places))
