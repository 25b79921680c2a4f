"""Tells task and volume files from the other files that skyiac reads, by their name or else by their shape."""

import os
from collections.abc import Sequence
from pathlib import Path

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.model.config import ConfigFile
from skyiac.compiler.model.task_file import Header, TaskFile
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.source import Span
from skyiac.compiler.tree import Node
from skyiac.loader.layers import PROJECT_FILES, config_paths
from skyiac.loader.targets import FileKind
from skyiac.targets import all_specs

CONFIG = FileKind("config", "a config file", "pass it with `--config`, or name it `.skyiac.yaml`")
ENV = FileKind("env", "an env file", "pass it with `--env-file` or `--secret-file`")
SCHEMA = FileKind("schema", "a JSON Schema", "name it under `policy.schema` in the config")
PLAN = FileKind("plan", "a saved plan", "`skyiac up --plan` checks it and applies it")
_TARGET_FILES = [reference.load() for spec in all_specs() for reference in spec.files]


def kind_by_name(path: Path, cwd: Path) -> FileKind | None:
    name, real = path.name, os.path.realpath(path)
    if name in (*PROJECT_FILES, ".sky.yaml") or real in map(os.path.realpath, config_paths(cwd)):
        return CONFIG
    if kind := next((each for each in _TARGET_FILES if each.matches_path(path)), None):
        return kind
    if name.endswith(".env") or (name.startswith(".env.") and not name.endswith((".yaml", ".yml"))):
        return ENV
    return SCHEMA if name.endswith(".schema.json") else None


def kind_by_shape(documents: Sequence[Node]) -> FileKind | None:
    """Return None for a file with any key of a task or volume, however many of its other keys are wrong."""
    if len(documents) != 1:
        return None
    entries = documents[0].entries
    if "skyiac_plan" in entries:
        return PLAN
    if kind := next((each for each in _TARGET_FILES if each.matches_content(documents[0])), None):
        return kind
    own = {*TaskFile.key_names(), *Header.key_names(), *VolumeSpec.key_names()}
    settings = {*ConfigFile.key_names(), *ConfigFile.unused} - own
    if not entries or own & entries.keys():
        return None
    if "$schema" in entries or "properties" in entries:
        return SCHEMA
    return CONFIG if 2 * len(settings & entries.keys()) >= len(entries) else None


def not_a_task(name: str, kind: FileKind) -> InvalidInputError:
    message = f"{name} is {kind.description}, not a task or a volume"
    hint = f"{kind.hint}; in a directory, `exclude` leaves it out"
    return InvalidInputError.at(Span(name), "not-a-task", message, hint)
