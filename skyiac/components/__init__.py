"""Pulumi components for your own programs. The names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skyiac.components.cluster import Cluster
    from skyiac.components.service import Service
    from skyiac.components.volume import Volume

__all__ = ["Cluster", "Service", "Volume"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
