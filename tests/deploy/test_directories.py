import os
import re
import shutil

import pytest

from tests.support.cli import local_task, local_volume
from tests.support.processes import kill, processes_under


@pytest.mark.full
def test_a_workdir_alone_resubmits_only_the_tasks_that_ask(skyiac):
    skyiac.write("code/version", "one")
    skyiac.write("infra/.hidden.yaml", "not: a task")
    skyiac.write(
        "infra/calm.yaml", local_task("calm", workdir="code", run="echo ${#API_KEY}", secrets={"API_KEY": None})
    )
    skyiac.write(
        "infra/eager.yaml",
        local_task("eager", workdir="code", run="cat version; env | grep -c ^API_K", job={"watch_workdir": True}),
    )
    assert skyiac.json("up", "infra", "-y", "--secret", "API_KEY=four")["jobs"] == {"calm": [1], "eager": [1]}
    skyiac.write("code/version", "two")

    applied = skyiac.json("up", "infra", "-y")

    assert [(change["stack"], change["reasons"]) for change in applied["changes"]] == [
        ("eager", ["infra/eager.yaml:2 workdir changed"])
    ]
    assert skyiac("logs", "eager", code=100).out == "two0\n"
    assert skyiac("logs", "calm").out == "4\n"


def test_a_secret_that_loses_part_of_its_value_gets_a_warning(skyiac):
    skyiac.write("infra/task.yaml", local_task("task", run="true", secrets={"API_KEY": None}))
    skyiac.write("sec.env", "API_KEY=ab${zz}cd")
    assert "unknown-variable" in skyiac("preview", "infra", "--secret-file", "sec.env").err


@pytest.mark.full
def test_a_rename_is_suggested_and_moves_only_the_stack(skyiac):
    skyiac.write("infra/volume.yaml", local_volume("data"))
    skyiac.write("infra/task.yaml", local_task("old", volumes={"~/data": "data"}, run="echo kept > ~/data/file"))
    skyiac("up", "infra", "-y")
    nodes, pid = skyiac.node_directories(), skyiac.clusters()["old"]["agent_pid"]
    task = local_task("new", volumes={"~/data": "store"}, run="echo kept > ~/data/file")
    skyiac.write("infra/volume.yaml", local_volume("store"))
    skyiac.write("infra/task.yaml", task)

    preview = skyiac.json("preview", "infra")
    assert {change["op"] for change in preview["changes"]} == {"create"}
    assert [f"renamed_from: {orphan['name']}" in orphan["hint"] for orphan in preview["orphans"]] == [True, True]

    skyiac.write("infra/volume.yaml", local_volume("store", renamed_from="data"))
    skyiac.write("infra/task.yaml", task | {"renamed_from": "old"})
    assert [change["type"] for change in skyiac.json("up", "infra", "-y")["changes"]] == ["pulumi:pulumi:Stack"] * 2
    assert ({name: each["agent_pid"] for name, each in skyiac.clusters().items()}, skyiac.node_directories()) == (
        {"new": pid},
        nodes,
    )
    assert {name: volume["used_by"] for name, volume in skyiac.volumes().items()} == {"store": ["new"]}
    assert skyiac("exec", "new", "--", "cat ~/data/file").out == "kept\n"
    assert skyiac.changes("infra") == []
    assert "is taken" in skyiac("volumes", "import", skyiac.write("again.yaml", local_volume("data")), "-y", code=1).err


@pytest.mark.full
def test_only_prune_deletes_an_orphan_and_never_anothers(skyiac):
    skyiac.write(".skyiac.yaml", {"project": "one"})
    skyiac.write("a/gone.yaml", local_volume("gone", config={"host_path": str(skyiac.cwd / "a")}))
    skyiac.write("b/sibling.yaml", local_volume("sibling"))
    skyiac.write("c/.skyiac.yaml", {"project": "two"})
    skyiac.write("c/theirs.yaml", local_volume("theirs"))
    for directory in "abc":
        skyiac("up", directory, "-y")
    (skyiac.cwd / "a/gone.yaml").unlink()

    assert "volume gone is an orphan" in skyiac("up", "a", "-y").err
    skyiac("up", "a", "-y", "--prune")

    assert sorted(skyiac.volumes()) == ["sibling", "theirs"]
    assert "another project or backend" in skyiac("preview", ".", code=1).err
    skyiac.write("b/both.yaml", local_volume("theirs", renamed_from="sibling"))
    assert "which another has already" in skyiac("preview", "b/both.yaml", code=1).err
    skyiac.write(".skyiac.yaml", {"project": "one", "exclude": ["b/", "c/"]})
    assert skyiac.json("preview", ".", "--prune")["changes"] == []


def test_two_files_with_one_name_are_an_error(skyiac):
    skyiac.write("infra/a.yaml", local_task("same"))
    skyiac.write("infra/b.yaml", local_task("same"))

    (error,) = skyiac.json("preview", "infra", code=1)["diagnostics"]

    assert (error["code"], error["file"], error["related"][0]["file"]) == (
        "duplicate-name",
        "infra/b.yaml",
        "infra/a.yaml",
    )


@pytest.mark.full
def test_a_directory_starts_the_engine_only_for_stacks_that_may_have_changed(skyiac, tmp_path):
    calls, spy = tmp_path / "calls", tmp_path / "pulumi"
    spy.write_text(f'#!/bin/sh\necho "$@" >>{calls}\nexec {os.environ["SKYIAC_PULUMI"]} "$@"\n')
    spy.chmod(0o755)

    def previewed(*arguments):
        calls.write_text("")
        changes = skyiac.json("preview", "infra", *arguments, env={"SKYIAC_PULUMI": str(spy)})["changes"]
        return sorted(re.findall(r"preview --stack (\S+)", calls.read_text())), sorted({c["stack"] for c in changes})

    skyiac.write("infra/volume.yaml", local_volume("data"))
    skyiac.write("infra/reader.yaml", local_task("reader", volumes={"~/data": "data"}))
    skyiac.write("infra/keyed.yaml", local_task("keyed", run="true", secrets={"API_KEY": None}))
    skyiac("up", "infra", "-y", "--secret", "API_KEY=first")

    assert previewed("--secret", "API_KEY=first") == ([], [])
    assert previewed("--secret", "API_KEY=second") == (["keyed"], ["keyed"])

    shutil.rmtree(skyiac.home / "volumes/data")
    kill(processes_under(next(skyiac.home.glob("nodes/keyed-*"))))
    assert previewed("--secret", "API_KEY=first") == (["data", "keyed", "reader"],) * 2
