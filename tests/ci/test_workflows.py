"""The starter workflows on stand-ins for GitHub and GitLab. tests/rig/local/test_month.py has a team's month."""

from contextlib import ExitStack

import pytest

from tests.support.cli import local_task, local_volume
from tests.support.forges.base import git
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab

PASSPHRASE = {"PULUMI_CONFIG_PASSPHRASE": "shared"}
SECRETS = PASSPHRASE | {"SKYIAC_SECRETS": "HF_TOKEN=canary-token\nOTHER=unused"}


@pytest.fixture
def team(skyiac, tmp_path):
    """Gives a forge whose main branch has this config, and a user in a clone of it."""
    with ExitStack() as stack:

        def make(kind=GitHub, **config):
            forge = stack.enter_context(kind(tmp_path / "forge", {"skyiac-preview": SECRETS, "skyiac-apply": SECRETS}))
            user = skyiac.but(cwd=forge.clone("ann"), env=PASSPHRASE)
            user.write(".skyiac.yaml", {"project": "p", "state": {"backend": f"file://{tmp_path}/state"}, **config})
            git(user.cwd, "add", "--all")
            git(user.cwd, "commit", "--quiet", "--message", "Start")
            git(user.cwd, "push", "--quiet", "origin", "HEAD:main")
            stack.callback(user, "down", "train", "dev--train", "prod--train", "-y", code=None)
            return forge, user

        yield make


def edit_config(user, old, new):
    path = user.cwd / ".skyiac.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_volume_is_reviewed_and_then_applied(team):
    forge, user = team()
    user.write("infra/data.yaml", local_volume("data"))

    request = forge.open(user.cwd)
    assert ("**1 to create.**" in request.said, user.volumes()) == (True, {})
    run = forge.merge(request)

    assert (run.is_green, run.is_waiting, list(user.volumes())) == (True, False, ["data"]), run.log
    assert "**Applied.**" in request.said


@pytest.mark.full
@pytest.mark.parametrize("kind", [GitHub, GitLab])
def test_one_comment_covers_all_environments_and_a_loss_waits_for_approval(team, kind):
    forge, user = team(kind, environments={"dev": {}, "prod": {"policy": {"max_hourly_cost": 40}}})
    user.write("infra/train.yaml", local_task("train", workdir=".", secrets={"HF_TOKEN": None}, run="true"))
    request = forge.open(user.cwd)
    for body in ("first", "second", request.said):
        request.comments.insert(0, {"id": 0, "body": body, "user": {"login": "bob"}, "author": {"id": 8}})

    forge.review(request)

    assert len(request.comments) == 4
    for text in (
        "| dev | 3 to create",
        "| prod | 3 to create",
        "Secrets: `HF_TOKEN`",
        "`. → ~/sky_workdir`",
        "$40.00/h",
    ):
        assert text in request.said
    run = forge.merge(request)
    assert (run.is_green, run.is_waiting) == (True, False), run.log
    assert "Job 1 of `prod--train` is SUCCEEDED" in request.said
    assert "canary" not in run.log + request.review.log
    forge.secrets["skyiac-preview"] = SECRETS | {"SKYIAC_SECRETS_PROD": "HF_TOKEN=another"}
    assert "1 of 2 stacks drifted" in forge.night().log

    forge.pull(user.cwd)
    (user.cwd / "infra/train.yaml").unlink()
    run = forge.merge(request := forge.open(user.cwd))
    assert (run.is_waiting, len(user.clusters()), forge.night().is_green) == (True, 2, False), run.log
    assert forge.approve(run).is_green, run.log
    assert (user.clusters(), forge.night().is_green) == ({}, True)


@pytest.mark.full
def test_with_no_required_reviewers_nothing_unseen_is_applied_until_its_run_is_named(team):
    forge, user = team()
    forge.has_reviewers = False
    user.write("infra/data.yaml", local_volume("data"))
    request = forge.open(user.cwd)
    plans, request.review.artifacts = request.review.artifacts, {}  # As when they have expired.

    run = forge.merge(request)

    assert (run.is_green, user.volumes()) == (False, {})
    assert f"`approve-run` set to {run.id}" in request.said
    request.review.artifacts = plans
    assert "is not one in which this workflow planned main" in forge.dispatch(approve_run=request.review.id).log
    assert (forge.dispatch(approve_run=run.id).is_green, list(user.volumes())) == (True, ["data"])


@pytest.mark.full
def test_a_late_approval_cannot_apply_what_was_reverted(team):
    forge, user = team()
    user.write("infra/data.yaml", local_volume("data"))
    request = forge.open(user.cwd)
    request.review.artifacts = {}
    waiting = forge.merge(request)
    forge.pull(user.cwd)
    (user.cwd / "infra/data.yaml").unlink()
    forge.merge(forge.open(user.cwd))

    assert (forge.approve(waiting).is_green, user.volumes()) == (True, {}), waiting.log


@pytest.mark.full
def test_a_fork_is_compiled_with_no_secret(team):
    forge, user = team()
    user.write("infra/train.yaml", local_task("train", secrets={"HF_TOKEN": None}, run="true"))

    request = forge.open(user.cwd, is_fork=True)

    assert (request.review.is_green, request.comments) == (True, [])
    assert "`train` on `local`: $0.00/h" in request.review.log


@pytest.mark.full
def test_a_pull_request_is_held_to_the_old_policy_and_to_the_new(team):
    forge, user = team(policy={"total": {"clusters": 0}})
    user.write("infra/train.yaml", local_task("train"))
    edit_config(user, "clusters: 0", "clusters: 1")
    request = forge.open(user.cwd)
    assert (request.review.is_green, "policy of the base branch does not allow" in request.said) == (False, True)

    edit_config(user, "clusters: 0", "clusters: 1")
    request = forge.open(user.cwd)
    assert (request.review.is_green, "`policy.total.clusters: 0 → 1`" in request.said) == (True, True)
    forge.merge(request, runs=False)

    forge.pull(user.cwd)
    user.write("infra/train.yaml", local_task("train"))
    edit_config(user, "policy:", "allowed_clouds: [gcp]\npolicy:")
    request = forge.open(user.cwd)
    assert (request.review.is_green, "::error file=" in request.review.log) == (False, True)


@pytest.mark.full
def test_a_broken_config_can_be_repaired_but_not_aimed_at_another_backend(team):
    forge, user = team()
    edit_config(user, "project: p", "project: [p")
    forge.merge(broken := forge.open(user.cwd), runs=False)
    assert not broken.review.is_green

    for backend, is_green in (("/elsewhere", False), ("/state", True)):
        forge.pull(user.cwd)
        edit_config(user, "project: [p", "project: p")
        edit_config(user, "/state", backend)
        request = forge.open(user.cwd)
        assert (request.review.is_green, "skyiac state move" in request.said) == (is_green, not is_green)


@pytest.mark.full
def test_what_somebody_made_by_hand_is_neither_pruned_nor_taken_for_an_environment(team):
    forge, user = team(environments={"prod": {}})
    user.write("infra/train.yaml", local_task("train"))
    for flags in ((), ("--environment", "prod")):
        user("up", "infra/train.yaml", "-y", *flags)
    (user.cwd / "infra/train.yaml").unlink()
    user.write("infra/data.yaml", local_volume("data"))

    run = forge.merge(request := forge.open(user.cwd))

    assert (run.is_waiting, sorted(user.clusters()), list(user.volumes())) == (
        False,
        ["prod--train", "train"],
        ["prod--data"],
    )
    assert "made it by hand, so it is not pruned" in request.comments[0]["body"]
    assert "does not have this environment" in request.said
