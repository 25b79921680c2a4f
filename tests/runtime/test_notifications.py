import json
import threading
from itertools import pairwise
from socket import create_server

import pytest

from skyiac.compiler import webhooks
from skyiac.runtime import status
from skyiac.runtime.notifications import body, events, webhook
from skyiac.runtime.notifications.webhook import Failure, pause_before_retry
from skyiac.runtime.status import JobStatus

ROW = {"id": 7, "name": None, "details": None, "submitted_at": 1, "started_at": 10, "ended_at": 7330}


def message(**row):
    return json.loads(body.encode("lab", "failed", ROW | row, None).decode())


def test_the_compiler_and_the_agent_agree():
    ours = events.EVENTS, events.DEFAULT_EVENTS, events.URL_FORM, status.NOTIFY_URL
    assert ours == (webhooks.EVENTS, webhooks.DEFAULT_EVENTS, webhooks.URL_FORM, webhooks.NOTIFY_URL)


def test_a_name_is_neither_markup_nor_a_mention():
    sent = message(name="<!channel> @everyone *a_b* [x](https://h.test) &\n# `c`")
    start = "Job 7 (&lt;!channel&gt; @everyone *a_b* [x](https://h.test) &amp; # `c`)"
    assert sent["text"] == f"{start} on lab failed after 2 h 2 min"
    assert sent["content"].startswith(r"Job 7 (\<!channel\> \@everyone \*a\_b\* \[x\](https:\//h.test) & # \`c\`)")
    assert (sent["mrkdwn"], sent["allowed_mentions"]) == (False, {"parse": []})


@pytest.mark.parametrize("character", ["*", "\U0001f680", "\udcff"])
def test_any_text_fits_discords_limit(character):
    assert len(message(details=character * 5000)["content"].encode("utf-16-le")) <= 2 * 2000


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("SETTING_UP RUNNING SUCCEEDED", "SUBMITTED STARTING STARTED SUCCEEDED"),
        ("SETTING_UP FAILED_SETUP", "SUBMITTED STARTING STARTED FAILED"),
        ("CANCELLED", "CANCELLING CANCELLED"),
        ("RUNNING CANCELLING CANCELLED", "SUBMITTED STARTING STARTED CANCELLING CANCELLED"),
        ("RUNNING RECOVERING RECOVERING RUNNING FAILED", "SUBMITTED STARTING STARTED RECOVERING RECOVERED FAILED"),
    ],
)
def test_callback_statuses(path, expected):
    steps = [JobStatus(word) for word in ["PENDING", *path.split()]]
    changes = pairwise(steps)
    assert [each for change in changes for each in events.callback_statuses(*change, 1)] == expected.split()


@pytest.mark.parametrize(
    ("counts", "wanted", "event"),
    [
        ({"SUCCEEDED": 3}, ["failed"], None),
        ({"SUCCEEDED": 3, "FAILED_SETUP": 1}, ["succeeded"], "failed"),
        ({"SUCCEEDED": 3, "CANCELLED": 1}, ["succeeded", "failed"], "cancelled"),
        ({"CANCELLED": 4}, ["succeeded", "failed"], None),
    ],
)
def test_a_sweep_is_told_by_its_worst_outcome(counts, wanted, event):
    assert events.sweep_event(counts, wanted) == event


def test_retries_are_bounded():
    def pauses(failure, age=0, *, is_hurried=False):
        return [pause_before_retry([failure] * tries, age, is_hurried=is_hurried) for tries in range(1, 9)]

    assert pauses(Failure("")) == [1, 2, 4, 8, 16, 32, 64, None]
    assert pauses(Failure(""), is_hurried=True) == [*[1] * 7, None]
    assert pauses(Failure("", retry_after=1e9), is_hurried=True)[0] == 300
    assert pauses(Failure("", is_unanswered=True))[:2] == [1, None]
    assert pauses(Failure("", is_temporary=False))[0] is pauses(Failure(""), age=1000)[0] is None


def test_a_reply_that_trickles_in_counts_as_none(monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT", 0.2)
    done = threading.Event()

    def trickle(server):
        with server.accept()[0] as connection:
            while not done.wait(0.05):
                connection.send(b"H")

    with create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, args=[server]).start()
        failure = webhook.post(f"http://127.0.0.1:{server.getsockname()[1]}/", b"{}", "key", "1")
        done.set()
    assert failure == Failure("no reply in 0.2 s", is_unanswered=True)
