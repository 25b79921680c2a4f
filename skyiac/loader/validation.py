"""Checks files by themselves: no config layer, no policy, no local path, and no value for an unset env."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError
from skyiac.compiler.front.config import check_layer, task_layer
from skyiac.compiler.front.deployable import note_clouds
from skyiac.compiler.front.document import Draft, check, draft
from skyiac.compiler.front.layers import Layer
from skyiac.compiler.front.reader import read_documents
from skyiac.compiler.front.summary import task_summary
from skyiac.compiler.front.variables import Variables
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.source import Span
from skyiac.compiler.targets import TARGET_NAMES
from skyiac.loader.env_files import given_variables
from skyiac.loader.files import locate, read_source
from skyiac.loader.layers import PROJECT_FILES, flag_layers, read_config_file


@dataclass(frozen=True)
class Verdict:
    path: str
    kind: str
    diagnostics: tuple[Diagnostic, ...]
    tasks: list[dict[str, Any]] = field(default_factory=list)

    def is_ok(self, *, strict: bool = False) -> bool:
        return not any(
            found.severity == "error" or (strict and found.severity == "warning") for found in self.diagnostics
        )


def validate(
    paths: Sequence[str], overrides: Overrides, *, cwd: Path | None = None, only_volumes: bool = False
) -> Iterator[Verdict]:
    """A verdict for each file, and for each file of a directory. Raises only if the flags' own files are wrong."""
    cwd, of_flags = cwd or Path.cwd(), Diagnostics()
    given = given_variables(overrides, cwd, of_flags)
    for layer in flag_layers(overrides.config, cwd, of_flags):
        check_layer(layer, of_flags)
    of_flags.raise_errors()
    for path in paths:
        try:
            names = _files_of(path, cwd)
        except InvalidInputError as error:
            yield Verdict(path, "task", error.diagnostics)
            continue
        for name in names:
            if Path(name).name in PROJECT_FILES and not only_volumes:
                yield _validate_config(name, cwd)
            else:
                yield _validate_file(name, cwd, overrides, given, Diagnostics(of_flags), only_volumes)


def _files_of(path: str, cwd: Path) -> list[str]:
    if not os.path.isdir(locate(path, cwd)):
        return [path]
    from skyiac.loader.directory import list_files  # Only a directory needs the config, for `include` and `exclude`.

    if names := list_files(path, cwd=cwd):
        return names
    hint = "files must end in `.yaml` or `.yml`, and pass the config's `include` and `exclude`"
    raise InvalidInputError.at(Span(path), "no-files", f"{path} holds no task or volume file", hint)


def _validate_config(name: str, cwd: Path) -> Verdict:
    diagnostics = Diagnostics()
    if node := read_config_file(name, cwd, None, diagnostics):
        check_layer(Layer("project", node), diagnostics)
    return Verdict(name, "config", tuple(diagnostics))


def _validate_file(
    name: str, cwd: Path, overrides: Overrides, given: Variables, diagnostics: Diagnostics, only_volumes: bool
) -> Verdict:
    try:
        documents = read_documents(read_source(name, cwd), diagnostics)
        file = draft(documents, Span(name), overrides, given, diagnostics)
    except InvalidInputError as error:
        diagnostics.add(*error.diagnostics)
        return Verdict(name, "volume" if only_volumes else "task", tuple(diagnostics))
    if only_volumes and not file.volume:
        hint = "a volume file has `name` and `type`; `skyiac validate` checks tasks"
        diagnostics.error(documents[0].span, "not-a-volume", "this is not a volume file", hint)
        file = Draft("volume")
    for task in file.tasks:
        task_layer(task.node, diagnostics)
    checked = check(file, diagnostics)
    note_clouds(checked, TARGET_NAMES, diagnostics)
    return Verdict(name, file.kind, tuple(diagnostics), list(map(task_summary, checked.tasks, file.tasks)))
