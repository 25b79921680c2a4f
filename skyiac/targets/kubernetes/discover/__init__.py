"""What the user's Kubernetes clusters have. Every compilation asks `is_enabled`, so the rest loads only on use."""

from collections.abc import Iterable, Sequence

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.errors import SkyiacError
from skyiac.loader.accelerators import Supply
from skyiac.loader.labelled import Labelled
from skyiac.targets.kubernetes.api.kubeconfig import read_contexts


def is_enabled(config: Config) -> bool:
    try:
        contexts = read_contexts()
    except SkyiacError:
        return True  # So that the broken file is reported, rather than the task being run somewhere else.
    wanted = config.kubernetes.context or config.kubernetes.allowed_contexts
    return bool(contexts.namespaces) and bool(wanted or contexts.current)


def discover(config: Config, places: Sequence[Infra]) -> object:
    from skyiac.targets.kubernetes.discover.discovery import discover

    return discover(config.kubernetes, places)


def accelerators(config: Config, place: Infra) -> Iterable[Supply]:
    from skyiac.targets.kubernetes.discover.supply import supply

    return supply(config.kubernetes, place)


def addresses(plan: Plan) -> tuple[str | None, dict[str, str]]:
    from skyiac.targets.kubernetes.discover.live import addresses_of

    return addresses_of(plan)


def pods_using(plan: VolumePlan) -> list[str]:
    from skyiac.targets.kubernetes.discover.live import pods_mounting

    return pods_mounting(plan)


def labelled(config: Config, places: Sequence[Infra]) -> Iterable[Labelled]:
    from skyiac.targets.kubernetes.discover.owned import labelled_objects

    return labelled_objects(config.kubernetes, places)
