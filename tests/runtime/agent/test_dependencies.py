import random

import pytest

from skyiac import JobSpec, SkyiacError


def test_a_job_waits_for_success_or_for_any_end(cluster):
    client, gate = cluster.client, cluster.gate()
    good, bad = (cluster.submit(f"{gate.wait}; exit {code}", cpus=0) for code in (0, 1))
    after_good, after_both = cluster.submit(after=[good]), cluster.submit(after=[good, bad])
    further, anyway = cluster.submit(after=[after_both]), cluster.submit(after_any=[bad, after_both])

    assert [job.details for job in client.jobs([after_good, after_both, anyway])] == [
        f"waits for job {good} to succeed",
        f"waits for job {good} and 1 more to succeed",
        f"waits for job {bad} and 1 more to end",
    ]
    gate.open()
    too_late = cluster.submit(after=[cluster.ended(bad).id])

    jobs = client.wait([after_good, anyway, after_both, further, too_late])
    assert [job.status for job in jobs] == ["SUCCEEDED"] * 2 + ["CANCELLED"] * 3
    assert {(job.details, job.ended_by) for job in jobs[2:]} == {
        (f"job {bad}, which comes before it, did not succeed", None)
    }
    assert jobs[2].after == (good, bad)


@pytest.mark.parametrize(
    ("specs", "code"),
    [
        ([JobSpec(after=[10**6])], "unknown-job"),
        ([JobSpec(after_any=[0])], "unknown-job"),
        ([JobSpec(name="a", depends_on=["a"])], "invalid-job"),
        ([JobSpec(name="a", depends_on=["b"]), JobSpec(name="b")], "invalid-job"),
        ([JobSpec(name="a"), JobSpec(depends_on=["c"])], "invalid-job"),
    ],
)
def test_an_unknown_job_or_a_cycle_is_refused(cluster, specs, code):
    with pytest.raises(SkyiacError) as raised:
        cluster.client.submit_many(specs, chain=True)
    assert raised.value.code == code


def test_the_failure_of_a_long_chains_first_job_cancels_all_of_it(cluster):
    ids = cluster.client.submit_many([JobSpec("false")] * 3000, chain=True)
    assert list(cluster.client.progress(ids))[-1] == {"FAILED": 1, "CANCELLED": 2999}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in (1, 2, 3))])
def test_a_graph_runs_each_job_once_and_in_order_though_the_agent_is_killed(start, seed):
    cluster, choose = start(), random.Random(seed)
    trace, names = cluster.file(), [f"n{number}" for number in range(60)]
    graph = {name: choose.sample(names[:place], min(place, choose.randrange(3))) for place, name in enumerate(names)}
    failing, runs = set(choose.sample(names[5:], 4)), set()
    for name, needed in graph.items():
        if runs - failing >= set(needed):
            runs.add(name)
    submitted = choose.sample(names, len(names))  # A job may depend on a later one.
    ids = cluster.client.submit_many(
        [JobSpec(f"echo {n} >> {trace}; exit {int(n in failing)}", name=n, depends_on=graph[n]) for n in submitted],
        max_parallel=1,
    )
    for awaited in sorted(choose.sample(sorted(runs), 3)):
        cluster.ended(ids[submitted.index(awaited)])
        cluster.kill("agent")

    jobs, order = cluster.client.wait(ids), trace.read_text().split()
    assert sorted(order) == sorted(runs)
    assert all(order.index(needed) < order.index(name) for name in order for needed in graph[name])
    assert {job.name for job in jobs if job.status == "CANCELLED"} == set(names) - runs
