"""Checks `depends_on`, in time that is linear in the size of the file."""

from collections.abc import Sequence
from itertools import islice

from skyiac.compiler.dependencies import graph_of, sort_graph
from skyiac.compiler.diagnostics import Diagnostics, did_you_mean
from skyiac.compiler.model.task import Task
from skyiac.compiler.source import quoted

_NAMES_TO_SUGGEST = 200
_NAMES_IN_A_CYCLE = 8


def check_dependencies(tasks: Sequence[Task], diagnostics: Diagnostics) -> None:
    """Check a pipeline's tasks, before those without a name are given one."""
    names = dict.fromkeys(task.name for task in tasks if task.name)
    for task in tasks:
        for position, name in enumerate(task.depends_on or ()):
            span = task.span("depends_on", position)
            if name == task.name:
                diagnostics.error(span, "dependency-cycle", f"{quoted(name)} depends on itself", "name another task")
            elif name not in names and not diagnostics.is_full("error", "unknown-task"):
                others = [other for other in islice(names, _NAMES_TO_SUGGEST) if other != task.name]
                hint = did_you_mean(name, others) or "write the `name` of another task of this file"
                diagnostics.error(span, "unknown-task", f"there is no task {quoted(name)}", hint)

    def report(path: Sequence[int], start: int) -> None:
        if not diagnostics.is_full("error", "dependency-cycle"):
            _report_cycle(tasks, path[start:], diagnostics)

    sort_graph(graph_of(tasks), report)


def refuse_dependencies(tasks: Sequence[Task], diagnostics: Diagnostics) -> None:
    """Check tasks that are no pipeline's."""
    for task in (task for task in tasks if task.depends_on is not None):
        hint = "put the tasks in one file, with `---` between them; `skyiac exec --after` waits for a job of the queue"
        message = "`depends_on` is only for the tasks of a pipeline"
        diagnostics.error(task.node.at("depends_on").name_span, "not-in-pipeline", message, hint)


def _report_cycle(tasks: Sequence[Task], cycle: Sequence[int], diagnostics: Diagnostics) -> None:
    """Report it at its first task, which names a later one."""
    first = cycle.index(min(cycle))
    cycle = [*cycle[first:], *cycle[: first + 1]]
    names = [f"`{tasks[index].name}`" if tasks[index].name else f"task {index + 1}" for index in cycle]
    if len(names) > _NAMES_IN_A_CYCLE:
        names[_NAMES_IN_A_CYCLE - 2 : -1] = [f"{len(names) - _NAMES_IN_A_CYCLE + 1} more"]
    hint = "remove one of these dependencies"
    if any(tasks[index].depends_on is None for index in cycle):
        hint += "; a task without `depends_on` depends on the one before it, and `depends_on: []` on none"
    task = tasks[cycle[0]]
    span = task.span("depends_on", (task.depends_on or ()).index(tasks[cycle[1]].name or ""))
    diagnostics.error(span, "dependency-cycle", f"the dependencies form a cycle: {' → '.join(names)}", hint)
