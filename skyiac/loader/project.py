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
    nodes = (tree.get("project"), tree.get("state", "backend"), tree.get("state", "secrets_provider"))
    known = {("project",), ("state", "backend"), ("state", "secrets_provider")}
    ours = (leaf for leaf in tree.leaves() if leaf[0][0] in ("project", "state"))
    if any(path not in known or not isinstance(node.value, str) for path, node in ours):
        # To go on could mean looking at the wrong backend. The models can say what is wrong.
        from skyiac.loader.config import load_config

        load_config(directory)
    return Project(*(node.text if node else None for node in nodes))
