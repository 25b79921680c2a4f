"""Finds and reads the config layers."""

import json
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.front.layers import Layer, Level, file_origin
from skyiac.compiler.source import Source, Span
from skyiac.compiler.tree import Node
from skyiac.home import skyiac_home
from skyiac.loader.files import locate, read_source
from skyiac.targets import all_specs

PROJECT_FILES = (".skyiac.yaml", ".skyiac.yml")
_SITE_FILE = Path("/etc/skyiac/config.yaml")


class _File(NamedTuple):
    path: Path
    level: Level
    is_skypilots: bool = False


def file_layers(directory: Path, cwd: Path, diagnostics: Diagnostics) -> list[Layer]:
    """Return the config files that hold for what lies in `directory`, weakest first."""
    layers = []
    for path, level, is_skypilots in _files(Path(os.path.abspath(cwd / directory)), cwd):
        found = Diagnostics()
        if node := read_config_file(str(path), cwd, file_origin(level, is_skypilots), found):
            layers.append(Layer(level, _with_this_machine(node) if is_skypilots else node, is_skypilots))
        diagnostics.add(*(replace(problem, severity="warning") if is_skypilots else problem for problem in found))
    return layers


def _with_this_machine(config: Node) -> Node:
    """Add this machine to `allowed_clouds`: SkyPilot has no such target, so its list cannot mean to rule it out."""
    clouds = config.at("allowed_clouds")
    if not clouds.items:
        return config
    added = (Node(spec.name) for spec in all_specs() if spec.is_this_machine)
    return config.put(("allowed_clouds",), clouds._replace(value=(*clouds.items, *added)))


def flag_layers(settings: Sequence[str], cwd: Path, diagnostics: Diagnostics) -> list[Layer]:
    """Return one layer for each `--config`."""
    nodes = (
        _read_setting(setting, diagnostics)
        if "=" in setting
        else read_config_file(setting, cwd, "--config", diagnostics)
        for setting in settings
    )
    return [Layer("flag", node) for node in nodes if node]


def without_webhook(setting: str) -> str:
    """Return a `--config` setting that may be stored: the same, but for `job.notify.url`."""
    node = _read_setting(setting, Diagnostics()) if "=" in setting else None
    if node is None or not node.get("job", "notify", "url"):
        return setting
    job = node.at("job")
    return f"job={json.dumps(job.put(('notify',), job.at('notify').drop('url')).data())}"


def config_paths(cwd: Path) -> list[Path]:
    """Return the config files in force in `cwd`."""
    return [file.path for file in _files(cwd, cwd)]


def _files(directory: Path, cwd: Path) -> Iterator[_File]:
    def candidates(variable: str, *defaults: Path) -> list[Path]:
        named = os.environ.get(variable)  # A file that is named must exist.
        return [locate(named, cwd)] if named else [path for path in defaults if _is_usable(path)]

    # Every project file on the way down counts: a nested one must not shed the policy of the one above it.
    project = [folder / name for folder in reversed((directory, *directory.parents)) for name in PROJECT_FILES]
    yield from (_File(path, "site") for path in candidates("SKYIAC_SITE_CONFIG", _SITE_FILE))
    yield from (_File(p, "user", True) for p in candidates("SKYPILOT_GLOBAL_CONFIG", Path.home() / ".sky/config.yaml"))
    yield from (_File(path, "user") for path in candidates("SKYIAC_USER_CONFIG", skyiac_home() / "config.yaml"))
    yield from (_File(path, "project", True) for path in candidates("SKYPILOT_PROJECT_CONFIG", cwd / ".sky.yaml"))
    yield from (_File(path, "project") for path in candidates("SKYIAC_PROJECT_CONFIG", *project))


def _is_usable(path: Path) -> bool:
    """Return whether the file exists, and is not another user's in a shared folder such as /tmp."""
    try:
        owner = path.lstat().st_uid
    except OSError:
        return False
    return owner in (0, os.getuid()) or not path.parent.stat().st_mode & stat.S_ISVTX


def read_config_file(name: str, cwd: Path, origin: str | None, diagnostics: Diagnostics) -> Node | None:
    from skyiac.compiler.front.reader import read_documents  # Without any config file, a command needs no YAML.

    try:
        documents = read_documents(read_source(name, cwd, origin), diagnostics)
    except InvalidInputError as error:
        diagnostics.add(*error.diagnostics)
        return None
    if len(documents) > 1 or (documents and not isinstance(documents[0].value, dict)):
        message = "a config file must be one map of keys"
        diagnostics.error(documents[-1].span, "wrong-type", message, "write `key: value` lines, and no second `---`")
        return None
    return documents[0] if documents else None


def _read_setting(setting: str, diagnostics: Diagnostics) -> Node | None:
    from skyiac.compiler.front.reader import read_documents

    key, _, text = setting.partition("=")
    span = Span(origin=f"--config {key}", set_by="config flag")
    found = Diagnostics()
    try:
        documents = read_documents(Source("", text), found)
        found.raise_errors()
    except InvalidInputError:
        diagnostics.error(span, "yaml-syntax", "the value is not valid YAML", "put it in quotes inside the shell's own")
        return None
    return Node({}, span).put(tuple(key.strip().split(".")), Node.of(documents[0].data() if documents else None, span))
