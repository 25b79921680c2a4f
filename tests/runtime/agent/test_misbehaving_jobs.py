"""Nothing that a job does takes the agent down or leaves a process behind."""

import resource
from pathlib import Path

import pytest

from skyiac import SkyiacError
from tests.support.agents import ESCAPES, is_alive, pids_in
from tests.support.waiting import eventually


@pytest.mark.parametrize("end", ["exit", "cancel"])
def test_every_process_ends_with_its_job_and_no_other_does(cluster, end):
    bystanders = pids_in(cluster.until_printed(cluster.submit(f"{ESCAPES}; sleep 1000", grace=0), "escaped"))
    gate = cluster.gate()
    job_id = cluster.submit(f"{ESCAPES}; {gate.wait}", grace=0.1)
    pids = pids_in(cluster.until_printed(job_id, "escaped"))
    assert len(pids) == 6
    assert all(map(is_alive, pids))
    gate.open() if end == "exit" else cluster.client.cancel([job_id])
    assert cluster.ended(job_id).status == {"exit": "SUCCEEDED", "cancel": "CANCELLED"}[end]
    assert not any(map(is_alive, pids))
    assert all(map(is_alive, bystanders))


def test_a_job_is_cancelling_until_its_children_have_used_their_grace(cluster):
    gate = cluster.gate()
    job_id = cluster.submit(
        f"(trap 'echo saving; {gate.wait}; echo saved; exit' TERM; echo on; sleep 1000 & wait); true"
    )
    cluster.until_printed(job_id, "on")
    cluster.client.cancel([job_id])
    cluster.until_printed(job_id, "saving")
    assert cluster.client.job(job_id).status == "CANCELLING"
    gate.open()
    assert (cluster.ended(job_id).status, cluster.log(job_id, tail=2)) == ("CANCELLED", "saving\nsaved\n")


def test_a_process_that_keeps_forking_away_is_caught(cluster):
    beat = cluster.file()
    hop = f"trap '' TERM; hop() {{ echo $BASHPID >{beat}; sleep 0.005; hop & }}; hop; echo on; sleep 1000"
    job_id = cluster.submit(hop, grace=0.05)
    cluster.until_printed(job_id, "on")
    cluster.client.cancel([job_id])
    assert cluster.ended(job_id).status == "CANCELLED"
    assert cluster.processes_of_jobs() == []


def test_a_job_that_signals_its_own_group_harms_no_other(cluster):
    bystander = cluster.submit("sleep 1000")
    assert cluster.run("kill -9 0").exit_code == 137
    assert (cluster.client.job(bystander).status, cluster.client.job(bystander).attempts) == ("RUNNING", 1)


def test_output_through_a_process_substitution_is_complete(cluster):
    assert cluster.output("exec > >(tee /dev/null); seq 3") == "1\n2\n3\n"


def test_binary_output_and_progress_bars_are_kept_exactly(cluster):
    job = cluster.run(r"printf '\0\377\r50%%\r100%%'; printf ' on stderr' >&2")
    assert b"".join(cluster.client.logs(job.id)) == b"\0\xff\r50%\r100% on stderr"


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_huge_log_keeps_its_first_and_last_lines_within_the_limit(start, nodes):
    cluster = start(nodes, log_limit=1 << 20)
    job = cluster.run("echo first; yes flood | head -n 20000000; echo last", num_nodes=nodes)
    lines = cluster.log(job.id, rank=nodes - 1).splitlines()
    assert (job.status, lines[0], lines[-1]) == ("SUCCEEDED", "first", "last")
    assert any("bytes were dropped here" in line for line in lines)
    assert sum(path.stat().st_size for path in Path(cluster.nodes[0].agent_dir).glob("logs/*/*")) <= nodes << 20


def test_on_a_full_disk_jobs_are_refused_yet_can_be_cancelled_and_nothing_is_lost(start):
    cluster = start()
    gate = cluster.gate()
    talker, hog = cluster.submit(f"{gate.wait}; seq 100000; exit 7", cpus=1), cluster.submit("sleep 1000", cpus=1)
    waiting = cluster.submit("echo ran")
    daemons = [cluster.pid("agent"), cluster.pid("supervisor")]

    def limit_files_to(size):  # Writes fail as on a full disk, which only root could make.
        for pid in daemons:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files_to(0)
    with pytest.raises(SkyiacError) as refusal:
        cluster.submit()
    assert refusal.value.code == "disk-full"
    gate.open()
    cluster.client.cancel([hog])
    assert (cluster.ended(talker).exit_code, cluster.ended(hog).status) == (7, "CANCELLED")
    assert "cannot write its queue" in cluster.client.job(waiting).details

    limit_files_to(resource.RLIM_INFINITY)
    assert eventually(lambda: cluster.log(waiting)) == "ran\n"
    cluster.ended(waiting)
    assert daemons == [cluster.pid("agent"), cluster.pid("supervisor")]
    cluster.kill("agent", "supervisor")
    assert [job.status for job in cluster.client.jobs()] == ["FAILED", "CANCELLED", "SUCCEEDED"]
