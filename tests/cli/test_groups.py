"""`up` of a job group on this machine."""

import re

import pytest
import yaml

from skyiac.cli.task_logs import prefixed
from tests.support.cli import local_task
from tests.support.processes import kill_with_children


def write_group(skyiac, **runs):
    header = {"name": "rl", "execution": "parallel", "primary_tasks": ["trainer"], "termination_delay": "1h"}
    tasks = [local_task(name, run=run) for name, run in runs.items()]
    return skyiac.write("group.yaml", yaml.safe_dump_all([header, *tasks]))


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([b"a\nb", b"c\n", b"d"], b"> a\n> bc\n> d\n"),
        ([b"10%\r20%\r", b"\ndone\n"], b"> 10%\r> 20%\r\n> done\n"),
        ([b"", b"\n\n"], b"> \n> \n"),
    ],
)
def test_each_whole_line_gets_its_tasks_name(pieces, expected):
    assert b"".join(prefixed(pieces, b"> ")) == expected


@pytest.mark.full
def test_a_group_is_not_queued_and_its_name_must_fit_a_host_name(skyiac):
    file = write_group(skyiac, trainer="true", server="true")

    assert "--retry-until-up" in skyiac("up", file, "-y", "--queue", code=2).err
    assert "cannot name a job group" in skyiac("up", file, "-y", "-c", "a.b", code=1).err
    assert skyiac.node_directories() == []


@pytest.mark.full
def test_a_failed_primary_ends_the_group_at_once_and_an_edit_runs_it_again(skyiac):
    file = write_group(skyiac, trainer="echo broken; exit 3", server="sleep 1000", extra="sleep 1000")

    failed = skyiac("up", file, "-y", code=100)

    assert ("(trainer) broken\n" in failed.out, "Job group rl FAILED" in failed.err) == (True, True)
    assert skyiac.node_directories() == []

    write_group(skyiac, trainer="echo mended", server="echo served")
    skyiac("preview", file, "--save-plan", "plan.json")
    mended = skyiac("up", "--plan", "plan.json", "-y")

    assert {"(trainer) mended", "(server) served"} <= set(mended.out.splitlines())
    assert "rl.extra" not in skyiac("status").text
    assert skyiac.changes(file) == []
    assert "(trainer) mended\n" in skyiac("up", file, "-y", "--rerun", "--down").out
    assert (skyiac.clusters(), skyiac.node_directories()) == ({}, [])


@pytest.mark.full
def test_a_group_in_a_directory_takes_its_turn_by_priority(skyiac):
    for name, priority in {"a": 900, "c": 100}.items():
        skyiac.write(f"team/{name}.yaml", local_task(name, job={"priority": priority}, run="true"))
    for name, priority in {"b": 500, "d": 50}.items():
        task = local_task("only", job={"priority": priority}, run="true")
        skyiac.write(f"team/{name}.yaml", yaml.safe_dump_all([{"name": name, "execution": "parallel"}, task]))

    made = re.findall(r"^ +creating Node (\w)", skyiac("up", "team", "-y").err, re.MULTILINE)

    assert made == ["d", "c", "b", "a"]


@pytest.mark.full
def test_an_up_that_is_killed_halfway_is_finished_and_each_task_runs_once(skyiac, tmp_path):
    runs = {name: f"echo {name} >>{tmp_path / 'runs'}" for name in ("server", "trainer")}
    file = write_group(skyiac, **runs)
    with skyiac.start("up", file, "-y") as up:
        next(line for line in up.stderr if "creating Job" in line)
        kill_with_children(up)

    skyiac("up", file, "-y")

    assert sorted((tmp_path / "runs").read_text().split()) == ["server", "trainer"]
    assert skyiac.node_directories() == []
