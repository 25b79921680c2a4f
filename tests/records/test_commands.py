"""`jobs` and `logs` after `down`, with the real engine and real agents."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import skyiac as api
from skyiac.client.export import from_printed
from skyiac.client.saved_logs import by_job
from tests.support.cli import files_holding, local_task
from tests.support.records import unwritable_records
from tests.support.releases import unpack_release
from tests.support.waiting import eventually


def records(skyiac):
    return skyiac.home / "state/.skyiac/records"


def summary(jobs):
    return [(job["cluster"], job["id"], job["status"]) for job in jobs]


def up(skyiac, run, name="lab", **keys):
    skyiac("up", skyiac.write(f"{name}.yaml", local_task(name, run=run, **keys)), "-y")


def test_jobs_and_logs_answer_after_down_as_they_did_before(skyiac):
    up(skyiac, "echo $TOKEN; seq 2", num_nodes=2, setup="echo set up", secrets={"TOKEN": "hunter2"})
    skyiac("exec", "lab", "--grid", "lr=0,3", "--", "echo $lr; exit $lr", code=100)
    skyiac("exec", "lab", "-d", "--", "echo begun; sleep 600")
    skyiac("exec", "lab", "-d", "--after", 4, "--", "true")
    eventually(lambda: skyiac("logs", "lab", 4, "--no-follow", code=101).out)
    ways = [[1], [1, "--tail", 1], [1, "--rank", 1], ["2-3"], ["--sweep", 2], ["--status", "failed"], [3, "--status"]]
    before = [skyiac("logs", "lab", "--no-follow", *way, code=None) for way in ways]
    queue, live = skyiac.json("queue", "lab", "-v"), skyiac.json("jobs", "-v")
    assert [{name: job[name] for name in queue[0]} for job in live[:3]] == queue[:3]

    assert "its 5 jobs are on record" in skyiac("down", "lab", "-y").err

    ended = skyiac.json("jobs", "-v")
    assert ended[:3] == live[:3]
    assert [(job["status"], job["details"]) for job in ended[3:]] == [
        ("CANCELLED", f"its cluster was deleted while it was {status}") for status in ("RUNNING", "PENDING")
    ]
    for way, was in zip(ways, before, strict=True):
        now = skyiac("logs", "lab", *way, code=was.code)
        assert now.out == was.out.replace("hunter2", "<redacted>")
    assert skyiac("logs", "lab", 4, code=103).out == "begun\n"
    skyiac("logs", "lab", "2-3", "--dir", "saved", code=100)
    assert (skyiac.cwd / "saved/3/attempt-1/rank-0.log").read_text() == "3\n"
    assert "its jobs are 1 to 5" in skyiac("logs", "lab", 6, code=102).err
    assert "`skyiac jobs lab` lists its jobs" in skyiac("queue", "lab", code=1).err
    assert "hunter2" not in str(ended)
    assert files_holding("hunter2", records(skyiac)) == []

    assert summary(skyiac.json("jobs", "l*", "--sweep", 2, "--status", "failed")) == [("lab", 3, "FAILED")]
    assert skyiac.json("jobs", "--user", "nobody") == []
    assert "no cluster matches `other`" in skyiac("jobs", "other").err
    table = skyiac("jobs", env={"COLUMNS": "80"}).out
    assert max(map(len, table.splitlines())) <= 80
    assert "lr=3; exited with code 3" in table
    assert [(job.cluster, job.cost, job.sweep.params) for job in api.jobs(statuses=[api.JobStatus.FAILED])] == [
        ("lab", 0, {"lr": "3"})
    ]
    assert b"".join(api.logs("lab", 3)) == b"3\n"


@pytest.mark.full
def test_an_earlier_cluster_of_a_name_stays_within_reach_until_it_is_too_old(skyiac, tmp_path_factory):
    skyiac.write(".skyiac.yaml", {"records": {"retention_days": 100}})
    up(skyiac, "echo first")
    skyiac("exec", "lab", "--", "true")
    api.down("lab", directory=tmp_path_factory.mktemp("elsewhere"))
    up(skyiac, "echo second")

    earlier, _, latest = (line.split()[0] for line in skyiac("jobs").out.splitlines()[1:])
    assert [skyiac("logs", name, 1).out for name in (earlier, latest)] == ["first\n", "second\n"]
    assert (earlier[:4], latest) == ("lab@", "lab")
    assert "earlier clusters of this name" in skyiac("logs", "lab", 2, code=102).err
    assert "there is no record of lab@zzz" in skyiac("logs", "lab@zzz", code=1).err

    (old,) = records(skyiac).glob("*.jobs")
    head, stamp, days, size = old.name.rsplit("@", 3)
    assert days == "100"  # By the config of the directory in which it was made.
    old.rename(old.with_name(f"{head}@{int(stamp) - 101 * 86_400_000}@{days}@{size}"))
    skyiac("down", "lab", "-y")
    assert (summary(skyiac.json("jobs")), len(list(records(skyiac).iterdir()))) == ([("lab", 1, "SUCCEEDED")], 2)


@pytest.mark.full
def test_logs_are_cut_to_their_limit_and_a_damaged_record_hides_no_other(skyiac):
    skyiac.write(".skyiac.yaml", {"records": {"max_log_size": "8KB"}})
    up(skyiac, "seq 100000", name="loud")
    skyiac("exec", "loud", "--", "echo whole")
    up(skyiac, "true")
    skyiac("down", "*", "-y")

    cut = skyiac("logs", "loud", 1).out
    assert (cut[:4], cut[-7:], len(cut) < 8400, "bytes were dropped here" in cut) == ("1\n2\n", "100000\n", True, True)
    assert skyiac("logs", "loud", 2).out == "whole\n"

    (damaged,) = records(skyiac).glob("lab@*.jobs")
    damaged.write_bytes(damaged.read_bytes()[:-1])
    next(records(skyiac).glob("loud@*.logs")).unlink()
    listed = skyiac("jobs", "--format", "json")
    assert ([job["cluster"] for job in listed.json], "is damaged" in listed.err) == (["loud"] * 2, True)
    assert "records.max_size" in skyiac("logs", "loud", 2, code=1).err


@pytest.mark.full
def test_down_says_before_it_asks_what_cannot_be_saved(skyiac):
    up(skyiac, "true")
    assert "it loses the records and logs of its jobs: --no-save" in skyiac("down", "lab", "--no-save", code=1).err
    pid = skyiac.clusters()["lab"]["agent_pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        listed = skyiac("jobs", "--format", "json")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert (listed.json, "cluster lab cannot be asked" in listed.err) == ([], True)

    shutil.rmtree(skyiac.node_directories()[0] / "agent")
    assert "it loses the records and logs of its jobs: its queue is no longer" in skyiac("down", "lab", code=1).err
    skyiac("down", "lab", "-y")
    assert (skyiac.json("jobs"), skyiac.clusters()) == ([], {})


@pytest.mark.full
def test_down_keeps_every_cluster_that_it_cannot_save_unless_that_is_named(skyiac):
    for name in ("lab", "other", "third"):
        up(skyiac, "echo kept", name)
    with unwritable_records(skyiac):
        said = skyiac("down", "*", "-y", "--allow-loss", "third", code=1).err
        assert [name for name in ("lab", "other", "third") if f"cluster {name} is kept" in said] == ["lab", "other"]
        assert skyiac("logs", "lab").out == "kept\n"
        assert "is kept" in skyiac("up", "other.yaml", "-y", "--down", "--allow-loss", "other", code=1).err

    skyiac("down", "*", "-y")

    assert sorted(summary(skyiac.json("jobs"))) == [("lab", 1, "SUCCEEDED"), ("other", 1, "SUCCEEDED")]
    assert skyiac.clusters() == {}


@pytest.mark.full
def test_what_the_store_cannot_take_stays_on_this_machine_until_it_can(skyiac):
    skyiac.write(".skyiac.yaml", {"state": {"store": "shared/store"}})
    skyiac.write("shared", "a file where a directory should be")
    up(skyiac, "echo kept")
    assert "saved on this machine only" in skyiac("down", "lab", "-y").err
    assert skyiac("logs", "lab").out == "kept\n"

    (skyiac.cwd / "shared").unlink()
    skyiac("up", skyiac.write("next.yaml", local_task("next", run="true")), "-y", "--down")
    assert skyiac.but(home=skyiac.home / "teammate")("logs", "lab").out == "kept\n"


@pytest.mark.full
def test_a_secret_that_only_exec_or_an_earlier_up_had_is_not_saved(skyiac):
    up(skyiac, "echo $TOKEN", secrets={"TOKEN": "first-token"})
    up(skyiac, "echo $TOKEN.", secrets={"TOKEN": "second-token"})
    assert skyiac("exec", "lab", "--secret", "KEY=open-sesame", "--", "echo $KEY").out == "open-sesame\n"
    skyiac("down", "lab", "-y")
    assert skyiac("logs", "lab", "1-3").out == "<redacted>\n<redacted>.\n<redacted>\n"
    assert "open-sesame" not in skyiac("jobs", "-v").out


@pytest.mark.full
def test_a_queue_that_was_printed_reads_back_with_its_logs_cut_to_fit(skyiac):
    up(skyiac, "true")
    skyiac("exec", "lab", "-d", "--", "head -c 3000000 /dev/urandom | base64; echo last words")
    skyiac("wait", "lab")
    agent = skyiac.node_directories()[0] / "agent"
    command = [sys.executable, "-I", "-S", agent / "agent.pyz", "print-queue", agent, "queue"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    _, page, *blocks = from_printed([*lines[:5], "queue of noise", *lines, *lines[:-1]])

    assert [row["status"] for row in page.rows] == ["SUCCEEDED"] * 2
    assert by_job(blocks[-1].data)[2][-1].data.endswith(b"last words\n")
    assert 100 < len(lines) <= 700
    assert from_printed(lines[:9] + lines[10:]) == []


@pytest.mark.full
def test_prune_saves_the_jobs_of_what_it_deletes(skyiac):
    skyiac.write("team/old.yaml", local_task("old", run="echo pruned"))
    skyiac.write("team/kept.yaml", local_task("kept"))
    skyiac("up", "team", "-y")
    skyiac("wait", "old")
    (skyiac.cwd / "team/old.yaml").unlink()
    skyiac("up", "team", "-y", "--prune", "--allow-loss", "old")
    assert skyiac("logs", "old", 1).out == "pruned\n"


@pytest.mark.full
def test_a_cluster_of_the_first_release_is_saved_by_todays_down(skyiac, tmp_path):
    release = skyiac.but(env={"PYTHONPATH": unpack_release(tmp_path / "release")})
    skyiac.write("t.yaml", local_task("old", run="echo hello"))
    for arguments in (["up", "t.yaml", "-y"], ["exec", "old", "--num-jobs", "2", "--", "echo $SKYPILOT_JOB_RANK"]):
        process = release.start(*arguments)
        assert process.communicate()
        assert process.returncode == 0
    live = summary(skyiac.json("jobs"))
    skyiac("down", "old", "-y")

    assert summary(skyiac.json("jobs")) == live == [("old", number, "SUCCEEDED") for number in (1, 2, 3)]
    assert skyiac("logs", "old", "1-3").out == "hello\n0\n1\n"
