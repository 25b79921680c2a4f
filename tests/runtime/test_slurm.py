"""The decisions inside an allocation, and the ticket lock. tests/rig/slurm runs them under Slurm."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from skyiac.runtime.slurm import reasons, tickets
from skyiac.runtime.slurm.cluster import Cluster
from skyiac.runtime.slurm.commands import Job, Slurm
from skyiac.runtime.slurm.lifetime import (
    CANCELLATION,
    PREEMPTION,
    TIME_LIMIT,
    cause_of_notice,
    renewals_after,
    time_to_leave,
)
from skyiac.runtime.slurm.tickets import OwnTicket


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
        *((each, True) for each in ("PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "QOSMaxGRESPerJob", "QOSMinGRES")),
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
    counts = [renewals_after(last, cause, ended) for cause, ended in ((TIME_LIMIT, 5), (PREEMPTION, 5), (TIME_LIMIT, 6))]
    assert counts == [4, 3, 1]


def test_one_squeue_serves_all_who_ask_in_time(tmp_path):
    asked, cache = [], str(tmp_path / "cache")

    class Counting(Slurm):
        def jobs(self):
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
