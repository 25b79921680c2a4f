"""A queue whose files are damaged, and a clock that jumps."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from skyiac import JobSpec, SkyiacError
from skyiac.client.install import probe
from tests.support.waiting import eventually

YEAR = 365 * 86400


def cut_in_half(path):
    os.truncate(path, len(path.read_bytes().rstrip(b"\0")) // 2)


def garble(path):
    with path.open("rb+") as file:
        file.seek(1024)
        file.write(b"garbage\n" * 1024)


def damage(cluster, name, how):
    """With SQLite's journal gone too, or that would bring back the pages of a queue this small."""
    directory = Path(cluster.nodes[0].agent_dir)
    if name == "queue.db":
        cluster.query("PRAGMA wal_checkpoint(TRUNCATE)")
    how(directory / name)


def stored_jobs(cluster):
    """Without the usage of those that run, which keeps changing."""
    return [job if job.ended_at else replace(job, usage=None) for job in cluster.client.jobs(source=True)]


def test_either_file_is_restored_from_the_other_and_nothing_is_lost_or_run_twice(start):
    cluster = start()
    gate, starts = cluster.gate(), cluster.file()
    run = f"echo $SKYPILOT_INTERNAL_JOB_ID >>{starts}; {gate.wait}; echo done"
    cluster.run("exit 3")
    ids = cluster.client.submit_many([JobSpec(run, cpus=2, name="naïve")], num_jobs=5, key="sweep")
    cluster.client.reprioritize(ids[-1], 10)
    cluster.client.cancel(ids[1:2])
    before, identity = stored_jobs(cluster), cluster.client.info().database_id
    supervisor = cluster.pid("supervisor")

    for name in ("queue.db", "queue.ledger"):
        for how in (cut_in_half, garble, Path.unlink):
            with cluster.agent_held_down():
                damage(cluster, name, how)
                assert probe(cluster.nodes[0]).database_id == identity
            eventually(lambda: stored_jobs(cluster) == before)  # Once the supervisor has answered the new agent.
            assert f"{name} is damaged" in cluster.take_complaints()
        (warning,) = cluster.client.warnings()
        Path(warning.rpartition("delete ")[2].removesuffix(" there")).unlink()
        assert (f"{name} was damaged" in warning, cluster.client.warnings()) == (True, [])

    gate.open()
    assert [job.status for job in cluster.client.wait()] == ["FAILED", "SUCCEEDED", "CANCELLED", *["SUCCEEDED"] * 3]
    assert (starts.read_text().split(), cluster.pid("supervisor")) == (["2", "6", "4", "5"], supervisor)
    assert cluster.client.submit_many([JobSpec()], key="sweep") == ids


def test_a_database_that_is_damaged_under_a_running_agent_is_restored(start):
    cluster = start()
    sources = [str(number) * 1_000_000 for number in range(3)]  # More than SQLite keeps in memory.
    ids = [cluster.submit(yaml=source, secrets={"FORCES": "a commit"}) for source in sources]
    jobs = cluster.client.wait(ids)
    os.kill(agent := cluster.pid("agent"), signal.SIGSTOP)
    for path in Path(cluster.nodes[0].agent_dir).glob("queue.db*"):
        path.write_bytes(bytes(path.stat().st_size))
    os.kill(agent, signal.SIGCONT)
    assert [job.yaml for job in cluster.client.jobs(source=True)] == sources
    assert (cluster.client.jobs(), cluster.run().id, cluster.pid("agent")) == (jobs, 4, agent)
    assert "queue.db is damaged" in cluster.take_complaints()


def test_secrets_are_salvaged_where_they_can_be_read_and_no_job_runs_without_its_own(start):
    cluster = start()
    gates = [cluster.gate(), cluster.gate()]
    ids = []
    for gate in gates:
        cluster.submit(gate.wait, cpus=2)
        ids.append(cluster.submit("echo $TOKEN", secrets={"TOKEN": "canary"}, cpus=2, yaml="#" * 100_000))
    for gate, job_id, how in zip(gates, ids, (cut_in_half, Path.unlink), strict=True):
        with cluster.agent_held_down():
            damage(cluster, "queue.db", how)
        gate.open()
        cluster.ended(job_id)
    assert cluster.log(ids[0]) == "canary\n"
    assert "its secrets cannot be read: they were lost" in cluster.log(ids[1])
    assert cluster.take_complaints().count("queue.db is damaged") == 2


def test_with_both_files_damaged_jobs_keep_running_and_the_error_says_how_to_recover(start, tmp_path):
    cluster = start()
    gate, directory = cluster.gate(), Path(cluster.nodes[0].agent_dir)
    cluster.until_printed(cluster.submit(f"echo on; {gate.wait}"), "on")
    with cluster.agent_held_down():
        shutil.copy(directory / "queue.ledger", tmp_path)
        for name in ("queue.db", "queue.ledger"):
            damage(cluster, name, cut_in_half)
    with pytest.raises(SkyiacError, match=r"queue\.db is damaged .* Put back a copy of either, or move everything"):
        cluster.client.jobs()
    os.replace(tmp_path / "queue.ledger", directory / "queue.ledger")
    gate.open()
    assert (cluster.ended(1).status, cluster.ended(1).attempts) == ("SUCCEEDED", 1)
    assert "Traceback" not in cluster.take_complaints()


def test_a_clock_that_jumps_neither_hastens_nor_delays_a_time_limit_or_a_backoff(start):
    cluster = start(own_clock=True, backoff=1000)
    limited = cluster.submit("sleep 1000", max_runtime=1000, cpus=0)
    backing_off = cluster.submit("false", max_restarts=1, cpus=0)
    cluster.until(backing_off, "RECOVERING")
    for seconds in (YEAR, -YEAR):
        cluster.jump_clock(0)
        brief = cluster.submit("sleep 1000", max_runtime=0.3, priority=0)
        cluster.jump_clock(seconds)
        cluster.kill("agent")
        job = cluster.ended(brief)
        assert job.details == "ran past its max_runtime of 0.3 s"
        assert (job.ended_at - job.submitted_at).total_seconds() == pytest.approx(seconds, abs=100)
        running, waiting = cluster.client.jobs([limited, backing_off])
        assert (running.status, waiting.attempts) == ("RUNNING", 1)
        assert 900 < int(waiting.details.split()[-2]) <= 1000
