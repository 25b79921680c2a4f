"""What each target discovers before the compiler runs. Each module offers what `Discovery` lists."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Protocol, cast

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.loader.labelled import Labelled


class Discovery(Protocol):
    """Where they make sense, a module also has these, which may raise `SkyiacError`:

    - `accelerators(config, place) -> Iterable[Supply]`, for `show-gpus`
    - `addresses(plan) -> (head_ip, endpoints)`, if a cluster's can change with no `up`
    - `pods_using(volume_plan) -> list[str]`, if others than skyiac's clusters can mount a volume
    - `verify(config) -> Sequence[str]`, for `check`, if `discover` asks the cloud nothing: what some tasks will lack
    """

    def is_enabled(self, config: Config) -> bool:
        """Whether this machine is set up for the target. It may read files, but must ask no network."""

    def discover(self, config: Config, places: Sequence[Infra]) -> object:
        """The facts that the compiler's target needs about `places`, or a `SkyiacError` raised to say why not."""

    def labelled(self, config: Config, places: Sequence[Infra]) -> Iterable[Labelled]:
        """All that carries an owner label at `places`, whoever's it is. A listing that fails must raise."""


def require_account(cloud: str, config: Config) -> str | None:
    """Whose account is used, or a `SkyiacError` with the fix. A target that compiles without one has this function."""
    find: Callable[[Config], str] | None = getattr(discovery_for(cloud), "require_account", None)
    return find(config) if find else None


def discovery_for(cloud: str) -> Discovery:
    return cast(Discovery, import_module(f"skyiac.targets.{cloud}.discover"))
