"""What the loop makes of its rounds, with each cluster's reconciliation replaced."""

import os
import threading
from concurrent.futures import wait
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

from skyiac.controller import loop, presence, rounds
from skyiac.controller.failures import reporting_failures
from skyiac.controller.loop import BACKEND, Loop
from skyiac.controller.report import Report
from skyiac.engine.checkpoints import Checkpoint
from skyiac.engine.failures import LockedError
from skyiac.engine.locks import LockInfo
from skyiac.errors import SkyiacError
from skyiac.home import private_directory, write_private
from skyiac.lifecycle.actions import Health
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.locks import following, is_followed
from skyiac.state.mirror import Mirror
from skyiac.state.store import Store
from tests.support.lifecycle import plan, record, state
from tests.support.waiting import eventually


@pytest.fixture
def store(tmp_path):
    return Store(Backend(f"file://{tmp_path}"), OperationContext())


def add(store, name, *, use_spot=True, **keys):
    content = Checkpoint(name, state(record(plan(name, use_spot=use_spot)), **keys).deployment).to_bytes()
    write_private(store.backend.checkpoints(Kind.CLUSTER).file(name), content)


def pretend(monkeypatch, report_for):
    """Returns the names of the clusters that are reconciled."""
    seen = []
    monkeypatch.setattr(rounds, "_converge", lambda _, each, *__: seen.append(each.id.name) or report_for(each.id.name))
    return seen


def test_rounds_go_on_beside_a_long_one_until_ctrl_c(store, monkeypatch):
    over = threading.Event()
    seen = pretend(monkeypatch, lambda name: (name == "slow" and over.wait(), Report(name, Health.OK))[1])
    monkeypatch.setattr(store.context.interrupt, "fire", over.set)
    for name in ("slow", "quick"):
        add(store, name)

    def after_round(is_quiet):
        assert not is_quiet
        if seen.count("quick") >= 3 and "slow" in seen:
            assert seen.count("slow") == 1
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Loop(lambda report: None).run(store, 0.01, after_round)


def test_a_command_has_the_next_round_start_at_once(store, monkeypatch):
    seen = pretend(monkeypatch, lambda name: Report(name, Health.OK))
    private_directory(presence.directory_for(store.backend))
    add(store, "train")

    Loop(lambda report: None).run(store, 3600, lambda _: presence.request_round(store.backend) or len(seen) == 2)

    assert seen == ["train", "train"]


def test_it_does_so_beside_a_long_round_too(store, monkeypatch):
    def launch(name):
        if name == "slow":
            add(store, "new")
            presence.request_round(store.backend)
            eventually(lambda: "new" in seen)
        return Report(name, Health.OK)

    seen, loop = pretend(monkeypatch, launch), Loop(lambda report: None)
    monkeypatch.setattr("skyiac.controller.loop._REQUEST_POLL_SECONDS", 0.01)
    private_directory(presence.directory_for(store.backend))
    add(store, "slow")

    loop.run(store, 3600, lambda is_quiet: is_quiet)

    assert ("new" in seen, loop.problems) == (True, {})


def test_an_interrupt_that_has_fired_is_not_fired_again(store, monkeypatch):
    """That would stop the engines in mid-step."""
    over, interrupt, again = threading.Event(), store.context.interrupt, []
    loop, fire = Loop(lambda report: None), interrupt.fire

    def await_rounds(rounds, timeout=None):
        if timeout is None:  # The loop is ending.
            over.set()
        return wait(rounds, timeout)

    monkeypatch.setattr(loop, "run_round", lambda *_: over.wait())
    monkeypatch.setattr("skyiac.controller.loop.wait", await_rounds)
    monkeypatch.setattr(interrupt, "fire", lambda: again.append(True))

    with pytest.raises(SkyiacError, match="interrupted"):
        loop.run(store, 0.01, lambda _: fire())
    assert again == []


def test_the_same_trouble_is_said_once_and_looked_into_ever_less_often(store, monkeypatch):
    seen, news = pretend(monkeypatch, lambda name: Report(name, Health.FAILED, "no credentials")), []
    loop = Loop(news.append)
    add(store, "train")

    for _ in range(12):
        loop.run_round(store)

    assert (len(seen), len(news), list(loop.problems), loop.was_needed) == (5, 1, ["train"], True)
    store.backend.checkpoints(Kind.CLUSTER).file("train").unlink()
    loop.run_round(store)
    assert (loop.problems, loop.was_needed) == ({}, False)


def test_a_cluster_is_failing_until_it_is_seen_well_and_others_go_first_after_its_backoff(store, monkeypatch):
    reports = iter([
        Report.of_failure("train", SkyiacError("no-credentials", "there are none")),
        Report("train", Health.WAITING, "attempt 1 failed", retry_in=1e-9),
        Report("train", Health.OK),
    ])  # fmt: skip
    seen, loop = pretend(monkeypatch, lambda _: next(reports)), Loop(lambda report: None)
    add(store, "train")

    after_each = [loop.run_round(store) or (len(seen), loop.failing) for _ in range(5)]

    assert after_each == [(1, ("train",)), *[(2, ("train",))] * 3, (3, ())]


def test_a_cluster_that_is_left_alone_needs_no_controller_until_its_stack_changes(store, monkeypatch):
    pretend(monkeypatch, lambda name: Report(name, Health.INACTIVE, "it is left alone"))
    loop = Loop(lambda report: None)
    add(store, "plain", use_spot=False)
    add(store, "train", applied="an earlier run")  # An `up` is at work, on another machine.
    loop.run_round(store)
    assert not loop.is_needed(store)

    add(store, "train")
    assert loop.is_needed(store)
    loop.run_round(store)
    assert not loop.is_needed(store)


def test_it_stays_until_the_jobs_that_it_has_seen_have_ended(store, monkeypatch):
    answers = iter([(Health.OK, 2), (Health.WAITING, None), (Health.OK, 0), (Health.OK, 1), (Health.INACTIVE, None)])

    def report(name):
        health, jobs = next(answers)
        return Report(name, health, unfinished_jobs=jobs)

    pretend(monkeypatch, report)
    loop = Loop(lambda report: None)
    add(store, "plain", use_spot=False)

    assert [loop.run_round(store) or loop.was_needed for _ in range(5)] == [True, True, False, True, False]


def test_a_followed_cluster_is_left_to_its_command_and_still_needs_a_controller(store, monkeypatch):
    seen, loop = pretend(monkeypatch, lambda name: Report(name, Health.OK)), Loop(lambda report: None)
    add(store, "train")

    with following(store.backend, stack := StackId(Kind.CLUSTER, "train")):
        loop.run_round(store)

    assert (seen, loop.was_needed, is_followed(store.backend, stack)) == ([], True, False)


def test_a_command_that_is_suspended_follows_its_cluster_no_more(store):
    with following(store.backend, stack := StackId(Kind.CLUSTER, "train")):
        assert is_followed(store.backend, stack)
        os.utime(store.backend.cache / "followed/train", (0, 0))
        assert not is_followed(store.backend, stack)


def test_the_mirror_of_a_bucket_is_repaired_after_a_command_wrote_an_older_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path))
    objects, asked = {"train.json": b"new", "torn.json.gz": b"\x1f\x8b"}, []
    bucket = SimpleNamespace(
        tags=lambda _: dict.fromkeys(objects, "tag"),
        get=lambda key: asked.append(key) or objects[key.rpartition("/")[2]],
    )
    monkeypatch.setattr("skyiac.state.mirror.bucket_of", lambda _: bucket)
    store, mirror = Store(Backend("s3://lab"), OperationContext()), Mirror(Kind.CLUSTER)
    assert (mirror.update(store), mirror.update(store), len(asked)) == (["torn", "train"], ["torn", "train"], 2)

    (copy := store.backend.checkpoints(Kind.CLUSTER).file("train")).write_text("old")
    os.utime(copy, (0, 0))
    mirror.update(store)
    assert copy.read_text() == "new"


def test_a_backend_that_cannot_be_read_is_reported_with_the_fix_and_is_not_taken_for_empty(store, monkeypatch):
    def fail(*_):
        raise SkyiacError("store-failed", "the token has expired", "log in again")

    news = []
    loop = Loop(news.append)
    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "update", fail)
        loop.run_round(store)
        assert (loop.was_needed, loop.is_needed(store), list(loop.problems)) == (True, True, [BACKEND])
    loop.run_round(store)

    assert [each.message for each in news] == ["the token has expired; log in again", "it can be reached again"]
    assert not loop.was_needed


@pytest.mark.parametrize(("minutes", "health"), [(1, Health.WAITING), (31, Health.STUCK)])
def test_a_lock_that_an_engine_elsewhere_has_left_is_reported_in_the_end(store, minutes, health):
    def fail():
        since = datetime.now(timezone.utc) - timedelta(minutes=minutes)
        raise LockedError("train", [LockInfo("ci", "runner-7", 1, since.isoformat())])

    report = reporting_failures(store, state(), fail)

    assert (report.health, "skyiac unlock train" in report.message) == (health, health is Health.STUCK)


def test_an_urgent_cluster_gets_rounds_of_its_own(store, monkeypatch):
    def report_for(name):
        if seen.count("web") == 3:
            presence.request_round(store.backend)
        return Report(name, Health.OK, is_urgent=name == "web")

    monkeypatch.setattr(loop, "_URGENT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(loop, "_REQUEST_POLL_SECONDS", 0.01)
    seen = pretend(monkeypatch, report_for)
    private_directory(presence.directory_for(store.backend))
    for name in ("web", "train"):
        add(store, name)

    Loop(lambda report: None).run(store, 3600, lambda _: seen.count("train") == 2)

    assert seen.count("web") >= 3


def test_a_loop_that_is_told_to_end_lets_its_rounds_finish(store, monkeypatch):
    begun, over, reports = threading.Event(), threading.Event(), []
    pretend(monkeypatch, lambda name: (begun.set(), over.wait(), Report(name, Health.OK, "done"))[-1])
    add(store, "slow")

    Loop(reports.append).run(store, 0.01, lambda is_quiet: begun.is_set() and not over.set())

    store.context.interrupt.check()
    assert reports[-1].message == "done"
