"""Finds the task and volume files of a directory."""

import os
from collections.abc import Callable
from pathlib import Path

from pathspec import GitIgnoreSpec

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.front.layers import file_origin
from skyiac.compiler.model.config import Config
from skyiac.compiler.source import Span
from skyiac.loader.config import load_config
from skyiac.loader.extends import only_extended
from skyiac.loader.file_kinds import kind_by_name
from skyiac.loader.files import locate


def list_files(directory: Path | str, config: Config | None = None, *, cwd: Path | None = None) -> list[str]:
    """Return what `list_yaml_files` does, without the files whose names say that they are no task or volume."""
    cwd = cwd or Path.cwd()
    return [name for name in list_yaml_files(directory, config, cwd=cwd) if not kind_by_name(locate(name, cwd), cwd)]


def list_yaml_files(directory: Path | str, config: Config | None = None, *, cwd: Path | None = None) -> list[str]:
    """Return the files in and under `directory`, sorted, each starting with `directory` as it was given.

    Those that only hold keys for others to extend are left out.
    """
    cwd = cwd or Path.cwd()
    root = Path(os.path.abspath(locate(str(directory), cwd)))
    config = config or load_config(root, cwd=cwd)
    is_included, is_excluded = _matcher(config, "include", root), _matcher(config, "exclude", root)

    def refuse(error: OSError) -> None:  # A file that went unseen would look removed, and `--prune` would delete it.
        message = f"{error.filename} cannot be listed: {(error.strerror or 'unknown cause').lower()}"
        raise InvalidInputError.at(Span(error.filename), "unreadable-file", message, "make it readable, or exclude it")

    found = []
    for folder, folders, files in os.walk(root, onerror=refuse):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and not is_excluded(f"{folder}/{name}/")
            and not os.path.exists(f"{folder}/{name}/pyvenv.cfg")
        ]
        paths = (f"{folder}/{name}" for name in files if name.lower().endswith((".yaml", ".yml")) and name[0] != ".")
        found += [os.path.relpath(path, root) for path in paths if is_included(path) and not is_excluded(path)]
    files = [os.path.join(directory, path).removeprefix("./") for path in sorted(found)]
    bases = only_extended(files, cwd)
    return [file for file in files if file not in bases]


def _matcher(config: Config, key: str, root: Path) -> Callable[[str], bool]:
    """Return a test for `include` or `exclude`.

    Patterns start from the project file that has them, or else from the directory.
    """
    if key not in config.model_fields_set:
        return lambda _: key == "include"
    span = config.span(key)
    is_anchored = span.file and span.origin == file_origin("project") and root.is_relative_to(Path(span.file).parent)
    base = Path(span.file).parent if span.file and is_anchored else root
    try:
        patterns = GitIgnoreSpec.from_lines(getattr(config, key))
    except ValueError:
        message = f"`{key}` has a pattern that is not valid"
        raise InvalidInputError.at(span, "invalid-value", message, "write patterns as in `.gitignore`") from None
    return lambda path: patterns.match_file(os.path.relpath(path, base) + "/" * path.endswith("/"))
