"""Notifications and hooks through the command line."""

import pytest

from tests.support.waiting import eventually
from tests.support.webhooks import TOKEN, files_with_token, running_webhook

LOCAL = {"resources": {"infra": "local"}}
pytestmark = pytest.mark.full


@pytest.fixture
def webhook():
    with running_webhook() as server:
        yield server


def test_the_url_is_in_nothing_that_is_stored_or_printed(skyiac, webhook):
    task = {**LOCAL, "job": {"notify": {"url": webhook.url}}, "run": "env; exit 1"}
    skyiac.write("t.yaml", task)
    flag = ("--config", f"job.notify.url={webhook.url}")
    printed = [
        skyiac("validate", "t.yaml", "--format", "json"),
        skyiac("compile", "t.yaml", "--format", "json"),
        skyiac("config", "show", *flag),
        skyiac("preview", "t.yaml", *flag, "--format", "markdown", "--save-plan", "saved.json"),
        skyiac("up", "--plan", "saved.json", "-y", code=100),
        skyiac("exec", "t", *flag, "--", "env; exit 1", code=100),
        skyiac("exec", "t", "t.yaml", "--config", f"job={{notify: {{url: '{webhook.url}2', events: []}}}}", code=100),
        skyiac("exec", "t", "--secret", "SKYIAC_NOTIFY_URL", "--", "env", env={"SKYIAC_NOTIFY_URL": webhook.url}),
        skyiac("retry", "t", "1", code=100),
        skyiac("queue", "t", "--verbose"),
        skyiac("queue", "t", "--verbose", "--format", "json"),
    ]
    webhook.await_messages(4)
    assert webhook.events == [(1, "failed"), (2, "failed"), (4, "succeeded"), (5, "failed")]
    assert files_with_token(skyiac.home, skyiac.cwd) == [skyiac.cwd / "t.yaml"]
    printed.append(skyiac("down", "t", "-y"))
    assert files_with_token(skyiac.home) == []
    assert [each.text for each in printed if TOKEN in each.text] == []


def test_edits_reach_the_running_job_and_submit_no_other(skyiac, webhook):
    gate, seen = skyiac.cwd / "gate", skyiac.cwd / "seen"
    task = {**LOCAL, "run": f"until [ -e {gate} ]; do sleep 0.05; done"}
    skyiac("up", skyiac.write("t.yaml", task), "-y", "-d")
    skyiac.await_status("t", 1, "RUNNING")
    skyiac.write(".skyiac.yaml", {"job": {"notify": {"url": f"{webhook.url}/old"}}})
    assert "the job is not submitted again" in skyiac("up", "t.yaml", "-y", "-d").text
    skyiac.write(".skyiac.yaml", {"job": {"notify": {"events": ["succeeded"]}}})
    skyiac.write("t.yaml", {**task, "event_callback": f"echo $JOB_STATUS >>{seen}"})
    skyiac("up", "t.yaml", "-y", "-d", env={"SKYIAC_NOTIFY_URL": f"{webhook.url}/new"})
    assert skyiac.changes("t.yaml") == []  # The stored URL stays.
    gate.touch()
    webhook.await_messages(1)
    assert list(skyiac.jobs("t")) == [1]
    assert eventually(lambda: seen.exists() and seen.read_text()) == "SUCCEEDED\n"

    skyiac("exec", "t", "--", "true")
    webhook.await_messages(2)
    assert [path.rpartition("/")[2] for _, path, _ in webhook.requests] == ["new", "new"]
    skyiac("down", "t", "-y")


def test_up_with_down_sends_the_message_and_runs_the_hooks(skyiac, webhook):
    seen, webhook.replies = skyiac.cwd / "seen", [500, 500]
    task = {
        "resources": {"infra": "local", "autostop": {"hook": f"echo older >>{seen}"}},
        "config": {"hooks": [{"run": f"echo $SKYPILOT_HOOK_EVENT >>{seen}; echo no room; exit 2"}]},
        "job": {"notify": {"url": webhook.url}},
        "run": "true",
    }
    result = skyiac("up", skyiac.write("t.yaml", task), "-y", "--down")
    assert webhook.events == [(1, "succeeded")]
    assert seen.read_text().split() == ["down", "older"]
    assert "`down` hook 1 exited with code 2; its log ends with: no room" in result.err
