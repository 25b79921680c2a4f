"""Checks files with no policy, no local path, no value for an unset env, and no config but an environment's."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError
from skyiac.compiler.front.config import check_layer, task_layer
from skyiac.compiler.front.deployable import note_clouds
from skyiac.compiler.front.document import UncheckedFile, check, parse_file, with_environment
from skyiac.compiler.front.layers import Layer, Level
from skyiac.compiler.front.reader import read_documents
from skyiac.compiler.front.summary import task_summary
from skyiac.compiler.front.variables import Variables, check_names
from skyiac.compiler.model.config import PlanSchema
from skyiac.compiler.model.values import to_name
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.policy import check_schema
from skyiac.compiler.source import Span
from skyiac.compiler.tree import Node
from skyiac.loader.config import checked_layers, load_config
from skyiac.loader.env_files import given_variables, require_utf8
from skyiac.loader.extends import Bases
from skyiac.loader.file_kinds import ENV, PLAN, SCHEMA, kind_by_name, kind_by_shape, not_a_task
from skyiac.loader.files import locate, read_json, read_source
from skyiac.loader.layers import PROJECT_FILES, flag_layers, read_config_file
from skyiac.loader.targets import FileKind, TargetFile
from skyiac.targets import TARGET_NAMES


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
    """Yield a verdict for each file, and for each file of a directory. It raises only if a flag's own file is wrong."""
    cwd, of_flags = cwd or Path.cwd(), Diagnostics()
    given = given_variables(overrides, cwd, of_flags)
    require_utf8(given, of_flags)
    for layer in flag_layers(overrides.config, cwd, of_flags):
        check_layer(layer, of_flags)
    of_flags.raise_errors()
    for path in paths:
        try:
            names = _files_of(path, cwd, overrides.environment)
        except InvalidInputError as error:
            yield Verdict(path, "task", error.diagnostics)
            continue
        for name in names:
            kind = kind_by_name(locate(name, cwd), cwd)
            if kind and not only_volumes:
                yield _validate_other(name, kind, cwd)
            elif not kind or name == path:
                yield _validate_file(name, cwd, overrides, given, Diagnostics(of_flags), only_volumes, name == path)


def _files_of(path: str, cwd: Path, environment: str | None) -> list[str]:
    if not os.path.isdir(locate(path, cwd)):
        return [path]
    from skyiac.loader.directory import list_yaml_files  # Only a directory needs the config, for its patterns.

    if names := list_yaml_files(path, load_config(locate(path, cwd), cwd=cwd, environment=environment), cwd=cwd):
        return names
    hint = "files must end in `.yaml` or `.yml`, and pass the config's `include` and `exclude`"
    raise InvalidInputError.at(Span(path), "no-files", f"{path} holds no task or volume file", hint)


def _validate_other(name: str, kind: FileKind, cwd: Path, document: Node | None = None) -> Verdict:
    """Check a file that is no task or volume. `document` is its content, if that has been read already."""
    diagnostics = Diagnostics()
    try:
        if kind is PLAN:
            raise not_a_task(name, kind)
        if kind is ENV:
            check_names(given_variables(Overrides(env_files=[name]), cwd, diagnostics).envs, diagnostics)
        elif kind is SCHEMA:
            schema = document.data() if document else read_json(name, cwd, Span(name))
            diagnostics.add(*check_schema(PlanSchema(name, schema, Span(name))))
        elif node := document or read_config_file(name, cwd, None, diagnostics):
            if isinstance(kind, TargetFile):
                kind.check(node, diagnostics)
            else:
                check_layer(Layer(_level_of(locate(name, cwd)), node), diagnostics)
    except InvalidInputError as error:
        diagnostics.add(*error.diagnostics)
    return Verdict(name, kind.name, tuple(diagnostics))


def _level_of(config: Path) -> Level:
    """Return the level at which to check a config file. Only a project's file is known to be untrusted."""
    return "project" if config.name in (*PROJECT_FILES, ".sky.yaml") else "user"


def _validate_file(
    name: str,
    cwd: Path,
    overrides: Overrides,
    given: Variables,
    diagnostics: Diagnostics,
    only_volumes: bool,
    is_named: bool,
) -> Verdict:
    try:
        documents = read_documents(read_source(name, cwd), diagnostics)
        if kind := kind_by_shape(documents):
            if only_volumes or not is_named:  # `up` would refuse the directory.
                raise not_a_task(name, kind)
            verdict = _validate_other(name, kind, cwd, documents[0])
            return replace(verdict, diagnostics=tuple(Diagnostics([*diagnostics, *verdict.diagnostics])))
        documents = Bases(name, cwd, diagnostics).apply(documents)
        if overrides.environment:
            layers, _ = checked_layers(locate(name, cwd).parent, (), cwd, diagnostics, overrides.environment)
            documents = with_environment(documents, to_name(Path(name).stem), overrides.environment, layers)
        file = parse_file(documents, Span(name), overrides, given, diagnostics)
    except InvalidInputError as error:
        diagnostics.add(*error.diagnostics)
        return Verdict(name, "volume" if only_volumes else "task", tuple(diagnostics))
    if only_volumes and not file.volume:
        hint = "a volume file has `name` and `type`; `skyiac validate` checks tasks"
        diagnostics.error(documents[0].span, "not-a-volume", "this is not a volume file", hint)
        file = UncheckedFile("volume")
    for task in file.tasks:
        task_layer(task.node, diagnostics)
    checked = check(file, diagnostics)
    note_clouds(checked, TARGET_NAMES, diagnostics)
    return Verdict(name, file.kind, tuple(diagnostics), list(map(task_summary, checked.tasks, file.tasks)))
