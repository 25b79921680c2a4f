import subprocess

import pytest

from skyiac.client.git_metadata import without_login
from skyiac.client.versions import Source
from skyiac.filetree.tree import FileTree
from tests.support.agents import running_cluster
from tests.support.cli import files_holding
from tests.support.files import write_files

QUESTIONS = "git rev-parse HEAD; git branch --show-current; git describe --tags --dirty; git log --format=%s; git diff"


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path) as cluster:
        yield cluster


def shell(directory, script):
    who = {f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    return subprocess.check_output(
        ["env", *(f"{k}={v}" for k, v in who.items()), "bash", "-ec", script], cwd=directory, text=True
    )


@pytest.fixture
def repository(tmp_path):
    root = write_files(tmp_path / "source", {"train.py": "one\n", "d/util.py": "u\n", "private": "canary-file"})
    shell(root, "echo private > .skyignore; git init -qb main; git add .; git commit -qm first; git tag -am v1 v1")
    shell(root, "echo two > train.py; git commit -qam second")
    shell(root, "git remote add origin https://me:canary@example.com/r.git; git config http.extraheader canary")
    return root


@pytest.mark.full
def test_a_job_gets_gits_answers_and_no_credential_or_ignored_file(cluster, repository):
    for step in ("true", "echo three > train.py", "rm d/util.py", "git commit -qam third; git checkout -q --detach"):
        shell(repository, step)
        assert cluster.send().notes == ()
        assert cluster.output(QUESTIONS) == shell(repository, QUESTIONS)
    (repository / "private").unlink()
    cluster.send()
    assert cluster.output("git diff HEAD") == ""
    assert cluster.client.jobs()[-1].commit == shell(repository, "git rev-parse HEAD").strip()
    assert cluster.output("git remote get-url origin") == "https://example.com/r.git\n"
    assert files_holding("canary", cluster.root / "node 0") == []
    assert cluster.run("git cat-file -p HEAD:private").status == "FAILED"


def test_a_job_beside_another_version_has_its_own_commit(cluster, repository):
    cluster.send()
    gate = cluster.gate()
    old = cluster.submit(f"echo started; {gate.wait}; git log -1 --format=%s")
    cluster.until_printed(old, "started")
    shell(repository, "echo three > train.py; git commit -qam third")
    cluster.send()
    assert cluster.output("git log -1 --format=%s; git status --short") == "third\n"
    gate.open()
    assert cluster.ended(old) and cluster.log(old) == "started\nsecond\n"  # noqa: PT018


@pytest.mark.parametrize(
    ("make", "workdir", "has_git"),
    [
        ("git worktree add -q ../other", "other", True),
        ("git clone -q --depth 1 file://$PWD ../other", "other", True),
        ("true", "source/d", False),
    ],
)
@pytest.mark.full
def test_a_worktree_a_shallow_clone_and_a_subdirectory_have_their_commit(cluster, repository, make, workdir, has_git):
    shell(repository, make)
    cluster.sender.send_task([Source(FileTree(cluster.root / workdir, workdir=True), "~/sky_workdir")])
    job = cluster.run("test -d .git && git log --format=%s")
    assert job.commit == shell(repository, "git rev-parse HEAD").strip()
    assert (job.status == "SUCCEEDED") == has_git


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://token@example.com/a/b.git?key=1", "https://example.com/a/b.git"),
        ("ssh://git@example.com:22/a", "ssh://git@example.com:22/a"),
        ("git@example.com:a/b.git", "git@example.com:a/b.git"),
        ("/srv/repository", None),
        ('https://example.com/a"\n[core]', None),
    ],
)
def test_only_a_plain_address_of_the_origin_is_passed_on(url, expected):
    assert without_login(url) == expected
