"""The history in a real directory, with no engine."""

import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from skyiac.errors import SkyiacError
from skyiac.state.actor import Actor, current_actor
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import Event, OperationContext
from skyiac.state.git import commit_of, is_dirty
from skyiac.state.history.reading import read_history
from skyiac.state.history.recording import Subject, recorded, recorded_upkeep
from skyiac.state.history.redaction import redactor
from skyiac.state.objects import DirectoryStore
from skyiac.state.state import StackState
from skyiac.state.store import Store

RECORD_AND_WAIT = """
import sys
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.history.recording import recorded
from skyiac.state.store import Store

with recorded(Store(Backend(sys.argv[1]), OperationContext()), "state rotate"):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def store(tmp_path, warnings):
    context = OperationContext(tmp_path, lambda event: warnings.append(event.message), actor=Actor("ann", "api@server"))
    return Store(Backend(f"file://{tmp_path / 'backend'}"), context)


def cluster(name, **fields):
    return Subject(StackId(Kind.CLUSTER, name), **fields)


def record(store, *subjects, command="up"):
    with recorded(store, command, subjects):
        pass


def read(store, *arguments, keys=("stack",)):
    return [
        " ".join(str(getattr(each, key)) for key in keys) for each in read_history(store.backend, *arguments).entries
    ]


def stored_results(store):
    paths = sorted(store.backend.metadata_dir.glob("history/*.json"))
    return [json.loads(path.read_bytes())["result"] for path in paths]


@pytest.mark.parametrize(
    ("error", "result", "code"),
    [
        (SkyiacError("no-quota", "no quota for hunter22"), "failed", "no-quota"),
        (SkyiacError("interrupted", "interrupted"), "interrupted", "interrupted"),
        (KeyboardInterrupt(), "interrupted", "interrupted"),
        (KeyError("hunter22"), "failed", "internal"),
    ],
)
def test_the_blocks_exception_is_the_result(store, error, result, code):
    with pytest.raises(type(error)), recorded(store, "up", [cluster("a")], redact=redactor((), secrets=["hunter22"])):
        raise error

    (entry,) = read_history(store.backend).entries
    assert (entry.user, entry.login, entry.result, entry.error["code"]) == ("ann", "api@server", result, code)
    assert "hunter22" not in json.dumps(entry.to_json())


def test_a_name_brings_children_and_former_names_but_no_namesake(store):
    record(store, cluster("old"), cluster("chat.1", parent="chat"), cluster("chat.v2"), cluster("chat"))
    record(store, cluster("new", renamed_from="old"), cluster("chat.2", parent="chat"))
    record(store, cluster("old"))

    assert read(store, "new") == ["old", "new"]
    assert read(store, "old") == ["old", "new", "old"]
    assert read(store, "chat") == ["chat.1", "chat", "chat.2"]
    assert read(store, "chat.2") == ["chat.2"]
    assert read(store, "chat*", 2) == ["chat", "chat.2"]


def test_only_the_entries_that_are_shown_are_fetched(store, monkeypatch):
    record(store, *(cluster(f"c{number % 10}-{number}") for number in range(40)))
    fetched, get = [], DirectoryStore.get
    monkeypatch.setattr(DirectoryStore, "get", lambda self, key: fetched.append(key) or get(self, key))

    found = read_history(store.backend, "c3-*", 2)

    assert ([each.stack for each in found.entries], found.is_cut, len(fetched)) == (["c3-23", "c3-33"], True, 2)


def test_a_damaged_or_newer_entry_is_named_and_hides_no_other(store):
    record(store, *map(cluster, "abcd"))
    cut, newer, other, _ = sorted(store.backend.metadata_dir.glob("history/*"))
    cut.write_text('{"format": 1, "at')
    newer.write_text('{"format": 2}')
    other.write_text("[]")

    found = read_history(store.backend)

    assert [each.stack for each in found.entries] == ["d"]
    assert ["damaged" in each for each in found.warnings] == [True, False, True]
    assert "newer skyiac" in found.warnings[1]


def test_a_killed_command_is_told_from_one_at_work(store):
    command = [sys.executable, "-c", RECORD_AND_WAIT, store.backend.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        record(store, cluster("meanwhile"))
        assert read(store, keys=["result"]) == ["unfinished", "succeeded"]
        os.kill(process.pid, signal.SIGKILL)

    assert read(store, keys=["result"]) == ["killed", "succeeded"]
    record(store, cluster("later"))
    assert stored_results(store) == ["killed", "succeeded", "succeeded"]


def test_what_the_store_refuses_is_kept_and_sent_with_the_next_change(store, warnings):
    store.backend.directory.write_text("in the way")
    record(store, cluster("first"))
    assert "only in this machine's history" in warnings.pop()

    store.backend.directory.unlink()
    assert read(store) == ["first"]
    record(store, cluster("second"))
    assert (stored_results(store), warnings) == (["succeeded"] * 2, [])
    assert list(store.backend.cache.parent.parent.rglob("*.jsonl")) == []


def test_a_store_that_hangs_holds_up_no_change(store, warnings, monkeypatch):
    answers, steps = threading.Event(), []
    monkeypatch.setattr(DirectoryStore, "put", lambda *_: answers.wait() and steps.append("stored"))
    monkeypatch.setattr("skyiac.state.history.writer._TIMEOUT_SECONDS", 0.01)

    with recorded(store, "down", [cluster("a")]):
        steps.append("deleted")

    assert (steps, read(store, keys=["result"])) == (["deleted"], ["succeeded"])
    assert "did not answer" in warnings[0]
    answers.set()


def test_the_controller_leaves_an_entry_only_once_it_runs_the_engine(store):
    state = StackState(StackId(Kind.CLUSTER, "a"))
    with pytest.raises(SkyiacError), recorded_upkeep(store, "launch", state):
        raise SkyiacError("would-lose-data", "refused, as in every round")
    assert read(store) == []

    with recorded_upkeep(store, "launch", state) as recording:
        acting = recording.store
        acting.context.on_event(Event("note", "a", message="its head is lost"))
        assert acting.context.begin_update(state.id).message == "skyiac launch by controller (api@server)"
        acting.context.on_event(Event("started", "a", "a-head", "skyiac:local:Node", "create"))

    (entry,) = read_history(store.backend).entries
    assert (entry.user, entry.notes) == ("controller", ("its head is lost",))
    assert [(each["op"], each["name"]) for each in entry.changes] == [("create", "a-head")]


def test_a_reason_is_one_line_of_pulumis_history(store):
    store = Store(store.backend, replace(store.context, reason="--x\n\0\udcff" + "y" * 1_000_000))
    with recorded(store, "up", [subject := cluster("a")]) as recording:
        (argument,) = recording.store.context.begin_update(subject.stack).arguments

    assert argument.startswith("--message=skyiac up by ann (api@server): --x\\n\\x00?y")
    assert len(argument) < 600


@pytest.mark.parametrize("variable", ["GITHUB_ACTOR", "GITLAB_USER_LOGIN"])
def test_in_ci_the_user_is_the_person(monkeypatch, variable):
    monkeypatch.setenv("LOGNAME", "runner")
    by_hand = current_actor()
    monkeypatch.setenv(variable, "ann")

    assert current_actor() == Actor("ann", by_hand.login, is_ci=True)
    assert (by_hand.user, by_hand.identity, by_hand.is_ci) == ("runner", by_hand.login, False)


def test_a_checkout_is_dirty_with_an_edit_or_an_untracked_task(tmp_path, monkeypatch):
    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", "-C", tmp_path, *identity, *arguments], text=True).strip()

    task, code, new = (tmp_path / name for name in ("t.yaml", "train.py", "[new].yaml"))
    task.touch()
    code.touch()
    assert (commit_of(tmp_path), is_dirty([task])) == (None, None)
    monkeypatch.setenv("CI_COMMIT_SHA", "abc")
    assert commit_of(tmp_path) == "abc"

    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "Start"]):
        git(*command)
    new.touch()
    assert (commit_of(tmp_path), is_dirty([task]), is_dirty([task, new])) == (git("rev-parse", "HEAD"), False, True)
    code.write_text("edited")
    assert is_dirty([task])
