"""`depends_on`: its checks, and the jobs that it makes."""

import pytest

from skyiac.compiler import stages
from skyiac.compiler.dependencies import linked_jobs, run_order, warn_of_parallel_setups
from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.dependencies import check_dependencies
from skyiac.compiler.model.task import Task
from skyiac.loader.planning import plan_cluster
from tests.support.front import found, loaded, only, refusal


def file(*tasks):
    """Each task is one line, so that task N, from 0, is on line 2N + 1."""
    return "\n---\n".join(f"{{{task}}}" for task in tasks)


def jobs(*tasks, **flags):
    linked = linked_jobs(loaded(file(*tasks), **flags).tasks, lambda task: task.run)
    return [(task.name, task.depends_on) for task in linked.values()]


def many(*depends_on):
    return [Task.model_construct(name=str(index), depends_on=names) for index, names in enumerate(depends_on)]


@pytest.mark.parametrize(
    ("tasks", "line", "code", "words"),
    [
        (["name: train, run: x", "depends_on: [trian]"], 3, "unknown-task", "did you mean `train`"),
        (["name: flow", "run: x", "depends_on: [flow-0]"], 5, "unknown-task", "the `name` of another task"),
        (["run: x", "name: a, depends_on: [a]"], 3, "dependency-cycle", "`a` depends on itself"),
        (["name: a, depends_on: [b]", "name: b, depends_on: [a]"], 1, "dependency-cycle", "`a` → `b` → `a`"),
        (["name: a, depends_on: [c]", "run: x", "name: c"], 1, "dependency-cycle", "`depends_on: []` on none"),
        (["name: a, run: x", "name: a", "depends_on: [a]"], 3, "duplicate-name", "two tasks"),
        (["run: x, depends_on: []"], 1, "not-in-pipeline", "--after"),
        (["execution: parallel", "name: a", "name: b, depends_on: [a]"], 5, "not-in-pipeline", "of a pipeline"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(tasks, line, code, words):
    error = only(file(*tasks))
    assert (error.span.line, error.code) == (line, code)
    assert words in f"{error.message} {error.hint}"


def test_a_task_may_name_a_later_one_whatever_the_pipeline_is_called():
    tasks = ["name: last, run: x, depends_on: [a, b, a]", "name: a, run: x, depends_on: []", "run: x, depends_on: []"]
    tasks += ["name: b, run: x"]
    assert not found(file(*tasks))
    assert jobs(*tasks, name="mine") == [("a", None), ("mine-2", ()), ("b", None), ("last", ("a", "b"))]


def test_dependencies_pass_through_a_task_with_no_job():
    tasks = ["name: a, run: x", "name: b, run: x, depends_on: []", "name: both, depends_on: [a, b]", "name: c, run: x"]
    assert jobs(*tasks) == [("a", None), ("b", ()), ("c", ("a", "b"))]
    assert jobs("name: a, run: x", "name: idle", "name: b, run: x") == [("a", None), ("b", None)]


def test_a_default_name_is_never_another_tasks():
    assert jobs("name: p", "name: p-1, run: x", "run: x") == [("p-1", None), ("p-1-1", None)]


def test_a_long_graph_needs_no_recursion_and_a_long_cycle_gets_a_short_message():
    backwards = [(str(index + 1),) for index in range(9_999)]
    assert run_order(many(*backwards, ())) == list(range(9_999, -1, -1))
    problems = Diagnostics()
    check_dependencies(many(*backwards, ("0",)), problems)
    (error,) = problems
    assert error.message.endswith("`4` → `5` → 9994 more → `0`")


def test_a_task_that_joins_too_many_is_refused():
    tasks = many(*[()] * 400, tuple(map(str, range(400))), *[("400",)] * 400)
    assert [each.code for each in refusal(linked_jobs, tasks, lambda task: task.name != "400")] == [
        "too-many-dependencies"
    ]


@pytest.mark.parametrize(
    ("last", "lines"),
    [("setup: two, depends_on: [a]", [5]), ("setup: one, depends_on: [a]", []), ("setup: two, depends_on: [b]", [])],
)
def test_different_setups_of_parallel_tasks_get_a_warning(last, lines):
    warnings = Diagnostics()
    warn_of_parallel_setups(loaded(file("name: a, setup: zero", "name: b, setup: one", last)).tasks, warnings)
    assert [each.span.line for each in warnings] == lines


def test_stages_run_one_at_a_time_after_what_they_depend_on():
    tasks = ["name: train, run: x, workdir: a, depends_on: [ready]", "name: fetch, run: x, workdir: b, depends_on: []"]
    split = list(stages.split(loaded(file(*tasks, "name: ready"))))
    assert [(each.tasks[0].name, each.tasks[0].depends_on) for each in split] == [("fetch", None), ("train", None)]
    assert "one at a time" in split[0].diagnostics[0].message


def test_each_job_keeps_its_own_resources_and_callback_when_the_order_changes(tmp_path):
    last = "name: last, run: x, depends_on: [first], event_callback: tell, resources: {infra: local, cpus: 0.5}"
    plan = plan_cluster(loaded(file(last, "name: first, run: x, depends_on: []")), "p", tmp_path, volumes={}).plan
    assert [(job.name, job.cpus) for job in plan.jobs] == [("first", None), ("last", 0.5)]
    assert [each.event_callback for each in plan.notifications] == [None, "tell"]
