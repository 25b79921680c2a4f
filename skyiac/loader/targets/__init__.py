"""What each target discovers before the compiler runs. Each module offers what `Discovery` lists."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol, cast

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra


class Discovery(Protocol):
    def is_enabled(self, config: Config) -> bool:
        """Whether this machine is set up for the target. It may read files, but must ask no network."""

    def discover(self, config: Config, places: Sequence[Infra]) -> object:
        """The facts that the compiler's target needs about `places`, or a `SkyiacError` raised to say why not."""


def discovery_for(cloud: str) -> Discovery:
    return cast(Discovery, import_module(f"{__name__}.{cloud}"))
