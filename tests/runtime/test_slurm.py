"""The decisions inside an allocation, and the ticket lock. tests/rig/slurm runs them under Slurm."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from skyiac.runtime.slurm import lifetime, reasons, scratch, tickets
from skyiac.runtime.slurm.cluster import Cluster, write_json
from skyiac.runtime.slurm.commands import Job, Slurm
from skyiac.runtime.slurm.lifetime import (
    CANCELLATION,
    PREEMPTION,
    TIME_LIMIT,
    Lifetime,
    cause_of_notice,
    renewals_after,
    time_to_leave,
)
from skyiac.runtime.slurm.tickets import OwnTicket
from skyiac.runtime.wire import AgentError

START = {"job": "7", "restarts": 0}


def job(state="PENDING", reason="None", starts_at=None, is_preempted=False):
    return Job("7", state, reason, 0, starts_at, None, is_preempted, "name")


@pytest.fixture
def cluster(tmp_path):
    made = Cluster(str(tmp_path))
    os.mkdir(made.tickets)
    return made


@pytest.mark.parametrize(
    ("reason", "is_final"),
    [
        *(
            (each, True)
            for each in (
                "PartitionTimeLimit",
                "launch failed requeued held",
                "QOSMaxWallDurationPerJobLimit",
                "QOSMaxGRESPerJob",
                "QOSMinGRES",
            )
        ),
        *((each, False) for each in ("Resources", "Priority", "QOSMaxGRESPerUser", "AssocGrpGRES", "PartitionDown")),
    ],
)
def test_only_a_limit_of_the_job_itself_is_final(reason, is_final):
    assert bool(reasons.why_never(reason)) == is_final


def test_a_pending_job_is_described_with_its_estimate_while_that_holds():
    pending = job(reason="Priority", starts_at=86400)
    assert reasons.describe(pending, 0).endswith("(Priority); Slurm expects it to start by 1970-01-02 00:00 UTC")
    assert reasons.describe(pending, 86401) == "Slurm job 7 is pending (Priority)"


def test_jobs_get_their_whole_grace_period_unless_it_is_half_of_the_allocation():
    assert (time_to_leave(0, 3600, 300), time_to_leave(0, 600, 3600)) == (3290, 300)


@pytest.mark.parametrize(
    ("seen", "cause"),
    [
        (job("RUNNING", is_preempted=True), PREEMPTION),
        (job("COMPLETING", "TimeLimit"), TIME_LIMIT),
        (job("COMPLETING"), CANCELLATION),
        (None, CANCELLATION),
    ],
)
def test_a_sigterm_is_a_cancellation_unless_slurm_says_otherwise(seen, cause):
    assert cause_of_notice(seen) == cause


def test_time_limits_count_until_a_job_ends_and_preemptions_never():
    last = {"renewals": 3, "ended_jobs": 5}
    counts = [
        renewals_after(last, cause, ended) for cause, ended in ((TIME_LIMIT, 5), (PREEMPTION, 5), (TIME_LIMIT, 6))
    ]
    assert counts == [4, 3, 1]


def test_one_squeue_serves_all_who_ask_in_time(tmp_path):
    asked, cache = [], str(tmp_path / "cache")

    class Counting(Slurm):
        def jobs(self, timeout):
            asked.append(1)
            return [job()]

    answers = [Counting({}).recent_jobs(cache, since) for since in (0, 0, float("inf"))]

    assert (answers, len(asked)) == ([[job()]] * 3, 2)


def test_slurm_gets_none_of_the_users_other_variables():
    assert Slurm({"PATH": "/bin", "HF_TOKEN": "x", "SBATCH_EXPORT": "ALL", "SLURM_JOB_ID": "1"}).env == {"PATH": "/bin"}


def test_one_ticket_at_a_time_is_first(cluster):
    holders, most = set(), []

    def contend(number):
        for _ in range(40):
            ticket = OwnTicket(cluster, {})
            if ticket.take(only_if_first=number % 2 == 0):
                while ticket.position()[0]:
                    os.sched_yield()
                holders.add(number)
                os.sched_yield()
                most.append(len(holders))
                holders.remove(number)
                ticket.release()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(contend, range(4)))
    assert (max(most), os.listdir(cluster.tickets)) == (1, [])


def test_a_dead_holder_loses_its_ticket_and_cannot_write_to_the_ledger(cluster):
    ticket, agent = OwnTicket(cluster, {"host": socket.gethostname(), "pid": os.getpid()}), cluster.agent(0)
    assert ticket.take(only_if_first=True)
    ticket.update(nodes=[])
    os.makedirs(agent.path)
    with open(agent.ledger, "w", buffering=1) as ledger:
        ledger.write("in time\n")

        tickets.Reaper(cluster).remove_if_dead(*tickets.all_of(cluster))
        ledger.write("too late\n")

    with open(agent.ledger) as ledger:
        assert (ledger.read(), ticket.position()) == ("in time\n", None)


@pytest.mark.parametrize(
    ("state", "restarts", "is_alive"),
    [("RUNNING", 0, True), ("COMPLETING", 1, True), ("PENDING", 1, False), ("RUNNING", 1, False)],
)
def test_an_allocation_that_was_queued_again_keeps_its_ticket_while_it_has_processes(state, restarts, is_alive):
    assert bool(tickets.state_of(START, [job(state)._replace(restarts=restarts)])) == is_alive


def test_another_slurm_cluster_with_the_same_home_takes_no_ticket_away(cluster, monkeypatch):
    write_json(cluster.request_file, {"slurm_name": "ours"})
    assert OwnTicket(cluster, START).take(only_if_first=True)
    monkeypatch.setattr(Cluster, "slurm", SimpleNamespace(jobs=list, cluster_name=lambda: "theirs"))

    with pytest.raises(AgentError, match="ours, not theirs"):
        tickets.Reaper(cluster).remove_if_dead(*tickets.all_of(cluster))
    assert tickets.all_of(cluster)


def test_a_file_that_cannot_be_read_is_not_taken_for_gone(cluster):
    os.mkdir(f"{cluster.tickets}/1")
    os.makedirs(f"{cluster.node(0)}/agent.placement")
    for read in (lambda: tickets.all_of(cluster), lambda: cluster.agent(0)):
        with pytest.raises(IsADirectoryError):
            read()


def test_the_directory_of_a_holder_that_was_killed_is_removed_by_the_next(tmp_path):
    alive = scratch.make(str(tmp_path))
    code = "import sys; from skyiac.runtime.slurm import scratch; scratch.make(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == 2

    assert {scratch.make(str(tmp_path)), alive} == set(map(str, tmp_path.iterdir()))


class BusyController:
    """Leaves the first of each command unanswered."""

    def __init__(self, seen):
        self.seen, self.asked = seen, []

    def run(self, *argv, timeout):
        self.asked.append(argv[0])
        if self.asked.count(argv[0]) == 1:
            raise AgentError("slurm-error", "timed out")

    def jobs(self, timeout):
        self.run("squeue", timeout=timeout)
        return [self.seen]


@pytest.fixture
def head(cluster):
    """Its agent is installed, and does not answer."""
    write_json(cluster.request_file, {"job": "7", "recovers": True, "max_renewals": 1})
    os.makedirs((agent := cluster.agent(0)).path)
    Path(agent.settings).touch()
    return agent


def test_a_busy_controller_neither_delays_the_grace_period_nor_strands_the_work(cluster, head, monkeypatch):
    monkeypatch.setattr(Cluster, "slurm", slurm := BusyController(job("COMPLETING", "TimeLimit")))
    allocation = Lifetime(cluster, head, START, (notices := []).append)

    allocation.on_notice()
    assert (len(notices), slurm.asked) == (1, ["squeue"])

    assert [allocation.step(), allocation.step()] == [False, False]  # Its jobs may be saving still.
    assert (slurm.asked.count("scontrol"), cluster.last_end["reason"], cluster.last_end["renewals"]) == (2, None, 1)


def test_an_allocation_whose_agent_never_answers_does_not_run_to_its_limit(cluster, head, monkeypatch):
    monkeypatch.setattr(Cluster, "slurm", BusyController(job("RUNNING")))
    monkeypatch.setattr(lifetime, "time", SimpleNamespace(time=lambda: now))
    cluster.record_end("7", None, renewals=1, ended_jobs=0)
    allocation, now = Lifetime(cluster, head, START, lambda _: None), 1
    assert not allocation.step()

    now = 16 * 60

    assert allocation.step()
    assert "no working agent for 15 minutes 2 times in a row" in cluster.last_end["reason"]
