"""Finds, checks and merges the config layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.front.config import check_layer, task_layer, to_config
from skyiac.compiler.front.document import with_environment
from skyiac.compiler.front.environments import layers_of
from skyiac.compiler.front.layers import Layer, stack
from skyiac.compiler.front.reader import read_documents
from skyiac.compiler.model.config import Config, PlanSchema
from skyiac.compiler.source import Span, masked_at
from skyiac.compiler.tree import Node, dotted
from skyiac.loader.extends import Bases
from skyiac.loader.files import locate, read_json, read_source
from skyiac.loader.layers import file_layers, flag_layers

_ADDED_UP = (("admin_policy",), ("policy", "schema"))


def load_config(
    directory: Path | str = ".",
    settings: Sequence[str] = (),
    *,
    cwd: Path | None = None,
    diagnostics: Diagnostics | None = None,
    environment: str | None = None,
) -> Config:
    """Return the config for a command with no task.

    `settings` are its `--config` flags; warnings go to `diagnostics`.
    """
    cwd, diagnostics = cwd or Path.cwd(), diagnostics or Diagnostics()
    files, flags = checked_layers(Path(directory), settings, cwd, diagnostics, environment)
    config = build_config(stack([*files, *flags], diagnostics), [*files, *flags], cwd, diagnostics)
    diagnostics.raise_errors()
    return config


class Setting(NamedTuple):
    key: str
    value: Any
    layer: str
    span: Span


def explain_config(
    path: Path, settings: Sequence[str], diagnostics: Diagnostics, environment: str | None = None
) -> list[Setting]:
    """Return each value in force for a directory, or for the first task with a `config` in a file, and its layer."""
    cwd = Path.cwd()
    files, flags = checked_layers(path if path.is_dir() else path.parent, settings, cwd, diagnostics, environment)
    tasks = [] if path.is_dir() else read_documents(read_source(str(path), cwd), diagnostics)
    tasks = with_environment(Bases(str(path), cwd, diagnostics).apply(tasks), path.stem, environment, files)
    own = [layer for task in tasks if (layer := task_layer(task, diagnostics))]
    layers = [*files, *own[:1], *flags]
    tree = stack(layers, diagnostics)
    build_config(tree, layers, cwd, diagnostics)
    diagnostics.raise_errors()
    names = {layer.node.span.origin: layer.name for layer in reversed(layers)}
    # These two add up over the layers, instead of being replaced.
    added = [(key, node) for key in _ADDED_UP for layer in layers if (node := layer.node.get(*key))]
    values = [*((key, node) for key, node in tree.leaves() if key not in _ADDED_UP and node.value is not None), *added]
    return [
        Setting(dotted(key), masked_at(key, node.data()), names.get(node.span.origin, "task"), node.place)
        for key, node in sorted(values, key=lambda value: value[0])
    ]


def checked_layers(
    directory: Path, settings: Sequence[str], cwd: Path, diagnostics: Diagnostics, environment: str | None
) -> tuple[list[Layer], list[Layer]]:
    """Return the layers beneath a task's own, which end with the environment's, and those above it."""
    files = [check_layer(layer, diagnostics) for layer in file_layers(directory, cwd, diagnostics)]
    flags = [check_layer(layer, diagnostics) for layer in flag_layers(settings, cwd, diagnostics)]
    return [*files, *layers_of(environment, files, diagnostics)], flags


def build_config(tree: Node, layers: Sequence[Layer], cwd: Path, diagnostics: Diagnostics) -> Config:
    """Return `tree` as a model, with the plan schemas of all `layers`: a stronger layer adds to a weaker one's."""
    schemas = []
    for layer in layers:
        named = layer.node.get("policy", "schema")
        for node in (named.items or (named,)) if named else ():
            try:
                if isinstance(node.value, str):
                    schemas.append(_read_schema(node.value, node, layer, cwd))
            except InvalidInputError as error:
                diagnostics.error(node.span, "policy-invalid", error.message, error.hint)
    return to_config(tree, diagnostics).but(plan_schemas=tuple(schemas))


def _read_schema(name: str, node: Node, layer: Layer, cwd: Path) -> PlanSchema:
    folder = (locate(node.span.file, cwd).parent if node.span.file else cwd).resolve()
    if not layer.is_trusted and layer.level != "flag" and not locate(name, folder).resolve().is_relative_to(folder):
        message = f"{name} lies outside the folder of the file that names it"
        raise InvalidInputError.at(node.span, "policy-invalid", message, "move it there, or name it in the user config")
    return PlanSchema(name, read_json(name, folder, node.span), node.span)
