import pytest

from skyiac import JobSpec, SkyiacError

SHOW = JobSpec('echo "$SKYPILOT_JOB_RANK/$SKYPILOT_NUM_JOBS $A $B"', cpus=0)


def statuses(cluster, ids):
    return [job.status.value for job in cluster.client.jobs(ids)]


def test_a_grid_makes_a_job_for_each_combination_with_its_values_as_text(cluster):
    ids = cluster.client.submit_many([SHOW], grid={"A": ["007", "$(x) 'y"], "B": [1e-4, ""]})
    jobs = cluster.client.wait(ids)

    assert list(map(cluster.log, ids)) == ["0/4 007 0.0001\n", "1/4 007 \n", "2/4 $(x) 'y 0.0001\n", "3/4 $(x) 'y \n"]
    assert (jobs[1].sweep.id, jobs[1].sweep.rank, jobs[1].sweep.params) == (ids[0], 1, {"A": "007", "B": ""})
    sweep = cluster.client.sweep(ids[0])
    assert (sweep.jobs, sweep.variables, sweep.counts) == (tuple(ids), ("A", "B"), {"SUCCEEDED": 4})


def test_each_row_can_run_several_times(cluster):
    ids = cluster.client.submit_many([SHOW], grid=[{"A": 1, "B": 2}, {"B": 4, "A": 3}], num_jobs=2)
    cluster.client.wait(ids)
    assert list(map(cluster.log, ids)) == ["0/4 1 2\n", "1/4 1 2\n", "2/4 3 4\n", "3/4 3 4\n"]


@pytest.mark.parametrize(
    ("spec", "grid", "code"),
    [
        (SHOW, {name: range(1000) for name in "ABCDEF"}, "grid-too-large"),
        (SHOW, {"A": ["x" * 100_000], "B": range(1000)}, "grid-too-large"),
        (SHOW, {"A": "12"}, "invalid-grid"),
        (SHOW, {"A": []}, "invalid-grid"),
        (SHOW, [{"A": 1}, {"B": 1}], "invalid-grid"),
        (SHOW, {"A B": [1]}, "invalid-job"),
        (SHOW, {"A": ["\0"]}, "invalid-job"),
        (JobSpec("true", secrets={"A": "canary"}), {"A": [1]}, "invalid-job"),
    ],
)
def test_a_bad_grid_queues_nothing(cluster, spec, grid, code):
    last = cluster.client.last_id()
    with pytest.raises(SkyiacError) as raised:
        cluster.client.submit_many([spec], grid=grid)
    assert (raised.value.code, cluster.client.last_id()) == (code, last)


def test_max_parallel_holds_across_a_restart_and_follows_priorities(start):
    cluster = start()
    client, gate = cluster.client, cluster.gate()
    client.submit_many([JobSpec(gate.wait, cpus=0)], num_jobs=6, max_parallel=2)
    cluster.until(2, "RUNNING")
    client.reprioritize([5], 100)
    cluster.kill("agent")

    assert cluster.run(cpus=0).status == "SUCCEEDED"  # The rest of the sweep holds no place in the line.
    assert statuses(cluster, range(1, 7)) == ["RUNNING"] * 2 + ["PENDING"] * 4
    assert client.job(3).details == "its sweep runs at most 2 at once"
    client.reprioritize([6], 50)
    client.cancel([1])
    cluster.until(6, "RUNNING")
    assert statuses(cluster, [3, 4, 5]) == ["PENDING"] * 3
    gate.open()
    assert list(client.progress(range(1, 7)))[-1] == {"SUCCEEDED": 5, "CANCELLED": 1}


def test_a_held_job_that_becomes_urgent_passes_one_that_only_waits_for_room(start):
    cluster = start()
    gate, order = cluster.gate(), cluster.file()
    cluster.submit(gate.wait, cpus=2)
    ids = cluster.client.submit_many([JobSpec(f"echo $SKYPILOT_JOB_RANK >> {order}")], num_jobs=3, max_parallel=1)
    cluster.client.reprioritize(ids[-1], 100)
    gate.open()
    cluster.client.wait(ids)
    assert order.read_text() == "2\n0\n1\n"


@pytest.mark.parametrize("limit", [None, 1])
def test_cancelling_a_sweep_starts_none_of_its_jobs_and_spares_a_colleagues(cluster, limit):
    client = cluster.client
    ids = client.submit_many([JobSpec("sleep 1000", cpus=2)], num_jobs=300, max_parallel=limit)
    theirs = client.submit_many([JobSpec("true", cpus=2, user="ada", after_any=ids[:1])], num_jobs=2)
    cluster.until(ids[0], "RUNNING")

    assert (client.cancel_sweep(theirs[0]), client.cancel_sweep(ids[0])) == ([], ids)

    jobs = client.wait(ids)
    assert [job.attempts for job in jobs] == [1] + [0] * 299
    assert {(job.status, job.ended_by) for job in jobs} == {("CANCELLED", jobs[0].user)}
    assert [job.status for job in client.wait(theirs)] == ["SUCCEEDED"] * 2
