"""Two files that give one name, and one file in two places."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from skyiac.engine.deployment import Deployment, Resource
from skyiac.loader.project import Project
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.name_clashes import is_from_another_file, remotes_of
from skyiac.state.ownership import principal_for
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.tokens import RECORD
from tests.support.cli import local_task

MODELS, OTHER = "git@example.com:lab/models.git", "git@example.com:lab/other.git"


def git(folder, *arguments):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def task_in(folder, remotes=None, name="train.yaml"):
    """With `remotes`, the folder is a repository."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"name: train\nrun: echo {folder.name}")
    if remotes is not None:
        for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
            git(folder, *command)
        for index, url in enumerate(remotes):
            git(folder, "remote", "add", f"remote{index}", url)
    return folder / name


def principal_of(file, project):
    principal = principal_for(Project(project, root=file.parent), Backend.private(), file.parent, is_directory=False)
    return replace(principal, files=frozenset({file}))


def applied(file, project=None, *, with_remotes=True):
    principal = principal_of(file, project)
    record = Record("run", "label", principal.owner, file.name, principal.folder_of(file.parent), [], {"version": 1})
    stored = record.to_json() | {"remotes": remotes_of(file)}
    if not with_remotes:
        del stored["remotes"]
    resource = Resource("record", RECORD, inputs={"record": json.dumps(stored)}, outputs={"made_in": str(file.parent)})
    return StackState(StackId(Kind.CLUSTER, "train"), Deployment((resource,)))


def clashes(state, file, project=None, *, named=False):
    return is_from_another_file(state, file, principal_of(file, project), named_in=file.parent if named else None)


@pytest.mark.parametrize("on_this_machine", [True, False])
@pytest.mark.parametrize("project", [None, "research"])
@pytest.mark.parametrize(
    ("remotes", "expected"),
    [([OTHER], True), (["https://token@example.com/lab/models"], False), (["git@example.com:me/fork", MODELS], False)],
)
def test_remotes_tell_a_clone_from_another_repository(tmp_path, remotes, expected, project, on_this_machine):
    state = applied(task_in(tmp_path / "one", [MODELS]), project)
    if not on_this_machine:
        shutil.rmtree(tmp_path / "one")
    second = task_in(tmp_path / "two", remotes)
    assert [clashes(state, second, project, named=named) for named in (False, True)] == [expected] * 2


@pytest.mark.parametrize(
    ("remotes", "project", "expected"), [(None, None, True), ([], None, True), ([], "p", True), (None, "p", False)]
)
def test_without_remotes_only_a_copy_of_a_project_is_the_same(tmp_path, remotes, project, expected):
    state = applied(task_in(tmp_path / "one", remotes), project)
    assert clashes(state, task_in(tmp_path / "two", remotes), project) == expected


def test_a_local_clone_a_worktree_and_a_moved_folder_hold_the_same_file(tmp_path):
    state = applied(task_in(tmp_path / "one", []))
    git(tmp_path, "clone", "one", "clone")
    git(tmp_path / "one", "worktree", "add", "../tree")
    assert not clashes(state, tmp_path / "clone/train.yaml")
    assert not clashes(state, tmp_path / "tree/train.yaml")
    assert not clashes(state, (tmp_path / "one").rename(tmp_path / "moved") / "train.yaml")


@pytest.mark.parametrize("remotes", [None, [MODELS]])
def test_a_neighbour_clashes_unless_it_names_the_cluster_or_is_the_file_renamed(tmp_path, remotes):
    first = task_in(tmp_path / "one", remotes)
    state, second = applied(first), task_in(tmp_path / "one", name="other.yaml")
    assert clashes(state, second)
    assert not clashes(state, second, named=True)
    first.unlink()
    assert not clashes(state, second)


def test_a_record_without_remotes_is_judged_by_its_file_if_that_is_at_hand(tmp_path):
    state = applied(task_in(tmp_path / "one", [MODELS]), with_remotes=False)
    clone, other = task_in(tmp_path / "clone", [MODELS]), task_in(tmp_path / "other", [OTHER])
    assert (clashes(state, clone), clashes(state, other)) == (False, True)
    shutil.rmtree(tmp_path / "one")
    assert not clashes(state, clone)


@pytest.mark.full
def test_up_refuses_another_files_cluster_until_it_is_taken_over(skyiac):
    for folder in ("one", "two"):
        skyiac.write(f"{folder}/train.yaml", local_task("train"))
    one, two = (skyiac.but(cwd=skyiac.cwd / folder) for folder in ("one", "two"))
    one("up", "train.yaml", "-y")

    for path in ("train.yaml", "."):
        refusal = two("up", path, "-y", code=1).err
        assert all(part in refusal for part in (f"{one.cwd}/train.yaml", "-c NAME", "--take-over"))
    assert skyiac.changes("one/train.yaml") == []

    assert "it is taken over from" in two("up", "train.yaml", "-y", "--take-over").err
    assert f"{two.cwd}/train.yaml" in one("up", "train.yaml", "-y", code=1).err
