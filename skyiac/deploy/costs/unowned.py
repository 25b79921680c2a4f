"""Finds resources that carry skyiac's owner label but belong to no stack. It changes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

from skyiac.compiler.model.infra import Infra, parse_infra
from skyiac.deploy.costs.spend import all_spend
from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config
from skyiac.loader.labelled import Labelled
from skyiac.loader.targets import discovery_for
from skyiac.state.backend import Backend, Kind
from skyiac.state.programs.view import WithPrograms, labels_in_programs
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.targets import TARGET_NAMES


@dataclass(frozen=True)
class Search:
    unowned: list[Labelled]
    searched: list[str]
    failures: Mapping[str, SkyiacError]
    """The error of each target that could not be searched."""


def find_unowned(store: Store) -> Search:
    """Asks each target that is enabled, or that a stack is or was on."""
    config = load_config(store.context.directory)
    places = {parse_infra(each.infra) for each in all_spend(store, _stacks(WithPrograms(store)))}
    failures: dict[str, SkyiacError] = {}

    def ask(cloud: str) -> list[Labelled] | None:
        discovery, used = discovery_for(cloud), sorted((each for each in places if each.cloud == cloud), key=str)
        try:
            is_enabled = not config.forbids(cloud) and discovery.is_enabled(config)
            asked = [*used, *[Infra(cloud)] * is_enabled]
            return list(discovery.labelled(config, asked)) if asked else None
        except SkyiacError as error:
            failures[cloud] = error
            return None

    found = dict(zip(TARGET_NAMES, store.context.in_parallel(ask, TARGET_NAMES), strict=True))
    # Read after the search: a stack records its label before it makes anything, so an `up` under way is no orphan.
    owners = _labels(store)
    unowned = {each for things in found.values() for each in things or () if each.label not in owners}
    return Search(sorted(unowned), [cloud for cloud, things in found.items() if things is not None], failures)


def _stacks(store: Store) -> list[StackState]:
    return [state for kind in Kind for state in store.read_all(kind)]


def _labels(store: Store) -> set[str]:
    """Returns the labels of this backend's stacks, and those last seen in other backends used on this machine."""
    others = [Store(backend, store.context) for backend in Backend.used_here() if backend.url != store.backend.url]
    states = [*_stacks(store), *(state for other in others for kind in Kind for state in other.all_last_seen(kind))]
    return {state.record.label for state in states if state.record} | labels_in_programs(store, others)
