"""Gives a whole file one priority, from `job.priority` or from SkyPilot's `resources.priority`."""

from collections.abc import Iterator, Sequence

from skyiac.compiler.diagnostics import Diagnostics, Related
from skyiac.compiler.model.task import DEFAULT_PRIORITY, Task
from skyiac.compiler.model.values import plain_number
from skyiac.compiler.tree import Node


def from_skypilot(priority: int) -> float:
    """Map SkyPilot's 1000 to -1000 onto 0 to 1000.

    An odd priority gives a half, since rounding would tie it with a neighbour.
    """
    return plain_number(DEFAULT_PRIORITY - priority / 2)


def share_priority(tasks: Sequence[Task], diagnostics: Diagnostics) -> tuple[Task, ...]:
    """Return every task with the priority that any of them states."""
    stated = [found for task in tasks for found in _stated(task, diagnostics)]
    if not stated:
        return tuple(tasks)
    priority, first = stated[0]
    for other, node in stated:
        if other != priority:
            message = f"a {'pipeline' if len(tasks) > 1 else 'task'} has one priority, but this is {other}"
            earlier = Related(first.span, f"and this is {priority}")
            diagnostics.error(node.span, "priority-conflict", message, "keep one of them", earlier)
    return tuple(
        task.but(job=task.job.but(priority=priority)).located(task.node.put(("job", "priority"), first))
        for task in tasks
    )


def _stated(task: Task, diagnostics: Diagnostics) -> Iterator[tuple[float, Node]]:
    if "priority" in task.job.model_fields_set:
        yield task.job.priority, task.job.node.entries["priority"]
    resources = task.node.at("resources")
    groups = resources.at("any_of").items + resources.at("ordered").items
    for entry in (resources, *groups):
        if (node := entry.get("priority")) and type(node.value) is int and abs(node.value) <= 1000:
            priority = from_skypilot(node.value)
            message = f"`resources.priority: {node.value}` becomes priority {priority}: in skyiac, lower runs first"
            diagnostics.note(node.span, "priority-mapped", message, "`job.priority` sets it directly, from 0 to 1000")
            yield priority, node
