"""The interface through which the loader learns about a target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.targets import FactsT
from skyiac.compiler.tree import Node
from skyiac.loader.labelled import Labelled
from skyiac.targets import spec_for


@dataclass(frozen=True)
class Supply:
    """One node that exists, or one machine type that can be had. None is unknown, or does not apply."""

    infra: str
    name: str
    count: float
    free: float | None = None
    node: str | None = None
    instance_type: str | None = None
    hourly_cost: float | None = None
    spot_hourly_cost: float | None = None
    aliases: tuple[str, ...] = ()
    """Other names by which a task can ask for it."""
    estimated: tuple[str, ...] = ()
    """The names of the costs above that are estimates."""


class Addresses(NamedTuple):
    head_ip: str | None
    endpoints: dict[str, str]
    """`host:port`, by port."""


class Discovery(ABC, Generic[FactsT]):
    """Asks a target's service, and this machine, about the target. Any method may raise `SkyiacError`.

    Every compilation calls `is_enabled` on every target, so a subclass imports what is slow only where it is used.
    """

    @abstractmethod
    def is_enabled(self, config: Config) -> bool:
        """Return whether this machine is set up for the target. It may read files, but must not use the network."""

    @abstractmethod
    def discover(self, config: Config, places: Sequence[Infra]) -> FactsT:
        """Return the facts about `places` that the target's compiler needs."""

    def ask_account(self, config: Config, facts: FactsT, places: Sequence[Infra]) -> FactsT:
        """Return `facts` with what only the account can tell of `places`, or `facts` itself if it adds nothing.

        It is for a target that compiles without an account. Every command calls it but `compile`.
        """
        return facts

    @abstractmethod
    def labelled(self, config: Config, places: Sequence[Infra]) -> Iterable[Labelled]:
        """Return all that carries an owner label at `places`, whichever stack owns it. A failed listing must raise."""

    def require_account(self, config: Config) -> str | None:
        """Describe the account in use, or raise if there is none. It is for a target that compiles without one."""
        return None

    def verify(self, config: Config) -> Sequence[str]:
        """Test the account for `check`, if `discover` does not, and return the limits that some tasks will meet."""
        return ()

    def describe_places(self, facts: FactsT) -> Sequence[str]:
        """Return a line for each place that `check` is to list, with its limits and what is free."""
        return ()

    def accelerators(self, config: Config, place: Infra) -> Iterable[Supply] | None:
        """Return the rows of `show-gpus`, or None if the target cannot list them."""
        return None

    def addresses(self, plan: Plan) -> Addresses | None:
        """Return a cluster's current addresses, or None if only `up` can change them."""
        return None

    def why_waiting(self, plan: Plan) -> str | None:
        """Return why a cluster's nodes have not all started, if the target can tell."""
        return None

    def pods_using(self, plan: VolumePlan) -> list[str] | None:
        """Return the names of the pods that mount a volume now, whoever made them, or None if the target has none."""
        return None


@dataclass(frozen=True)
class FileKind:
    """A kind of file that skyiac reads, and that is no task or volume."""

    name: str
    description: str
    hint: str
    """How to use such a file."""


@dataclass(frozen=True)
class TargetFile(FileKind):
    """A kind of YAML file that belongs to one target."""

    matches_path: Callable[[Path], bool]
    matches_content: Callable[[Node], bool]
    check: Callable[[Node, Diagnostics], None]


def discovery_for(cloud: str) -> Discovery[Any]:
    spec = spec_for(cloud)
    return spec.load(spec.discovery)


def require_account(cloud: str, config: Config) -> str | None:
    """Describe the account in use, or raise an error with the fix if it or the target's SDK is missing."""
    spec_for(cloud).require_sdk()
    return discovery_for(cloud).require_account(config)
