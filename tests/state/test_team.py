import subprocess

import pytest

from skyiac.loader.project import Project
from skyiac.state.backend import Backend
from skyiac.state.ownership import principal_for
from tests.support.team import check_locks, check_sharing, two_users


@pytest.mark.full
def test_teammates_share_a_directory_backend(skyiac, tmp_path):
    check_sharing(*two_users(skyiac, f"file://{tmp_path / 'backend'}"))


@pytest.mark.full
def test_a_lock_names_its_holder_and_is_cleared_when_that_is_dead(skyiac):
    def write_lock(stack, text):
        folder = skyiac.home / "state/.pulumi/locks/organization/skyiac" / stack
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "left.json").write_text(text)

    check_locks(skyiac, write_lock, is_shared=False)


def test_every_clone_of_a_directory_is_one_owner(tmp_path):
    def owner(name, origin):
        (tmp_path / name / "infra").mkdir(parents=True)
        for command in (["init", "--quiet"], ["remote", "add", "origin", origin]):
            subprocess.run(["git", "-C", tmp_path / name, *command], check=True)
        return principal_for(Project(), Backend.private(), tmp_path / name / "infra", is_directory=True).owner

    by_ssh = owner("one", "git@example.com:lab/models.git")

    assert owner("two", "https://token@example.com/lab/models") == by_ssh
    assert owner("three", "git@example.com:lab/other.git") != by_ssh
