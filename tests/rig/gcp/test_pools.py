"""A spot pool in a stock-out and under preemption. The contract has a pool grow and shrink by itself."""

import pytest

from tests.rig.gcp.compute import stock_out
from tests.rig.pools import POOL, await_greetings, bring_up, fill
from tests.support.waiting import eventually


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_a_pool_takes_what_capacity_there_is_and_never_moves_for_a_worker(skyiac, project):
    spot = {"infra": "gcp/us-central1", "accelerators": "L4", "use_spot": True}
    assert "at up to $" in bring_up(skyiac, {"name": POOL, "resources": spot}).text
    jobs, alone = fill(skyiac, 3), skyiac.clusters()[POOL]["hourly_cost"]
    before = set(project.resources)
    answers = iter([None])
    project.refusal = lambda zone: next(answers, stock_out(zone))

    said = skyiac("watch", "--once").out
    assert "no such machine free" in said
    assert (set(project.resources), skyiac.clusters()[POOL]["hourly_cost"]) == (before, alone), said
    resize = skyiac.json("history", POOL)[-1]
    assert (resize["command"], resize["result"], resize["notes"][-1]) == (
        "resize",
        "failed",
        resize["error"]["message"],
    )

    project.refusal = lambda zone: None
    for step in ("growing from 1 to 2 nodes", "growing from 2 to 3 nodes"):  # Each has its turn in a round of its own.
        eventually(lambda step=step: step in skyiac("watch", "--once").out, timeout=120)
    await_greetings(skyiac, jobs)
    assert skyiac.clusters()[POOL]["hourly_cost"] == pytest.approx(3 * alone, rel=1e-4)

    project.refusal = stock_out
    project.preempt(project.path_of(POOL, "worker-1"))
    eventually(lambda: len(project.of_kind("instances")) == 2 or not skyiac("watch", "--once"), timeout=300)
    assert set(project.attempts) == {project.attempts[0]}
    assert sorted(job["status"] for job in skyiac.jobs(POOL).values())[-3:] == ["RUNNING", "RUNNING", "SUCCEEDED"]


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_a_grown_pool_that_is_preempted_comes_back_at_its_smallest_and_keeps_its_jobs(skyiac, project):
    spot = {"infra": "gcp/us-central1", "accelerators": "L4", "use_spot": True}
    bring_up(skyiac, {"name": POOL, "resources": spot}, most=2)
    jobs = fill(skyiac, 2)
    assert "growing from 1 to 2 nodes" in skyiac("watch", "--once").out
    await_greetings(skyiac, jobs)
    skyiac("watch", "--once")

    for role in ("worker-1", "head"):
        project.preempt(project.path_of(POOL, role))
    said = skyiac("watch", "--once").out

    assert ("launching 1 " in said, len(project.of_kind("instances"))) == (True, 1), said
    eventually(lambda: [skyiac.jobs(POOL)[job]["status"] for job in jobs].count("RUNNING") == 1, timeout=120)
    eventually(lambda: "growing from 1 to 2 nodes" in skyiac("watch", "--once").out, timeout=120)
    eventually(lambda: [skyiac.jobs(POOL)[job]["status"] for job in jobs] == ["RUNNING"] * 2, timeout=120)
