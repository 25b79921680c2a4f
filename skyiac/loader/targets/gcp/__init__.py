"""What is known of Google Cloud before the compiler runs. None of it takes the network."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.errors import SkyiacError
from skyiac.loader.labelled import Labelled
from skyiac.loader.targets.gcp.account import default_project, find_credentials

if TYPE_CHECKING:
    from skyiac.compiler.targets.gcp.layout import GcpFacts
    from skyiac.loader.accelerators import Supply


def is_enabled(config: Config) -> bool:
    try:
        require_account(config)
    except SkyiacError:
        return False
    return "compute" in config.gcp.capabilities


def require_account(config: Config) -> str:
    credentials = find_credentials()
    if not (project := config.gcp.project_id or default_project()):
        hint = "set `gcp.project_id` in .skyiac.yaml, or run `gcloud config set project PROJECT`"
        raise SkyiacError("no-project", "no GCP project is chosen", hint)
    return f"project {project}, with the credentials of {credentials.origin}"


def discover(config: Config, places: Sequence[Infra]) -> "GcpFacts":
    from skyiac.compiler.targets.gcp.layout import GcpFacts  # A task for another target does without these.
    from skyiac.loader.targets.gcp.catalog import load_card

    return GcpFacts(load_card(), date.today(), default_project())


def accelerators(config: Config, place: Infra) -> Iterable["Supply"]:
    from skyiac.loader.targets.gcp.supply import cheapest_of_each

    return cheapest_of_each(place)


def labelled(config: Config, places: Sequence[Infra]) -> Iterable[Labelled]:
    hint = "run `gcloud compute instances list --filter=labels.skyiac-owner:*`, and the same for `disks`"
    raise SkyiacError("not-supported", "skyiac cannot list a GCP project", hint)
