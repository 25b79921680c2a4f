"""Discovery for Google Cloud. Compiling uses only the rate card and local files, and no network."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.errors import SkyiacError
from skyiac.loader.labelled import Labelled
from skyiac.loader.targets import Discovery, Supply
from skyiac.targets.gcp.api.credentials import find_credentials
from skyiac.targets.gcp.config import GcpConfig
from skyiac.targets.gcp.discover.account import default_project, require_project

if TYPE_CHECKING:
    from skyiac.targets.gcp.compile.layout import GcpFacts


class GcpDiscovery(Discovery["GcpFacts"]):
    def is_enabled(self, config: Config) -> bool:
        try:
            self.require_account(config)
        except SkyiacError:
            return False
        return "compute" in config.section(GcpConfig).capabilities

    def require_account(self, config: Config) -> str:
        credentials = find_credentials()
        return f"project {require_project(config)}, with the credentials of {credentials.origin}"

    def verify(self, config: Config) -> Sequence[str]:
        from skyiac.targets.gcp.discover.readiness import limits_of

        return limits_of(require_project(config), config)

    def discover(self, config: Config, places: Sequence[Infra]) -> "GcpFacts":
        from skyiac.targets.gcp.compile.layout import GcpFacts  # A task for another target does without these.
        from skyiac.targets.gcp.discover.catalog import load_card

        return GcpFacts(load_card(), date.today(), default_project())

    def accelerators(self, config: Config, place: Infra) -> Iterable[Supply]:
        from skyiac.targets.gcp.discover.supply import cheapest_of_each

        return cheapest_of_each(place)

    def labelled(self, config: Config, places: Sequence[Infra]) -> Iterable[Labelled]:
        from skyiac.targets.gcp.discover.inventory import all_labelled

        return all_labelled(require_project(config), config)


def update_catalog(source: str | None) -> str:
    from skyiac.targets.gcp.discover.catalog import update_card

    card = update_card(source)
    return f"GCP's rate card has {len(card.shapes)} machine types, at the prices of {card.date}."


DISCOVERY = GcpDiscovery()
