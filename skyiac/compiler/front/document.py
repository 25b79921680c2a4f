"""Turns a file's documents into its tasks or its volume, in two steps, so that policy code can run between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Related
from skyiac.compiler.front.decode import decode
from skyiac.compiler.front.dependencies import check_dependencies, refuse_dependencies
from skyiac.compiler.front.environments import overrides_for
from skyiac.compiler.front.flags import apply_flags, flag_node
from skyiac.compiler.front.group import check_group
from skyiac.compiler.front.inheritance import inherit
from skyiac.compiler.front.layers import Layer
from skyiac.compiler.front.priority import share_priority
from skyiac.compiler.front.serving import check_services
from skyiac.compiler.front.task import check_task
from skyiac.compiler.front.variables import TaskWithSecrets, Variables, separate_secrets
from skyiac.compiler.front.volumes import check_volume
from skyiac.compiler.model.document import Kind
from skyiac.compiler.model.group import Group
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.task_file import Header
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.source import Span, quoted
from skyiac.compiler.tree import Node

_MAX_CANDIDATES_IN_ALL = 10_000
_VOLUME_KEYS = {"type", "size", "use_existing"}
_TASK_KEYS = {"run", "setup", "resources", "workdir", "file_mounts", "num_nodes", "envs"}


@dataclass(frozen=True)
class UncheckedFile:
    """A file with its flags applied and its secrets set aside, not yet checked."""

    kind: Kind
    header: Node | None = None
    tasks: tuple[TaskWithSecrets, ...] = ()
    volume: Node | None = None


@dataclass(frozen=True)
class CheckedFile:
    """A checked file. After an error it holds the parts that are valid."""

    kind: Kind
    name: str | None = None
    tasks: tuple[Task, ...] = ()
    volume: VolumeSpec | None = None
    secrets: dict[str, str | None] = field(default_factory=dict, repr=False)
    group: Group | None = None


def parse_file(
    documents: Sequence[Node], whole: Span, overrides: Overrides, given: Variables, diagnostics: Diagnostics
) -> UncheckedFile:
    """Sort a file's documents into header, tasks or volume, and apply the flags. `whole` is the file's own span."""
    if not documents:
        raise InvalidInputError.at(
            whole, "empty-file", "the file is empty", "the least that a task needs is `run: ...`"
        )
    maps = [document for document in documents if _is_map(document, diagnostics)]
    name = flag_node(overrides, "name")
    if len(maps) == 1 and _is_volume(maps[0]):
        volume = maps[0].put(("name",), name) if name else maps[0]
        infra = flag_node(overrides, "infra")
        return UncheckedFile("volume", volume=volume.put(("infra",), infra) if infra else volume)
    header = None
    if len(maps) > 1:
        header = maps.pop(0) if _is_header(maps[0]) else Node({}, maps[0].span)
        header = header.put(("name",), name) if name else header
    elif name:
        maps = [task.put(("name",), name) for task in maps]
    tasks = [task for task in maps if _is_task(task, diagnostics)]
    serves = any(task.get("service") or task.get("pool") for task in tasks)
    kind: Kind = "pipeline" if header else "service" if serves else "task"
    return UncheckedFile(
        kind, header, tuple(separate_secrets(apply_flags(t, overrides), given, diagnostics) for t in tasks)
    )


def with_environment(
    documents: Sequence[Node], stem: str | None, environment: str | None, layers: Sequence[Layer]
) -> list[Node]:
    """Return the documents with the environment's keys. A task matches by its name, or by that of its file's stack."""
    first = documents[0] if documents else Node({})
    stack = first.at("name").text or stem

    def overridden(document: Node) -> Node:
        if not isinstance(document.value, dict) or (document is first and documents[1:] and _is_header(first)):
            return document
        names = [name for name in (document.at("name").text, stack) if name]
        key = "volumes" if _is_volume(document) else "tasks"
        for keys in overrides_for(environment, layers, key, names):
            document = inherit(document, keys)._replace(span=document.span, key_span=None)
        return document

    return list(map(overridden, documents))


def _is_header(document: Node) -> bool:
    return document.entries.keys() == {"name"} or "execution" in document.entries


def _is_map(document: Node, diagnostics: Diagnostics) -> bool:
    if not isinstance(document.value, dict) and not document.pending:
        if document.span.source:
            document.span.source.conceal_variables()  # It may be an env file.
        message = f"a task must be a map of keys, not {'a list' if isinstance(document.value, tuple) else 'plain text'}"
        diagnostics.error(document.span, "wrong-type", message, "write keys such as `run: ...`; `---` separates tasks")
    return isinstance(document.value, dict)


def _is_volume(document: Node) -> bool:
    return bool(document.entries.keys() & _VOLUME_KEYS) and not document.entries.keys() & _TASK_KEYS


def _is_task(document: Node, diagnostics: Diagnostics) -> bool:
    if _is_volume(document):
        message = "a volume cannot share its file with other documents"
        diagnostics.error(document.span, "volume-in-pipeline", message, "give it a file of its own")
    return not _is_volume(document)


def check(file: UncheckedFile, diagnostics: Diagnostics) -> CheckedFile:
    if file.volume:
        volume = check_volume(file.volume, diagnostics)
        return CheckedFile(file.kind, volume.name if volume else None, volume=volume)
    tasks = share_priority(_check_tasks(file.tasks, diagnostics), diagnostics)
    if not diagnostics.has_errors:  # A task lacks its invalid parts.
        check_services(tasks, diagnostics, is_pipeline=file.header is not None)
    name, group = tasks[0].name if tasks else None, None
    if file.header:
        header = decode(Header, file.header, diagnostics) or Header.model_construct()
        _check_pipeline(header, tasks, diagnostics)
        group = check_group(header, tasks, diagnostics) if header.execution == "parallel" else None
        name = header.name or name
    else:
        refuse_dependencies(tasks, diagnostics)
    return CheckedFile(file.kind, name, tasks, secrets=_secret_values(file.tasks, diagnostics), group=group)


def _check_tasks(written: Sequence[TaskWithSecrets], diagnostics: Diagnostics) -> list[Task]:
    tasks, candidates = [], 0
    for each in written:
        tasks.append(check_task(each.node, diagnostics))
        candidates += len(tasks[-1].candidates)
        if candidates > _MAX_CANDIDATES_IN_ALL:
            message = f"the file's tasks come to more than {_MAX_CANDIDATES_IN_ALL:,} candidates"
            diagnostics.error(each.node.span, "too-many-candidates", message, "split the file")
            break
    return tasks


def _check_pipeline(header: Header, tasks: Sequence[Task], diagnostics: Diagnostics) -> None:
    names: dict[str, Span] = {}
    for task in tasks:
        if task.pool:
            message, hint = "a task of a pipeline cannot be a pool", "give the pool a file of its own"
            diagnostics.error(task.node.at("pool").name_span, "conflict", message, f"{hint}, and `exec` this one on it")
        if task.name in names:
            first = Related(names[task.name], "first used here")
            message = f"two tasks are named {quoted(task.name)}"
            diagnostics.error(task.span("name"), "duplicate-name", message, "give each task its own name", first)
        elif task.name:
            names[task.name] = task.span("name")
    if header.execution == "parallel":
        refuse_dependencies(tasks, diagnostics)
        return
    check_dependencies(tasks, diagnostics)
    for key in ("primary_tasks", "termination_delay", "inter_connection"):
        if node := header.node.get(key):
            diagnostics.note(node.name_span, "ignored-key", f"`{key}` has no effect: it is for a job group")


def _secret_values(tasks: Sequence[TaskWithSecrets], diagnostics: Diagnostics) -> dict[str, str | None]:
    values: dict[str, Node] = {}
    for task in tasks:
        for name, node in task.secrets.items():
            earlier = values.get(name)
            if earlier and earlier.text and node.text and earlier.text != node.text:
                message = f"the secret `{name}` has one value for the whole file, but two are given"
                first = Related(earlier.name_span, "the other one")
                diagnostics.note(node.name_span, "secret-conflict", message, "rename one of them", first)
            elif not earlier or node.text or earlier.text is None:
                values[name] = node
    return {name: values[name].text for name in sorted(values)}
