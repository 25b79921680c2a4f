import json
import os
import random
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from skyiac.client import install
from skyiac.client.jobs import JobSpec
from skyiac.errors import SkyiacError
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.processes import Marks
from tests.support.waiting import eventually
from tests.support.webhooks import HANG, TOKEN, files_with_token, running_webhook

URL = "SKYIAC_NOTIFY_URL"
ALL = ["started", "recovering", "succeeded", "failed", "cancelled"]


@pytest.fixture
def webhook():
    with running_webhook() as server:
        yield server


def await_empty_outbox(cluster):
    outbox = Path(cluster.nodes[0].agent_dir, "outbox")
    eventually(lambda: not list(outbox.glob("0*")))


def test_the_job_is_posted_as_the_queue_lists_it(cluster, webhook):
    job = cluster.run("env; exit 3", name="train", secrets={URL: webhook.url})
    (message,) = webhook.await_messages(1)
    assert message.items() >= json.loads(json.dumps(job.to_json())).items()
    assert (message["cluster"], message["event"]) == ("test", "failed")
    assert message["text"].startswith(f"Job {job.id} (train) on test failed after ")
    assert message["text"].endswith(": exited with code 3")
    assert URL not in cluster.log(job.id)


def test_each_event_comes_once_and_in_order(cluster, webhook):
    job = cluster.run("[ $SKYIAC_ATTEMPT = 2 ]", max_restarts=1, notify=ALL, secrets={URL: webhook.url})
    cluster.run("true", notify=["failed"], secrets={URL: webhook.url})
    waiting = cluster.submit("sleep 100", notify=["cancelled"], secrets={URL: webhook.url})
    cluster.client.wait(cluster.client.cancel([waiting]))
    await_empty_outbox(cluster)
    events = [(job.id, "started"), (job.id, "recovering"), (job.id, "succeeded"), (waiting, "cancelled")]
    assert webhook.events == events


@pytest.mark.parametrize("spec", [{"notify": ["failed"]}, {"secrets": {URL: f"file:///{TOKEN}"}}])
def test_a_job_needs_a_usable_url(cluster, spec):
    with pytest.raises(SkyiacError, match="needs an http or https URL") as refusal:
        cluster.submit(**spec)
    assert TOKEN not in str(refusal.value)


def test_an_unknown_event_is_refused(cluster, webhook):
    with pytest.raises(SkyiacError, match="may list only started, "):
        cluster.submit(notify=["done"], secrets={URL: webhook.url})


def test_a_sweep_sends_one_message_and_another_after_its_retry(cluster, webhook):
    fixed = cluster.file()
    spec = JobSpec(f"[ $SKYPILOT_JOB_RANK != 1 -o -e '{fixed}' ]", secrets={URL: webhook.url})
    ids = cluster.client.submit_many([spec], num_jobs=4)
    cluster.client.wait(ids)
    await_empty_outbox(cluster)
    (message,) = webhook.messages
    assert (message["event"], message["counts"]) == ("failed", {"SUCCEEDED": 3, "FAILED": 1})
    assert (message["sweep"]["id"], message["id"], message["status"]) == (ids[0], ids[1], "FAILED")
    assert message["text"].endswith(": 3 succeeded, 1 failed")
    fixed.touch()
    cluster.client.retry([ids[1]])
    message = webhook.await_messages(2)[1]
    assert (message["event"], message["counts"]) == ("succeeded", {"SUCCEEDED": 4})
    assert message["status"] == "SUCCEEDED"


def test_a_sweep_of_pipelines_sends_its_message_though_only_the_first_task_asks(cluster, webhook):
    specs = [JobSpec("false", notify=["failed"], secrets={URL: webhook.url}), JobSpec("true")]
    cluster.client.submit_many(specs, chain=True, num_jobs=2)
    (message,) = webhook.await_messages(1)
    assert (message["event"], message["counts"]) == ("failed", {"FAILED": 2, "CANCELLED": 2})


def test_the_secrets_of_a_retry_are_checked_as_those_of_a_new_job_and_may_add_a_webhook(cluster, webhook):
    client = cluster.client
    (job,) = client.wait(client.submit_many([JobSpec("false")], grid={"LR": [1]}))
    for secrets, problem in [({URL: "junk"}, "http or https URL"), ({"LR": "2"}, "both a secret and a variable")]:
        with pytest.raises(SkyiacError, match=problem):
            client.retry([job.id], secrets=secrets)
    client.retry([job.id], secrets={URL: webhook.url})
    assert webhook.await_messages(1)[0]["event"] == "failed"


def test_an_edit_of_a_running_job_holds_for_its_retry(cluster, webhook):
    gate = cluster.gate()
    job = cluster.submit(f"{gate.wait}; false")
    cluster.until(job, "RUNNING")
    cluster.client.set_secrets([job], {URL: webhook.url})
    cluster.client.call("set-notifications", id=job, notify=["failed"], event_callback=None)
    gate.open()
    cluster.ended(job)
    cluster.client.retry([job])
    webhook.await_messages(2)
    assert webhook.events == [(job, "failed"), (job + 1, "failed")]


def test_a_busy_webhook_is_tried_again_when_it_says(cluster, webhook):
    webhook.replies = [(429, {"Retry-After": "1.5"})]
    job = cluster.run(secrets={URL: webhook.url.replace("//", "//me:p%40ss@")})
    warning = f"the notification of job {job.id} was not delivered: HTTP 429; it will be tried again"
    eventually(lambda: warning in cluster.client.warnings())
    webhook.await_messages(1)
    (first, _, headers), (second, _, again) = webhook.requests
    assert second - first >= 1.5
    assert headers["Idempotency-Key"] == again["Idempotency-Key"]
    assert headers["Authorization"] == "Basic bWU6cEBzcw=="
    eventually(lambda: not cluster.client.warnings())


@pytest.mark.parametrize("reply", [404, pytest.param((302, {"Location": "/elsewhere"}), marks=pytest.mark.full)])
def test_a_refusal_is_final_and_shown(start, webhook, reply):
    cluster, webhook.replies = start(), [reply]
    cluster.run(secrets={URL: webhook.url})
    await_empty_outbox(cluster)
    status = 404 if reply == 404 else 302
    assert cluster.client.warnings() == [f"the notification of job 1 was not delivered: HTTP {status}"]
    assert len(webhook.requests) == 1


def test_a_hanging_webhook_holds_up_nothing_and_its_url_stays_hidden(start, webhook):
    cluster, webhook.replies = start(), [HANG]
    cluster.run("false", secrets={URL: webhook.url})
    eventually(lambda: webhook.requests)
    with running_webhook() as other:
        cluster.run(secrets={URL: other.url})
        other.await_messages(1)
    assert webhook.messages == []
    assert files_with_token(cluster.root) == []
    ours = map(psutil.Process, Marks(cluster.nodes[0].agent_dir).find(daemons=True))
    assert not any(TOKEN in f"{process.cmdline()} {process.environ()}" for process in ours)

    cluster.kill("agent")
    webhook.released.set()
    await_empty_outbox(cluster)
    assert (webhook.events, len(webhook.requests)) == ([(1, "failed")], 1)


@pytest.mark.full
def test_a_killed_sender_is_replaced(start, webhook):
    cluster, webhook.replies = start(), [(503, {"Retry-After": "200"})]
    cluster.run(secrets={URL: webhook.url})
    eventually(cluster.client.warnings)
    os.kill(cluster.pid("notify"), signal.SIGKILL)
    assert webhook.await_messages(1)[0]["event"] == "succeeded"


@pytest.mark.full
def test_a_message_whose_change_was_not_stored_is_not_sent_twice(start, webhook):
    cluster = start()
    gate = cluster.gate()
    job = cluster.submit(gate.wait, notify=["started", "succeeded"], secrets={URL: webhook.url})
    webhook.await_messages(1)
    await_empty_outbox(cluster)
    with cluster.agent_held_down():  # As if it had been killed between staging the end and storing it.
        staged = Path(cluster.nodes[0].agent_dir, "outbox", f"{2:012}.url1.staged")
        staged.write_text(json.dumps({"format": 1, "number": 2, "job": job, "event": "succeeded"}))
        gate.open()
    cluster.ended(job)
    await_empty_outbox(cluster)
    assert webhook.events == [(job, "started"), (job, "succeeded")]


@pytest.mark.full
def test_kills_of_the_agent_lose_and_repeat_nothing(start, webhook):
    cluster, chance = start(), random.Random(1)
    spec = {"notify": ["started", "succeeded"], "secrets": {URL: webhook.url}}
    ids = [cluster.submit(f"sleep {chance.random() / 3}", **spec) for _ in range(80)]
    for job in ids[::8]:
        cluster.ended(job)
        cluster.kill("agent")
    cluster.client.wait(ids)
    await_empty_outbox(cluster)
    assert sorted(webhook.events) == [(job, event) for job in ids for event in ("started", "succeeded")]


def test_removing_the_agent_waits_for_the_message(start, webhook):
    cluster, webhook.replies = start(), [500]
    cluster.run(secrets={URL: webhook.url})
    assert install.uninstall(cluster.nodes) == []
    assert webhook.events == [(1, "succeeded")]


@pytest.mark.full
def test_removing_the_agent_gives_up_on_a_dead_webhook(start):
    cluster = start()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster.run(secrets={URL: f"http://127.0.0.1:{closed.getsockname()[1]}/{TOKEN}"})
        assert install.uninstall(cluster.nodes) == ["the notification of job 1 was not delivered: Connection refused"]
    assert Marks(cluster.nodes[0].agent_dir).find(daemons=True) == []


def test_a_message_that_cannot_be_stored_is_still_sent(start, webhook):
    cluster = start()
    Path(cluster.nodes[0].agent_dir, "outbox").touch()
    cluster.run(secrets={URL: webhook.url})
    assert webhook.await_messages(1)[0]["event"] == "succeeded"


@pytest.mark.full
def test_autostop_waits_for_the_message(start, webhook):
    cluster = start(idle={"autostop": {"idle_minutes": 0, "down": True, "wait_for": "jobs"}, "halt": "true"})
    webhook.replies = [(429, {"Retry-After": "4"})]
    cluster.run(secrets={URL: webhook.url})
    cluster.client.defer_autostop(0)
    eventually(lambda: not AgentDirectory(cluster.nodes[0].agent_dir).holder("agent"))
    assert webhook.events == [(1, "succeeded")]


def test_the_callback_gets_skypilots_statuses_and_variables(cluster):
    seen = cluster.file()
    names = "$JOB_STATUS $JOB_ID $TASK_ID $TASK_NAME $CLUSTER_NAME $EVENT_TYPE $A $B $SKYPILOT_TASK_ID"
    callback = f"echo {names} >>'{seen}'"
    variables = {"envs": {"A": "a"}, "secrets": {"B": "b"}}
    job = cluster.run("[ $SKYIAC_ATTEMPT = 2 ]", name="x", max_restarts=1, event_callback=callback, **variables)
    await_empty_outbox(cluster)
    rest = f"{job.id} 0 x test Spot a b {cluster.client.task_ids([job.id])[0]}"
    statuses = ["SUBMITTED", "STARTING", "STARTED", "RECOVERING", "RECOVERED", "SUCCEEDED"]
    assert seen.read_text().splitlines() == [f"{status} {rest}" for status in statuses]


def test_a_slow_callback_delays_no_job_and_its_failure_is_shown(start):
    cluster = start()
    gate = cluster.gate()
    job = cluster.run(event_callback=f"{gate.wait}; echo said $JOB_STATUS; [ $JOB_STATUS != SUCCEEDED ]")
    assert job.status == "SUCCEEDED"
    gate.open()
    (warning,) = eventually(cluster.client.warnings)
    log = "sky_logs/managed_job_event/jobs-callback-1.log"
    assert warning == f"the event_callback of job 1 for SUCCEEDED exited with code 1; see ~/{log} on the head"
    assert Path(cluster.nodes[0].home, log).read_text().endswith("said STARTED\nsaid SUCCEEDED\n")


@pytest.mark.full
@pytest.mark.parametrize("is_trusted", [True, False])
def test_https_needs_a_certificate_that_the_node_trusts(start, tmp_path, is_trusted):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=webhook", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject], check=True)
    cluster = start(node={"env": {"SSL_CERT_FILE": str(certificate)} if is_trusted else {}})
    with running_webhook(certificate, key) as webhook:
        cluster.run(secrets={URL: webhook.url})
        await_empty_outbox(cluster)
    assert len(webhook.messages) == is_trusted
    assert ["does not trust its certificate" in each for each in cluster.client.warnings()] == [True] * (not is_trusted)
