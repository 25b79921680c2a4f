"""Reads the few settings that a quick command needs, without the cost of importing the models."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.layers import stack
from skyiac.compiler.tree import Node
from skyiac.loader.layers import file_layers

if TYPE_CHECKING:
    from skyiac.compiler.model.config import Config

_KEYS = (("project",), ("state", "backend"), ("state", "secrets_provider"), ("state", "store"))


@dataclass(frozen=True)
class Project:
    """The config's `project` and `state`."""

    name: str | None = None
    backend: str | None = None
    """The path of a `file://` URL is absolute."""
    secrets_provider: str | None = None
    root: Path | None = None
    """The folder of the file that sets `project`."""
    store: str | None = None


def load_project(directory: Path | str = ".") -> Project:
    diagnostics = Diagnostics()
    tree = stack(file_layers(Path(directory), Path.cwd(), diagnostics), diagnostics)
    diagnostics.raise_errors()
    ours = (leaf for leaf in tree.leaves() if leaf[0][0] in ("project", "state"))
    if any(path not in _KEYS or not isinstance(node.value, str) for path, node in ours):
        # To go on could mean looking at the wrong backend. The models can say what is wrong.
        from skyiac.loader.config import load_config

        tree = load_config(directory).node
    return _project(tree, Path.cwd())


def project_of(config: "Config", cwd: Path) -> Project:
    return _project(config.node, cwd)


def _project(tree: Node, cwd: Path) -> Project:
    name, backend, provider, store = (tree.get(*path) for path in _KEYS)

    def folder_of(node: Node) -> Path:
        return (cwd / node.span.file).parent if node.span.file else cwd

    def url_of(node: Node | None) -> str | None:
        url = node.text if node else None
        if node and url and (url.startswith("file://") or "://" not in url):
            path = os.path.expanduser(url.removeprefix("file://").partition("?")[0])
            return f"file://{os.path.abspath(folder_of(node) / path)}"
        return url

    return Project(
        name.text if name else None,
        url_of(backend),
        provider.text if provider else None,
        name and folder_of(name),
        url_of(store),
    )
