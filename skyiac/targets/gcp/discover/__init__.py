"""What is known of Google Cloud before the compiler runs, which takes no network, and what Google is asked."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.errors import SkyiacError
from skyiac.loader.labelled import Labelled
from skyiac.targets.gcp.api.credentials import find_credentials
from skyiac.targets.gcp.discover.account import default_project, require_project

if TYPE_CHECKING:
    from skyiac.loader.accelerators import Supply
    from skyiac.targets.gcp.compile.layout import GcpFacts


def is_enabled(config: Config) -> bool:
    try:
        require_account(config)
    except SkyiacError:
        return False
    return "compute" in config.gcp.capabilities


def require_account(config: Config) -> str:
    credentials = find_credentials()
    return f"project {require_project(config)}, with the credentials of {credentials.origin}"


def verify(config: Config) -> Sequence[str]:
    from skyiac.targets.gcp.discover.readiness import limits_of

    return limits_of(require_project(config), config)


def discover(config: Config, places: Sequence[Infra]) -> "GcpFacts":
    from skyiac.targets.gcp.compile.layout import GcpFacts  # A task for another target does without these.
    from skyiac.targets.gcp.discover.catalog import load_card

    return GcpFacts(load_card(), date.today(), default_project())


def accelerators(config: Config, place: Infra) -> Iterable["Supply"]:
    from skyiac.targets.gcp.discover.supply import cheapest_of_each

    return cheapest_of_each(place)


def labelled(config: Config, places: Sequence[Infra]) -> Iterable[Labelled]:
    from skyiac.targets.gcp.discover.inventory import all_labelled

    return all_labelled(require_project(config), config)
