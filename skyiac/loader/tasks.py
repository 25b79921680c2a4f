"""Loads a task or volume for a command that deploys or submits it: file, flags, config, then policy."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from skyiac.compiler import service_secrets
from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.environments import DEFAULT, qualify
from skyiac.compiler.front.config import task_layer
from skyiac.compiler.front.deployable import for_deploying, note_clouds
from skyiac.compiler.front.document import check, parse_file, with_environment
from skyiac.compiler.front.encoding import is_utf8
from skyiac.compiler.front.environments import defined_in
from skyiac.compiler.front.layers import stack
from skyiac.compiler.front.notify import resolve_notify
from skyiac.compiler.front.qualified import with_full_names
from skyiac.compiler.front.reader import read_documents
from skyiac.compiler.front.substitution import substitutions
from skyiac.compiler.model.document import Loaded, PolicyChange
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.values import to_name
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.source import Span
from skyiac.compiler.tree import Node, dotted
from skyiac.compiler.webhooks import NOTIFY_URL
from skyiac.home import skyiac_home
from skyiac.loader.admin_policy import admin_policies, current_user
from skyiac.loader.config import build_config, checked_layers
from skyiac.loader.env_files import given_variables, remember_secret_files, require_utf8
from skyiac.loader.extends import Bases
from skyiac.loader.file_kinds import kind_by_name, kind_by_shape, not_a_task
from skyiac.loader.files import locate, read_source
from skyiac.loader.services import read_tls, shared_config
from skyiac.targets import TARGET_NAMES

_NO_OVERRIDES = Overrides()


def load(
    path: Path | str,
    overrides: Overrides = _NO_OVERRIDES,
    *,
    cwd: Path | None = None,
    command: str = "up",
    shares_secrets: bool = False,
) -> Loaded:
    """Load a file, or raise `InvalidInputError` with every problem. `command` is passed to policy code.

    With `shares_secrets`, it takes only those of `overrides.secrets` that it mentions: one task's secret must not reach
    the others of a directory, or submit them again.
    """
    cwd, name = cwd or Path.cwd(), str(path)
    if command == "up":
        _require_storable(name, cwd)

    def read(diagnostics: Diagnostics) -> list[Node]:
        source = read_source(name, cwd)
        if kind := kind_by_name(locate(name, cwd), cwd):
            raise not_a_task(name, kind)
        documents = read_documents(source, diagnostics)
        if kind := kind_by_shape(documents):
            raise not_a_task(name, kind)
        return documents

    return _load(
        read, Span(name), to_name(Path(name).stem), locate(name, cwd).parent, overrides, cwd, command, shares_secrets
    )


def load_data(
    data: Mapping[str, object],
    overrides: Overrides = _NO_OVERRIDES,
    *,
    cwd: Path | None = None,
    command: str = "up",
    origin: str = "the arguments",
) -> Loaded:
    """Load data as if it were a file's, which messages call `origin`. The project's config is looked for from `cwd`."""
    cwd, span = cwd or Path.cwd(), Span(origin=origin)
    return _load(lambda _: [Node.of(data, span)], span, None, cwd, overrides, cwd, command)


def _load(
    read: Callable[[Diagnostics], list[Node]],
    whole: Span,
    stem: str | None,
    directory: Path,
    overrides: Overrides,
    cwd: Path,
    command: str,
    shares_secrets: bool = False,
) -> Loaded:
    environment = None if overrides.environment == DEFAULT else overrides.environment
    of_config, diagnostics = Diagnostics(), Diagnostics()
    overrides = replace(overrides, no_service=True) if command == "exec" else overrides
    files, flags = checked_layers(directory, overrides.config, cwd, of_config, environment)
    # What a config file has for SkyPilot alone is for `config show` to tell, not for every run.
    diagnostics.add(*(found for found in of_config if found.severity != "note" or not found.span.file))
    bases = Bases(whole.file, cwd, diagnostics)
    try:
        documents = with_environment(bases.apply(read(diagnostics)), stem, environment, files)
        if shares_secrets and overrides.secrets:
            words = set(_words_in(Node(tuple(documents))))
            overrides = replace(
                overrides, secrets={key: value for key, value in overrides.secrets.items() if key in words}
            )
        given = given_variables(overrides, cwd, diagnostics)
        if command != "exec":
            require_utf8(given, diagnostics)
        file = parse_file(documents, whole, overrides, given, diagnostics)
    except InvalidInputError as error:
        raise InvalidInputError(Diagnostics([*diagnostics, *error.diagnostics])) from None

    own_layers = [task_layer(task.node, diagnostics) for task in file.tasks] or [None]
    layers = [[*files, *filter(None, [own]), *flags] for own in own_layers]
    trees = [stack(each, diagnostics) for each in layers]
    changes: list[PolicyChange] = []
    for policy in admin_policies(files):
        file, trees = policy.apply(file, trees, command, changes, diagnostics)

    checked = check(file, diagnostics)
    remember_secret_files(overrides, given, checked.secrets, cwd)
    configs = tuple(build_config(tree, each, cwd, diagnostics) for tree, each in zip(trees, layers, strict=True))
    checked = resolve_notify(checked, configs, os.environ.get(NOTIFY_URL), diagnostics)
    if command != "exec":  # That runs on a cluster which exists, wherever the file would have put it.
        note_clouds(checked, TARGET_NAMES, diagnostics)
    elif checked.group:
        message = "each task of a job group needs a cluster of its own, so `exec` cannot run it"
        diagnostics.error(checked.group.span, "job-group", message, "run it with `skyiac up`")
    diagnostics = for_deploying(diagnostics)
    diagnostics.raise_errors()
    service = checked.tasks[0].service if checked.kind == "service" else None
    certificate = read_tls(service.tls, cwd, checked.secrets, diagnostics) if service and service.tls else None
    name = checked.name or stem
    checked = with_full_names(checked, environment, defined_in(files))
    tasks = _named(checked.tasks, name) if checked.kind == "pipeline" else checked.tasks
    envs = {key: node.text for key, node in given.envs.items() if node.text is not None and key not in checked.secrets}
    return Loaded(
        kind=checked.kind,
        name=name and qualify(name, environment),
        tasks=tasks,
        volume=checked.volume,
        configs=configs,
        secrets=checked.secrets | ({service_secrets.TLS: certificate} if certificate else {}),
        policy_changes=tuple(changes),
        diagnostics=tuple(diagnostics),
        given_envs=envs,
        group=checked.group,
        given_settings=tuple(dotted(path) for layer in flags for path, _ in layer.node.leaves()),
        substitutions=tuple(each for task in file.tasks for each in substitutions(task.node) if each[0] in envs),
        shared_config=shared_config(trees[0], layers[0]) if service else None,
        environment=environment,
        bases={str(path): source.text for path, source in bases.sources.items()},
    )


def _words_in(node: Node) -> Iterator[str]:
    yield from re.findall(r"\w+", " ".join([node.text or "", *node.entries]))
    for child in (*node.entries.values(), *node.items):
        yield from _words_in(child)


def _require_storable(file: str, cwd: Path) -> None:
    """Refuse a path or user name that is not UTF-8. A stack's state records them, and can hold only text."""
    recorded = {"the path": cwd / file, "SKYIAC_HOME": skyiac_home(), "your user name": current_user()}
    for what, value in recorded.items():
        if not is_utf8(str(value)):
            raise InvalidInputError.at(Span(file), "bad-encoding", f"{what} is not valid UTF-8: {value}", "rename it")


def _named(tasks: Sequence[Task], pipeline: str | None) -> tuple[Task, ...]:
    taken = {task.name for task in tasks}

    def default_name(index: int) -> str:
        name = f"{pipeline or 'task'}-{index}"
        while name in taken:
            name += f"-{index}"
        return name

    return tuple(task.but(name=task.name or default_name(index)) for index, task in enumerate(tasks))
