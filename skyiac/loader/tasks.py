"""Loads a task or volume for a command that deploys or submits it: file, flags, config, then policy."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.front.config import task_layer
from skyiac.compiler.front.deployable import for_deploying, note_clouds
from skyiac.compiler.front.document import check, draft
from skyiac.compiler.front.layers import stack
from skyiac.compiler.front.reader import read_documents
from skyiac.compiler.model.document import Loaded, PolicyChange
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.values import to_name
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.source import Span
from skyiac.compiler.targets import TARGET_NAMES
from skyiac.compiler.tree import Node
from skyiac.loader.admin_policy import admin_policies
from skyiac.loader.config import build_config, checked_layers
from skyiac.loader.env_files import given_variables
from skyiac.loader.files import locate, read_source

_NO_OVERRIDES = Overrides()


def load(
    path: Path | str, overrides: Overrides = _NO_OVERRIDES, *, cwd: Path | None = None, command: str = "up"
) -> Loaded:
    """Raises `InvalidInputError` with every problem. `command` is for policy code to see."""
    cwd, name = cwd or Path.cwd(), str(path)

    def read(diagnostics: Diagnostics) -> list[Node]:
        return read_documents(read_source(name, cwd), diagnostics)

    return _load(read, Span(name), to_name(Path(name).stem), locate(name, cwd).parent, overrides, cwd, command)


def load_data(
    data: Mapping[str, object], overrides: Overrides = _NO_OVERRIDES, *, cwd: Path | None = None, command: str = "up"
) -> Loaded:
    """As `load`, for what a file would hold. The project's config is looked for from `cwd`."""
    cwd, span = cwd or Path.cwd(), Span(origin="the arguments")
    return _load(lambda _: [Node.of(data, span)], span, None, cwd, overrides, cwd, command)


def _load(
    read: Callable[[Diagnostics], list[Node]],
    whole: Span,
    stem: str | None,
    directory: Path,
    overrides: Overrides,
    cwd: Path,
    command: str,
) -> Loaded:
    of_config, diagnostics = Diagnostics(), Diagnostics()
    files, flags = checked_layers(directory, overrides.config, cwd, of_config)
    # What a config file has for SkyPilot alone is for `config show` to tell, not for every run.
    diagnostics.add(*(found for found in of_config if found.severity != "note" or not found.span.file))
    try:
        documents = read(diagnostics)
        file = draft(documents, whole, overrides, given_variables(overrides, cwd, diagnostics), diagnostics)
    except InvalidInputError as error:
        raise InvalidInputError(Diagnostics([*diagnostics, *error.diagnostics])) from None

    own_layers = [task_layer(task.node, diagnostics) for task in file.tasks] or [None]
    layers = [[*files, *filter(None, [own]), *flags] for own in own_layers]
    trees = [stack(each, diagnostics) for each in layers]
    changes: list[PolicyChange] = []
    for policy in admin_policies(files):
        file, trees = policy.apply(file, trees, command, changes, diagnostics)

    checked = check(file, diagnostics)
    configs = tuple(build_config(tree, each, cwd, diagnostics) for tree, each in zip(trees, layers, strict=True))
    if command != "exec":  # That runs on a cluster which exists, wherever the file would have put it.
        note_clouds(checked, TARGET_NAMES, diagnostics)
    diagnostics = for_deploying(diagnostics)
    diagnostics.raise_errors()
    name = checked.name or stem
    tasks = _named(checked.tasks, name) if checked.kind == "pipeline" else checked.tasks
    return Loaded(
        checked.kind, name, tasks, checked.volume, configs, checked.secrets, tuple(changes), tuple(diagnostics)
    )


def _named(tasks: Sequence[Task], pipeline: str | None) -> tuple[Task, ...]:
    return tuple(task.but(name=task.name or f"{pipeline or 'task'}-{index}") for index, task in enumerate(tasks))
