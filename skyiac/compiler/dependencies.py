"""The graph that `depends_on` makes of a pipeline's tasks, and the order in which they run."""

from collections.abc import Callable, Iterator, Sequence

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Related
from skyiac.compiler.model.task import Task
from skyiac.compiler.source import Span

Graph = Sequence[Sequence[int]]
"""For each task, the indexes of those that it depends on."""

MAX_DEPENDENCIES = 100_000


def first_dependency(tasks: Sequence[Task]) -> Span | None:
    """Return where `depends_on` is first written, if it is."""
    return next((task.span("depends_on") for task in tasks if task.depends_on is not None), None)


def run_order(tasks: Sequence[Task]) -> list[int]:
    """Return the tasks' indexes in the file's order, except that each comes after those that it depends on."""
    return sort_graph(graph_of(tasks))


def linked_jobs(tasks: Sequence[Task], has_job: Callable[[Task], object]) -> dict[int, Task]:
    """Return the tasks that have a job, by index and in `run_order`.

    Each depends on the nearest tasks that have one. Its `depends_on` is None if that is just the one before it.
    """
    graph, count = graph_of(tasks), 0
    jobs: dict[int, Task] = {}
    passed_on: dict[int, Sequence[int]] = {}
    for index in sort_graph(graph):
        count += sum(len(passed_on[other]) for other in graph[index])
        if count > MAX_DEPENDENCIES:
            message = f"the pipeline's tasks come to more than {MAX_DEPENDENCIES:,} dependencies"
            hint = "give a `run` to each task that joins many others, or split the file"
            raise InvalidInputError.at(tasks[index].span("depends_on"), "too-many-dependencies", message, hint)
        needed = sorted({job for other in graph[index] for job in passed_on[other]})
        passed_on[index] = [index] if has_job(tasks[index]) else needed
        if has_job(tasks[index]):
            is_chained = needed == ([next(reversed(jobs))] if jobs else [])
            names = None if is_chained else tuple(tasks[other].name for other in needed)
            jobs[index] = tasks[index].but(depends_on=names)
    return jobs


def warn_of_parallel_setups(tasks: Sequence[Task], diagnostics: Diagnostics) -> None:
    """Warn of each task whose setup may run on the nodes while a task with another setup runs there."""
    if first_dependency(tasks) is None:
        return
    graph, with_setup = graph_of(tasks), 0  # Sets of tasks are bit masks.
    upstream: dict[int, int] = {}
    by_script: dict[str, int] = {}
    for index in sort_graph(graph):
        task, upstream[index] = tasks[index], 1 << index
        for other in graph[index]:
            upstream[index] |= upstream[other]
        if task.setup:
            by_script[task.setup] = by_script.get(task.setup, 0) | 1 << index
            with_setup |= 1 << index
            if parallel := with_setup & ~by_script[task.setup] & ~upstream[index]:
                rival = tasks[parallel.bit_length() - 1]
                message = f"this `setup` may change the nodes while `{rival.name}` runs on them, or the other way round"
                hint = "install into an environment for each task, or in one task that both depend on"
                related = Related(rival.node.at("setup").name_span, "which has another")
                diagnostics.warning(task.node.at("setup").name_span, "parallel-setups", message, hint, related)


def graph_of(tasks: Sequence[Task]) -> Graph:
    """Return the graph, without unknown names or a task's own."""
    index_of = {task.name: index for index, task in enumerate(tasks)}
    return [
        [index - 1] * bool(index)
        if task.depends_on is None
        else [index_of[name] for name in dict.fromkeys(task.depends_on) if name in index_of and name != task.name]
        for index, task in enumerate(tasks)
    ]


def sort_graph(graph: Graph, on_cycle: Callable[[Sequence[int], int], None] = lambda path, start: None) -> list[int]:
    """Sort depth first. `on_cycle` gets a path, whose last task depends on the one at `start`."""
    done: dict[int, None] = {}
    for root in (index for index in range(len(graph)) if index not in done):
        path, position_of = [root], {root: 0}
        unvisited: list[Iterator[int]] = [iter(graph[root])]
        while path:
            other = next(unvisited[-1], None)
            if other is None:
                unvisited.pop()
                done[path.pop()] = None
            elif other in done:
                continue
            elif other in position_of:
                on_cycle(path, position_of[other])
            else:
                position_of[other] = len(path)
                path.append(other)
                unvisited.append(iter(graph[other]))
    return list(done)
