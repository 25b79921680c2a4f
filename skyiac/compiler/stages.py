"""Splits a pipeline whose tasks cannot share a cluster into stages.

Its plan is the current stage's, and holds them all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from skyiac.compiler import autostop
from skyiac.compiler.choices import work_choices
from skyiac.compiler.dependencies import first_dependency, run_order
from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.pipeline import candidates, whole_cluster
from skyiac.compiler.plan import Plan


def needs_stages(loaded: Loaded) -> bool:
    try:
        whole_cluster(loaded.tasks)
        candidates(loaded.tasks)
    except InvalidInputError:
        return True
    return False


def split(loaded: Loaded) -> Iterator[Loaded]:
    """Yield a file for each task, in the order in which they run.

    Each has autodown, since nobody may be watching when the task ends.
    """
    found, graph_at = Diagnostics(loaded.diagnostics), first_dependency(loaded.tasks)
    order = run_order(loaded.tasks)
    idle = {index for index, task in enumerate(loaded.tasks) if not (task.run or task.setup)}
    if graph_at is None or len(idle) == len(order):  # In a graph such a task joins others.
        for index in idle:
            message = "this task of the pipeline would get a cluster of its own, and has nothing to run on it"
            found.error(loaded.tasks[index].span(), "nothing-to-run", message, "give it a `run`, or remove it")
    else:
        message = "the tasks cannot share a cluster, so they run one at a time, each after those that it depends on"
        found.note(graph_at, "stages-in-turn", message)
    found.raise_errors()
    for index in (index for index in order if index not in idle):
        task = loaded.tasks[index]
        stage = task.but(candidates=tuple(map(autostop.with_autodown, task.candidates)), depends_on=None)
        yield replace(loaded, tasks=(stage,), configs=(loaded.configs[index],), diagnostics=tuple(found))


def first_to_run(stages: Sequence[Plan], previous: Plan | None) -> int:
    """Return the stage that the last run reached, or the first earlier one that was edited.

    Until the pipeline has finished, an edit of the workdir is taken as a fix for the stage that it reached.
    """
    done = previous.stages[: previous.stage] if previous else ()
    has_finished = previous is not None and len(done) == len(previous.stages)
    pairs = enumerate(zip(stages, done, strict=False))
    edited = (index for index, (new, old) in pairs if not _is_same(new, old, with_workdir=has_finished))
    return min(next(edited, len(done)), len(stages) - 1)


def but_for_workdirs(plan: Plan, before: Plan) -> Plan | None:
    """Return `before` at its current stage if the two pipelines differ only in the contents of their workdirs."""
    pairs = zip(plan.stages, before.stages, strict=False)
    if len(plan.stages) != len(before.stages) or not all(_is_same(*pair, with_workdir=False) for pair in pairs):
        return None
    return before.stages[min(before.stage, len(before.stages) - 1)].among(before.stages)


def join(stages: Sequence[Compiled[Plan]], current: int) -> Compiled[Plan]:
    plans = tuple(each.plan.model_copy(update={"stage": index}) for index, each in enumerate(stages))
    return replace(
        stages[current],
        plan=plans[current].among(plans),
        diagnostics=tuple(Diagnostics(found for each in stages for found in each.diagnostics)),
        storage=tuple({disk.plan.name: disk for each in stages for disk in each.storage}.values()),
        fallbacks=lambda: [
            plan.model_copy(update={"stage": index}) for index, each in enumerate(stages) for plan in each.fallbacks()
        ],
    )


def is_same_task(one: Plan, other: Plan) -> bool:
    """Return whether two plans ask for the same in the same place, and are at the same stage."""
    ours, theirs = one.stages or (one,), other.stages or (other,)
    is_as_far = (one.stage, len(ours), one.placement.infra) == (other.stage, len(theirs), other.placement.infra)
    return is_as_far and all(map(_is_same, ours, theirs))


def _is_same(one: Plan, other: Plan, *, with_workdir: bool = True) -> bool:
    """Return whether two stages do the same work. Placement, autostop and secrets do not count."""
    ignored = (autostop.CHOICE, "resources.infra", "secrets.", *(() if with_workdir else ("workdir",)))

    def asked(plan: Plan) -> list[tuple[str, str]]:
        choices = (*plan.choices.items(), *work_choices(plan).items())
        return sorted((key, value) for key, value in choices if not key.startswith(ignored))

    return asked(one) == asked(other)
