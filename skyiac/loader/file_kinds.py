"""Tells task and volume files from the other files that skyiac reads, by their name or else by their shape."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.model.config import ConfigFile
from skyiac.compiler.model.task_file import Header, TaskFile
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.source import Span
from skyiac.compiler.tree import Node
from skyiac.loader.layers import PROJECT_FILES, config_paths, pool_file

OtherKind = Literal["config", "pools", "env", "schema", "plan"]

_DESCRIPTIONS: dict[OtherKind, tuple[str, str]] = {
    "config": ("a config file", "pass it with `--config`, or name it `.skyiac.yaml`"),
    "pools": ("a list of SSH pools", "keep it at ~/.sky/ssh_node_pools.yaml, and write `infra: ssh/POOL` in a task"),
    "env": ("an env file", "pass it with `--env-file` or `--secret-file`"),
    "schema": ("a JSON Schema", "name it under `policy.schema` in the config"),
    "plan": ("a saved plan", "`skyiac up --plan` checks it and applies it"),
}


def kind_by_name(path: Path, cwd: Path) -> OtherKind | None:
    name, real = path.name, os.path.realpath(path)
    if name in (*PROJECT_FILES, ".sky.yaml") or real in map(os.path.realpath, config_paths(cwd)):
        return "config"
    if name in ("ssh_node_pools.yaml", "ssh_node_pools.yml") or real == os.path.realpath(
        os.path.expanduser(pool_file())
    ):
        return "pools"
    if name.endswith(".env") or (name.startswith(".env.") and not name.endswith((".yaml", ".yml"))):
        return "env"
    return "schema" if name.endswith(".schema.json") else None


def kind_by_shape(documents: Sequence[Node]) -> OtherKind | None:
    """None for a file with any key of a task or volume, however many of its other keys are wrong."""
    entries = documents[0].entries if len(documents) == 1 else {}
    if "skyiac_plan" in entries:
        return "plan"
    if entries and all(node.get("hosts") for node in entries.values()):
        return "pools"
    own = {*TaskFile.key_names(), *Header.key_names(), *VolumeSpec.key_names()}
    settings = {*ConfigFile.key_names(), *ConfigFile.unused} - own
    if not entries or own & entries.keys():
        return None
    if "$schema" in entries or "properties" in entries:
        return "schema"
    return "config" if 2 * len(settings & entries.keys()) >= len(entries) else None


def not_a_task(name: str, kind: OtherKind) -> InvalidInputError:
    description, hint = _DESCRIPTIONS[kind]
    message = f"{name} is {description}, not a task or a volume"
    return InvalidInputError.at(Span(name), "not-a-task", message, f"{hint}; in a directory, `exclude` leaves it out")
