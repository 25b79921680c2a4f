"""The scheduler's decisions, carried out on real processes."""

from dataclasses import replace

import pytest

from skyiac import JobSpec, SkyiacError


def in_order_of_start(cluster, ids):
    return [job.id for job in sorted(cluster.client.wait(ids), key=lambda job: job.started_at)]


def test_order_is_priority_then_submission_and_can_be_changed(cluster):
    gate = cluster.gate()
    cluster.submit(gate.wait, cpus=2)
    last, first, third, second, raised = (cluster.submit(cpus=2, priority=each) for each in (900, 100, 500, 100, 950))
    assert cluster.client.job(first).details == "needs 2 CPUs, 0 free"
    assert cluster.client.job(last).details == f"behind job {first} (priority 100); needs 2 CPUs, 0 free"
    cluster.client.reprioritize(raised, 600)
    gate.open()
    assert in_order_of_start(cluster, [first, second, third, raised, last][::-1]) == [
        first,
        second,
        third,
        raised,
        last,
    ]
    with pytest.raises(SkyiacError, match="has ended"):
        cluster.client.reprioritize(first, 0)


def test_a_job_reserves_half_a_cpu_unless_it_says_otherwise(cluster):
    gate = cluster.gate()
    ids = cluster.client.submit_many([JobSpec(gate.wait)] * 5 + [JobSpec(gate.wait, cpus=0)])
    assert [job.status for job in cluster.client.jobs(ids)] == ["RUNNING"] * 4 + ["PENDING", "RUNNING"]


def test_running_jobs_never_share_more_than_a_device(cluster):
    run = f"echo $CUDA_VISIBLE_DEVICES; {cluster.gate().wait}"
    ids = [cluster.submit(run, cpus=0, accelerator="H100", accelerator_count=count) for count in (0.5, 2, 0.5, 1, 0.1)]
    assert [cluster.until_printed(job_id, "\n") for job_id in ids[:4]] == ["0\n", "1,2\n", "0\n", "3\n"]
    assert cluster.client.job(ids[4]).details == "needs 0.1 H100, 0 free"


def test_a_short_job_backfills_and_a_long_one_waits(cluster):
    cluster.submit(cluster.gate().wait, accelerator_count=2, max_runtime=1000)
    cluster.submit(accelerator_count=4)
    long = cluster.submit(accelerator_count=1, max_runtime=2000)
    assert cluster.run(accelerator_count=1, max_runtime=100).status == "SUCCEEDED"
    assert cluster.client.job(long).status == "PENDING"


def test_a_victim_gets_sigterm_and_keeps_its_place_and_task_id(cluster):
    gate, urgent_gate = cluster.gate(), cluster.gate()
    run = f"trap 'echo saved; exit 0' TERM; echo $SKYPILOT_TASK_ID; {gate.wait} 2>/dev/null"
    victim = cluster.submit(run, cpus=2, preemptible=True)
    cluster.until_printed(victim, "sky-")
    later = cluster.submit(cpus=2)
    urgent = cluster.submit(urgent_gate.wait, cpus=2, priority=100)
    cluster.until(urgent, "RUNNING")
    assert cluster.until(victim, "PENDING").details == f"preempted by job {urgent}; needs 2 CPUs, 0 free"
    gate.open()
    urgent_gate.open()
    assert in_order_of_start(cluster, [later, victim, urgent]) == [urgent, victim, later]
    job = cluster.client.job(victim)
    assert (job.status, job.attempts, job.details) == ("SUCCEEDED", 2, None)
    task_id, *rest = cluster.log(victim).splitlines()
    assert rest == [f"skyiac: stopping the job: preempted by job {urgent}", "saved", "skyiac: attempt 2", task_id]


def test_a_victim_that_ignores_sigterm_is_killed_after_its_grace(cluster):
    victim = cluster.submit("trap '' TERM; echo on; sleep 1000", cpus=2, preemptible=True, grace=0.3)
    cluster.until_printed(victim, "on")
    urgent = cluster.run(cpus=2, priority=0)
    assert (urgent.started_at - urgent.submitted_at).total_seconds() >= 0.3
    assert cluster.until(victim, "RUNNING").attempts == 2


@pytest.mark.parametrize(
    ("spec", "status", "attempts"),
    [
        ({"max_restarts": 1}, "FAILED", 2),
        ({"max_restarts": 5}, "SUCCEEDED", 4),
        ({"recover_on_exit_codes": [33]}, "SUCCEEDED", 4),
        ({"recover_on_exit_codes": [34]}, "FAILED", 1),
    ],
)
def test_a_failure_is_retried_as_often_as_asked(cluster, spec, status, attempts):
    job = cluster.run("[ $SKYIAC_ATTEMPT = 4 ] || exit 33", **spec)
    assert (job.status, job.attempts) == (status, attempts)


def test_a_job_in_backoff_says_so_and_keeps_its_place_over_a_restart(start):
    cluster = start(backoff=1000)
    failing, later = cluster.client.submit_many([JobSpec("exit 3", cpus=2, max_restarts=1), JobSpec("true")])
    cluster.until(failing, "RECOVERING")
    cluster.kill("agent")
    assert cluster.run(priority=0).status == "SUCCEEDED"
    assert cluster.client.job(failing).details.startswith("exited with code 3; in backoff, retry in ")
    assert cluster.client.job(later).details == f"behind job {failing} (priority 500)"


def test_a_job_is_ended_at_its_max_runtime_and_not_restarted(cluster):
    job = cluster.run("sleep 1000", max_runtime=0.2, max_restarts=3)
    assert (job.status, job.attempts, job.details) == ("FAILED", 1, "ran past its max_runtime of 0.2 s")


def test_each_job_of_a_sweep_knows_its_rank(cluster):
    stage = JobSpec("echo $STAGE $SKYPILOT_JOB_RANK/$SKYPILOT_NUM_JOBS")
    ids = cluster.client.submit_many([replace(stage, envs={"STAGE": name}) for name in "ab"], num_jobs=2, chain=True)
    cluster.client.wait(ids)
    assert list(map(cluster.log, ids)) == ["a 0/2\n", "b 0/2\n", "a 1/2\n", "b 1/2\n"]


def test_a_chain_runs_in_turn_and_a_failure_cancels_the_rest(cluster):
    gate = cluster.gate()
    ids = cluster.client.submit_many(map(JobSpec, [gate.wait, "false", "true", "true"]), chain=True)
    assert cluster.client.job(ids[1]).details == f"waits for job {ids[0]} to succeed"
    gate.open()
    jobs = cluster.client.wait(ids)
    assert [job.status for job in jobs] == ["SUCCEEDED", "FAILED", "CANCELLED", "CANCELLED"]
    assert jobs[3].details == f"job {ids[1]}, which comes before it, did not succeed"


def test_a_new_job_supersedes_those_that_have_not_started(cluster):
    spec = JobSpec(cluster.gate().wait, cpus=2)
    running, waiting = cluster.client.submit_many([spec, spec])
    (new,) = cluster.client.submit_many([spec], supersedes=[running, waiting])
    jobs = cluster.client.jobs([running, waiting])
    assert [(job.status, job.details) for job in jobs] == [("RUNNING", None), ("CANCELLED", f"superseded by job {new}")]
    cluster.client.submit_many([spec], supersedes=[running], cancel_running=True)
    assert cluster.ended(running).status == "CANCELLED"


def test_cancel_tells_which_jobs_had_not_ended(cluster):
    ended = cluster.run().id
    running, waiting = cluster.client.submit_many([JobSpec("sleep 1000", cpus=2)] * 2)
    assert cluster.client.cancel([ended, waiting, running]) == [running, waiting]
    jobs = cluster.client.wait([ended, running, waiting])
    assert [(job.status, job.attempts) for job in jobs] == [("SUCCEEDED", 1), ("CANCELLED", 1), ("CANCELLED", 0)]


def test_wait_gives_up_after_its_timeout(cluster):
    job_id = cluster.submit("sleep 1000")
    assert [job.status for job in cluster.client.wait([job_id], timeout=0.05)] == ["RUNNING"]
