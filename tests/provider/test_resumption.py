"""Which tasks of a pipeline on one cluster run again."""

import pytest

from skyiac.compiler.plan import JobPlan, Upload
from skyiac.provider.job_properties import JobInputs, JobOutputs
from skyiac.provider.resumption import decide, may_resume, with_lost_workers

DIAMOND = {"prepare": None, "left": None, "right": ("prepare",), "join": ("left", "right")}
ALL = list(DIAMOND)


def inputs(graph=DIAMOND, *, edited=(), workdir="1", mount="1", workers=(), **others):
    jobs = [JobPlan(run="edited" if name in edited else "true", depends_on=needs) for name, needs in graph.items()]
    uploads = [
        Upload(source=".", destination="~/sky_workdir", digest=workdir, is_workdir=True),
        Upload(source="data", destination="/data", digest=mount),
    ]
    nodes = {"head": {}, "workers": [{"incarnation": each} for each in workers], "settings": []}
    return JobInputs(
        **{"database": "db", "resumes": True, **nodes, **others}, jobs=jobs, names=list(graph), uploads=uploads
    )


def seen(letters, latest=(1, 2, 3, 4), ranks=None, **others):
    """A letter for each job: Succeeded, Running, Waiting or Failed."""
    jobs = {kind: [job for job, letter in zip(latest, letters, strict=True) if letter == kind] for kind in "SRW"}
    ranks = [(ranks or {}).get(job, []) for job in jobs["S"]]
    found = {"succeeded": jobs["S"], "running": jobs["R"], "waiting": jobs["W"], "ranks": ranks}
    return JobOutputs(ids=[1, 2, 3, 4], latest=list(latest), **found, **others)


def running(outputs, new, old=None):
    old = old or inputs()
    return [each.name for each in decide(old, with_lost_workers(outputs, old, new), new) if each.runs]


@pytest.mark.parametrize(
    ("letters", "change", "expected"),
    [
        ("SSSS", {}, []),
        ("SRRW", {}, []),
        ("SFRF", {}, ["left", "join"]),
        ("SFSF", {"resumes": False}, []),
        ("SFSF", {"resumes": False, "edited": ["join"]}, ["left", "join"]),
        ("SSSS", {"edited": ["right"]}, ["right", "join"]),
        ("SRRW", {"edited": ["prepare"]}, ALL),
        ("SSSS", {"reruns": 1}, ALL),
        ("SSSF", {"database": "new"}, ALL),
        ("SSSF", {"mount": "2"}, ALL),
        ("SSSS", {"workdir": "2"}, ALL),
        ("SFRF", {"workdir": "2"}, ["left", "join"]),
        ("SSRW", {"workdir": "2"}, ["right", "join"]),
        ("SFWF", {"workdir": "2"}, ["left", "right", "join"]),
        ("SSRW", {"revision": "2"}, ["right", "join"]),
        ("SSSS", {"revision": "2"}, ALL),
    ],
)
def test_what_runs(letters, change, expected):
    assert running(seen(letters), inputs(**change)) == expected


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ({**DIAMOND, "report": None}, ["report"]),
        ({"prepare": None, "left": None, "right": ("prepare",)}, []),
        ({"prepare": None, "right": None, "left": ("prepare",), "join": ("left", "right")}, []),
        ({"first": None, "left": None, "right": ("first",), "join": ("left", "right")}, []),
        ({**DIAMOND, "right": None}, ["right", "join"]),
        ({"fetch": None, **DIAMOND}, ["fetch", *ALL]),
    ],
)
def test_tasks_are_added_removed_moved_and_renamed(graph, expected):
    assert running(seen("SSSS"), inputs(graph)) == expected


def test_a_task_counts_by_its_latest_retry():
    assert running(seen("SRSF", (1, 5, 3, 4)), inputs()) == ["join"]
    assert running(seen("SSSS", (1, 5, 3, 6)), inputs()) == []
    assert running(seen("SSSS", (1, 5, 3, 4)), inputs()) == ["join"]


def test_a_task_whose_worker_was_replaced_runs_only_for_one_that_needs_it():
    old, new = inputs(workers="ab"), inputs(workers="ac")
    assert running(seen("SFSF", ranks={1: [2]}), new, old) == ALL
    assert running(seen("SFSF", ranks={1: [1]}), new, old) == ["left", "join"]
    assert running(seen("SSSF", ranks={1: [2]}), new, old) == ["join"]
    assert running(seen("SSSF", ranks={2: [2]}), inputs(workers="a"), old) == ["left", "join"]


def test_a_single_task_runs_again_only_after_an_edit_or_a_failed_setup():
    def runs(new, **outputs):
        return running(JobOutputs(ids=[1], has_failed=True, **outputs), new, inputs({"only": None}))

    assert runs(inputs({"only": None})) == []
    assert runs(inputs({"only": None}), setup_failed=True) == runs(inputs({"only": None}, workdir="2")) == ["only"]
    assert not may_resume(JobOutputs(ids=[1], has_failed=True, is_stale=True))


def test_an_update_is_due_for_a_failure_a_retry_or_a_queue_that_cannot_be_asked():
    assert all(map(may_resume, [seen("SFRF"), seen("SSSS", (1, 2, 3, 5)), seen("SRRW", is_stale=True)]))
    assert not any(map(may_resume, [seen("SRRW"), seen("SSSS"), seen("SSSS", is_stale=True)]))
