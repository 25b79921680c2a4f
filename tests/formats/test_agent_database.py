"""A queue that the first release stored is taken over whole by today's agent."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from skyiac import JobSpec, SkyiacError
from skyiac.client.install import probe
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.head import schema
from skyiac.runtime.head.database import Database
from tests.support.agents import running_cluster

V1 = Path(__file__).with_name("v1")
STORED_AND_FINAL = [
    ("succeeded", "SUCCEEDED", "SUCCEEDED", 1),
    ("failed", "FAILED", "FAILED", 1),
    ("after-failed", "CANCELLED", "CANCELLED", 0),
    ("failed-setup", "FAILED_SETUP", "FAILED_SETUP", 1),
    ("running", "RUNNING", "SUCCEEDED", 2),
    ("cancelling", "CANCELLING", "CANCELLED", 1),
    ("recovering", "RECOVERING", "SUCCEEDED", 2),
    ("setting-up", "SETTING_UP", "SUCCEEDED", 2),
    ("superseded", "CANCELLED", "CANCELLED", 0),
    ("pending", "PENDING", "SUCCEEDED", 1),
    *[(name, "PENDING", "SUCCEEDED", 1) for name in ("sweep-first", "sweep-second") * 2],
]


def put_in_place(cluster):
    cluster.kill("agent", "supervisor")
    directory = Path(cluster.nodes[0].agent_dir)
    for path in directory.glob("queue.*"):
        path.unlink()
    with closing(sqlite3.connect(directory / "queue.db")) as database:
        database.executescript((V1 / "agent-queue.sql").read_text())
    (directory / "secrets.key").write_bytes(bytes.fromhex((V1 / "agent-secrets.key.hex").read_text()))


def test_a_queue_with_jobs_in_every_state_opens_whole_and_runs_to_its_end(tmp_path):
    with running_cluster(tmp_path, gpus=4) as cluster:
        put_in_place(cluster)
        stored = [status for _, status, _, _ in STORED_AND_FINAL]
        info = probe(cluster.nodes[0])
        assert (info.database_id, info.ever_started) == ("9d1cd595f99afcd7978a9d0f0f511fb4", True)
        assert info.jobs == {status: stored.count(status) for status in stored}

        cluster.client.wait(timeout=60)
        jobs = dict(enumerate(cluster.client.jobs(source=True), 1))
        assert [(job.name, job.status, job.attempts) for job in jobs.values()] == [
            (name, final, attempts) for name, _, final, attempts in STORED_AND_FINAL
        ]
        first = jobs[1]
        assert (first.user, first.resources, first.entrypoint) == ("ada", "0.5 H100", "skyiac up")
        assert (first.yaml, first.ended_at.isoformat()) == ("run: 'true'\n", "2026-12-25T08:56:36.610904+00:00")
        assert (jobs[2].exit_code, jobs[9].details, jobs[10].priority) == (3, "superseded by job 10", 499.5)
        logs = ["grüß dich\ncanary\n", "first 0\n", "second 0\n", "first 1\n", "second 1\n"]
        assert list(map(cluster.log, range(10, 15))) == logs
        assert [(jobs[n].sweep.id, jobs[n].sweep.rank, jobs[n].after) for n in range(11, 15)] == [
            (11, 0, ()), (11, 0, (11,)), (11, 1, ()), (11, 1, (13,)),
        ]  # fmt: skip
        assert (jobs[3].after, jobs[3].sweep) == ((2,), None)
        assert cluster.client.task_ids([10]) == ["sky-2026-12-25-08-56-36-684768_test_10"]
        assert cluster.client.submit_many([JobSpec()], key="key-10") == [11, 12, 13, 14]
        with pytest.raises(SkyiacError, match="no record of its files or secrets"):
            cluster.client.retry([10])
        assert cluster.run().id == 15
        cluster.kill("agent", "supervisor")
        assert cluster.query("SELECT holding FROM holdings")[0][0].startswith('{"job":1,"attempt":1,')


def test_a_ledger_alone_gives_the_same_queue_but_for_its_secrets(tmp_path):
    (tmp_path / "queue.ledger").write_bytes((V1 / "agent-queue.ledger").read_bytes() + b"\0")
    rebuilt = Database(AgentDirectory(str(tmp_path)))
    with closing(sqlite3.connect(":memory:")) as original:
        original.executescript((V1 / "agent-queue.sql").read_text())
        schema.migrate(original)
        for table in ("facts", "submissions", "specs", "jobs", "holdings"):
            assert rebuilt.query(f"SELECT * FROM {table}") == original.execute(f"SELECT * FROM {table}").fetchall()
    assert rebuilt.query("SELECT * FROM secrets") == [(10, b"")]
