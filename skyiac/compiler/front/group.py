"""Checks the header of a job group against its tasks."""

import re
from collections.abc import Sequence

from skyiac.compiler.diagnostics import Diagnostics, Related, did_you_mean
from skyiac.compiler.model.group import DEFAULT_DELAY, Group
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.task_file import Header
from skyiac.compiler.source import Span, quoted

GROUP_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]*"
"""What the name of a group, and of each of its tasks, must match: together they are a host name."""


def check_group(header: Header, tasks: Sequence[Task], diagnostics: Diagnostics) -> Group:
    _check_names(tasks, diagnostics)
    names, delays = [task.name for task in tasks if task.name], header.termination_delay or {}
    known = set(names)

    def require_task(name: str, span: Span) -> None:
        if name not in known and not diagnostics.is_full("error", "invalid-value"):
            hint = did_you_mean(name, names[:200]) or "name a task of this file"
            diagnostics.error(span, "invalid-value", f"there is no task {quoted(name)}", hint)

    for index, name in enumerate(header.primary_tasks):
        require_task(name, header.span("primary_tasks", index))
    for name in (name for name in delays if name != DEFAULT_DELAY):
        require_task(name, header.span("termination_delay", name))
    primaries = known.intersection(header.primary_tasks) or known
    if delays and primaries == known:
        message, hint = "`termination_delay` has no effect: every task is primary", "name some in `primary_tasks`"
        diagnostics.note(header.span("termination_delay"), "ignored-key", message, hint)
    span = header.span("execution" if header.inter_connection is None else "inter_connection")
    in_order = tuple(name for name in names if name in primaries)
    return Group(tuple(names), in_order, delays, header.inter_connection, span)


def _check_names(tasks: Sequence[Task], diagnostics: Diagnostics) -> None:
    by_host: dict[str, Task] = {}
    for task in tasks:
        if not task.node.get("name") or (task.name and not re.fullmatch(GROUP_NAME, task.name)):
            message = "each task of a job group needs a `name` of letters, digits, `-` and `_`"
            diagnostics.error(task.span("name"), "invalid-name", message, "write it like `name: trainer`")
        elif task.name and (first := by_host.setdefault(task.name.lower(), task)).name != task.name:
            message = f"the tasks {quoted(first.name or '')} and {quoted(task.name)} would have the same host names"
            other = Related(first.span("name"), "the other is here")
            diagnostics.error(task.span("name"), "duplicate-name", message, "host names ignore case", other)
