"""Reads `policy.require_saved_plan`."""

from pathlib import Path

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.layers import stack
from skyiac.compiler.model.document import Loaded
from skyiac.loader.layers import file_layers


def file_requires_saved_plan(loaded: Loaded) -> bool:
    """Each task of a pipeline can have its own config."""
    return any(config.policy.require_saved_plan for config in loaded.configs)


def config_requires_saved_plan(directory: Path) -> bool:
    """For a command with no task. The rest of the config is not checked, and so cannot keep a cluster billing."""
    tree = stack(file_layers(directory, Path.cwd(), Diagnostics()), Diagnostics())
    setting = tree.get("policy", "require_saved_plan")
    return setting is not None and setting.value is True
