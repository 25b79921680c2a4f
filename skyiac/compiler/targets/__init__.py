"""The places that skyiac can deploy to. `base.Target` says what each must do.

A target is one module of this name here, in `loader.targets` and in `components.targets`, each imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skyiac.compiler.targets.base import Target

TARGET_NAMES = (
    "local",
    "kubernetes",
    "ssh",
    "nebius",
    "runpod",
    "gcp",
)  # fmt: skip


def target_named(name: str) -> "Target[Any]":
    target: Target[Any] = import_module(f"{__name__}.{name}").TARGET
    return target
