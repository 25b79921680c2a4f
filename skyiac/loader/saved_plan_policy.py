"""Reads `policy.require_saved_plan`."""

from collections.abc import Iterable
from pathlib import Path

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.document import Loaded
from skyiac.loader.layers import file_layers


def file_requires_saved_plan(loaded: Loaded) -> bool:
    """Each task of a pipeline can have its own config."""
    return any(config.policy.require_saved_plan for config in loaded.configs)


def environments_requiring_saved_plan(directory: Path, environments: Iterable[str]) -> set[str]:
    """For a command with no task. The rest of the config is not checked, and so cannot keep a cluster billing."""
    layers, key = file_layers(directory, Path.cwd(), Diagnostics()), ("policy", "require_saved_plan")
    return {
        name
        for name in environments
        if any(layer.node.at(*path).value is True for layer in layers for path in (key, ("environments", name, *key)))
    }
