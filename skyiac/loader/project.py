"""The few settings that a quick command needs, read without the cost of importing the models."""

from dataclasses import dataclass
from pathlib import Path

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.layers import stack
from skyiac.loader.layers import file_layers


@dataclass(frozen=True)
class Project:
    """The config's `project`, `state.backend` and `state.secrets_provider`."""

    name: str | None = None
    backend: str | None = None
    secrets_provider: str | None = None


def load_project(directory: Path | str = ".") -> Project:
    diagnostics = Diagnostics()
    tree = stack(file_layers(Path(directory), Path.cwd(), diagnostics), diagnostics)
    diagnostics.raise_errors()
    state = tree.get("state")
    nodes = (tree.get("project"), tree.get("state", "backend"), tree.get("state", "secrets_provider"))
    if (state and len(state.entries) != sum(map(bool, nodes[1:]))) or (state and not isinstance(state.value, dict)) or any(
        node and not isinstance(node.value, str) for node in nodes
    ):
        # Something is off, and to go on could mean looking at the wrong backend. The models can say what.
        from skyiac.loader.config import load_config

        load_config(directory)
    return Project(*(node and node.text for node in nodes))
