from itertools import pairwise

import pytest

from skyiac.compiler.front.priority import from_skypilot
from tests.support.front import found, loaded, only, refusal, task, verdict


def test_a_header_names_the_pipeline_and_its_unnamed_tasks():
    result = loaded("name: nightly\n---\nrun: a\n---\n---\nname: second\nrun: b\n", envs={"A": "1"}, num_nodes=2)
    assert (result.kind, result.name) == ("pipeline", "nightly")
    assert [(t.name, t.run, t.envs, t.num_nodes) for t in result.tasks] == [
        ("nightly-0", "a", {"A": "1"}, 2),
        ("second", "b", {"A": "1"}, 2),
    ]


def test_without_a_header_the_first_document_is_a_task():
    result = loaded("name: first\nrun: a\n---\nrun: b\n", name="mine")
    assert (result.name, [t.name for t in result.tasks]) == ("mine", ["first", "mine-1"])


def test_the_name_falls_back_to_the_files_stem():
    assert (loaded("run: a").name, task("run: a").name) == ("task", None)


def test_task_names_are_unique():
    error = only("name: a\nrun: x\n---\nname: a\nrun: y\n")
    assert (error.code, error.span.line, error.related[0].span.line) == ("duplicate-name", 4, 1)


def test_a_volume_has_its_own_file():
    assert found("run: x\n---\nname: v\ntype: local-dir\n") == [(3, "volume-in-pipeline")]


def test_a_secret_has_one_value_in_a_file():
    assert loaded("secrets: {A: }\n---\nsecrets: {A: x}\n---\nsecrets: {A: ''}").secrets == {"A": "x"}
    assert [e.code for e in refusal(loaded, "secrets: {A: x}\n---\nsecrets: {A: y}")] == ["secret-conflict"]


GROUP = "name: rl\nexecution: parallel\nprimary_tasks: [{}]\n---\nname: a\nrun: x\n---\nname: b\nrun: y\n"


def test_a_job_group_is_valid_but_not_for_exec():
    assert verdict(GROUP.format("a")).is_ok(strict=True)
    assert [(e.code, e.span.line) for e in refusal(loaded, GROUP.format("a"))] == [("job-group", 2)]
    assert found(GROUP.format("c")) == [(3, "invalid-value")]
    assert found(GROUP.format("a").replace("name: b\n", "")) == [(8, "invalid-name")]


def test_exec_takes_a_service_as_a_plain_task():
    result = loaded("service: {readiness_probe: /health, replicas: 3}\nrun: serve")
    assert (result.tasks[0].service, result.diagnostics) == (None, ())


@pytest.mark.parametrize(
    "text",
    [
        "service: {replicas: 1, replica_policy: {min_replicas: 1}}",
        "service: {replica_policy: {min_replicas: 1, max_replicas: 2}}",
        "service: {replica_policy: {min_replicas: 2, max_replicas: 1}}",
        "service: {replica_policy: {min_replicas: 1, target_qps_per_replica: 2}}",
        "service: {readiness_probe: health}",
        "service: {readiness_probe: {path: /, post_data: '{'}}",
        "{service: {}, pool: {workers: 1}}",
        "pool: {min_workers: 1, queue_length_threshold: 2}",
    ],
)
def test_a_service_that_skypilot_would_refuse(text):
    assert len(found(text)) == 1


def test_job_options():
    assert task("run: x").job.priority == 500
    job = task("job: {priority: 0, max_runtime: 1h30m, grace: 5, on_change: replace, watch_workdir: true}").job
    assert (job.priority, job.max_runtime, job.grace, job.on_change, job.watch_workdir) == (0, 5400, 5, "replace", True)


@pytest.mark.parametrize("priority", ["-1", "1001", "1.5", "high", "true"])
def test_priority_is_0_to_1000(priority):
    assert found(f"job: {{priority: {priority}}}") == [(1, "invalid-value")]


def test_one_tasks_priority_holds_for_the_pipeline():
    assert [t.job.priority for t in loaded("run: a\n---\njob: {priority: 7}\n").tasks] == [7, 7]


@pytest.mark.parametrize(
    "text",
    [
        "job: {priority: 1}\n---\njob: {priority: 2}",
        "job: {priority: 1}\nrun: x\nresources: {priority: 2}",
        "resources: {any_of: [{priority: 2},\n\n {priority: 4}]}",
    ],
)
def test_two_priorities_show_both_lines_and_a_flag_settles_it(text):
    error = only(text)
    assert (error.code, error.span.line, error.related[0].span.line) == ("priority-conflict", 3, 1)
    assert {t.job.priority for t in loaded(text, priority=9).tasks} == {9}


def test_skypilots_priority_keeps_its_order_and_its_ties():
    mapped = [from_skypilot(priority) for priority in range(1000, -1001, -1)]
    assert (mapped[0], mapped[1000], mapped[-1]) == (0, 500, 1000)
    assert all(urgent < later for urgent, later in pairwise(mapped))
    result = loaded("resources: {priority: 200}")
    assert (result.tasks[0].job.priority, result.diagnostics[0].code) == (400, "priority-mapped")
