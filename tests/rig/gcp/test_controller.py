"""Detached work on spot VMs, with only the controller to look after it."""

import os
import signal

import pytest

from tests.support.controller import await_idle_exit, await_log, controller_log, holder_of, with_controller
from tests.support.team import two_users
from tests.support.waiting import eventually

SPOT = {"infra": "gcp/us-central1", "accelerators": "L4", "use_spot": True}
RUN = 'echo "attempt $SKYIAC_ATTEMPT of $(cat version)"; sync; [ "$SKYIAC_ATTEMPT" = 3 ] || sleep infinity'

pytestmark = pytest.mark.full


def await_attempt(skyiac, number):
    eventually(lambda: f"attempt {number} " in skyiac("logs", "train", "--no-follow", code=None).out, timeout=300)


def bring_up(user, *flags):
    user.write("code/version", "the first draft")
    user.write("t.yaml", {"name": "train", "resources": SPOT, "workdir": "code", "run": RUN})
    assert "started a controller in the background, to recover train" in user("up", "t.yaml", "-y", "-d", *flags).err
    await_attempt(user, 1)


def test_a_spot_job_is_preempted_twice_finishes_and_leaves_its_log_and_no_disk(skyiac, project):
    bring_up(user := with_controller(skyiac), "--down")
    user.write("code/version", "an edit")

    project.preempt(project.path_of("train"))
    await_attempt(user, 2)
    project.preempt(project.path_of("train"))
    await_idle_exit(user, timeout=480)

    assert project.resources == {}, controller_log(user)
    assert user("logs", "train", "1").out.count("of the first draft\n") == 3
    assert [(job["status"], job["attempts"]) for job in user.json("jobs")] == [("SUCCEEDED", 3)]


def test_a_controller_that_was_suspended_or_killed_is_replaced_and_nothing_is_launched_twice(skyiac, project, tmp_path):
    first, second = map(with_controller, two_users(skyiac, f"file://{tmp_path / 'shared'}"))
    bring_up(first)
    suspended = eventually(lambda: holder_of(first))
    second("controller", "start")
    await_log(second, "Standing by")

    os.kill(suspended["pid"], signal.SIGSTOP)
    await_log(second, "Watching every cluster")
    launched = len(project.attempts)
    project.preempt(project.path_of("train"))
    os.kill(suspended["pid"], signal.SIGCONT)
    await_log(first, "has lost the lease")
    await_attempt(second, 2)
    await_log(second, "train: it is up")
    assert (len(project.attempts), "launching" in controller_log(first)) == (launched + 1, False)

    project.preempt(project.path_of("train"))
    await_log(second, "; launching", times=2)
    os.kill(holder_of(second)["pid"], signal.SIGKILL)
    await_attempt(first, 3)
    assert (len(project.attempts), holder_of(first)) == (launched + 2, suspended)
    assert first.jobs("train")[1]["attempts"] == 3


def test_what_a_teammates_controller_has_no_credentials_for_is_recovered_once_and_deleted(skyiac, project, tmp_path):
    owner, teammate = map(with_controller, two_users(skyiac, f"file://{tmp_path / 'shared'}"))
    watch = teammate.start("watch", env={"GOOGLE_OAUTH_ACCESS_TOKEN": "expired", "SKYIAC_NO_CONTROLLER": "1"})
    holder = eventually(lambda: holder_of(owner))
    bring_up(owner, "--down")
    await_log(owner, "Standing by")
    launched = len(project.attempts)

    project.preempt(project.path_of("train"))
    await_log(owner, "train: it is up")
    await_attempt(owner, 2)
    project.preempt(project.path_of("train"))
    await_idle_exit(owner)

    assert (project.resources, len(project.attempts), holder_of(owner)) == ({}, launched + 2, holder)
    assert [(job["status"], job["attempts"]) for job in owner.json("jobs")] == [("SUCCEEDED", 3)]
    watch.terminate()
    assert "does not accept this machine's credentials" in watch.communicate()[0]


def test_expired_credentials_are_reported_with_the_fix_and_nothing_is_taken_for_gone(skyiac, project):
    bring_up(user := with_controller(skyiac))
    user("controller", "start", env={"GOOGLE_OAUTH_ACCESS_TOKEN": "expired"})
    project.preempt(project.path_of("train"))
    launched, resources = len(project.attempts), set(project.resources)

    await_log(user, "does not accept this machine's credentials")
    said = eventually(lambda: (said := user("status").err) and "cannot go on with train" in said and said)
    assert "gcloud auth" in said
    assert "`skyiac controller start` restarts it with the credentials of this shell" in said
    assert (len(project.attempts), set(project.resources)) == (launched, resources)

    user("controller", "start")
    await_attempt(user, 2)
