"""Each way in which an allocation ends."""

import pytest

from tests.rig.slurm.tasks import (
    CLUSTER,
    FILE,
    RESUMED,
    SECRET,
    await_output,
    status,
    write_checkpointing_task,
    write_task,
)
from tests.support.cli import files_holding
from tests.support.controller import with_controller
from tests.support.pages import ROOT
from tests.support.waiting import eventually


def _succeeds_at_the_second_attempt(skyiac, site, nodes=1):
    await_output(site, RESUMED, nodes, timeout=180)
    skyiac("wait", CLUSTER, 1)
    assert skyiac.jobs(CLUSTER)[1]["attempts"] == 2
    assert len(site.allocations()) == 1
    assert not files_holding("canary-7", site.home())
    assert not list(site.home().glob(".skyiac-slurm/clusters/*/nodes/0/agent/secrets/*")) or nodes > 1


@pytest.mark.parametrize("partition", ["spot", pytest.param("scavenge", marks=pytest.mark.full)])
def test_a_job_checkpoints_across_a_preemption(skyiac, site, partition):
    write_checkpointing_task(skyiac, partition, num_nodes=2)
    skyiac("up", FILE, "-y", "-d", *SECRET)
    await_output(site, "training", 2)

    with site.occupied():
        assert status(skyiac).startswith("PENDING")
        assert skyiac.jobs(CLUSTER)[1]["status"] == "RECOVERING"

    _succeeds_at_the_second_attempt(skyiac, site, nodes=2)


@pytest.mark.full
def test_a_job_whose_own_srun_is_preempted_has_not_succeeded(skyiac, site):
    step = 'trap "exit 0" TERM; echo on $(hostname); [ $SKYIAC_ATTEMPT = 2 ] || { tail -f /dev/null & wait; }'
    write_task(skyiac, "spot", slurm={"sbatch_options": {"exclude": "node1"}}, run=f"srun -u --overlap sh -c '{step}'")
    skyiac("up", FILE, "-y", "-d")
    await_output(site, "on node2")

    with site.occupied():
        assert skyiac.jobs(CLUSTER)[1]["status"] == "RECOVERING"

    await_output(site, "on node2", 2, timeout=180)
    said = skyiac(
        "exec", CLUSTER, "--max-runtime", "50s", "--", "echo in | srun --overlap sh -c 'cat; exit 3'", code=100
    )
    assert said.out.startswith("in\n")
    assert skyiac.jobs(CLUSTER)[2]["exit_code"] == 3


@pytest.mark.full
def test_a_job_checkpoints_across_a_time_limit(skyiac, site):
    write_checkpointing_task(skyiac, "gpu", slurm={"sbatch_options": {"time": 1}})

    skyiac("up", FILE, "-y", "-d", *SECRET)

    _succeeds_at_the_second_attempt(skyiac, site)
    assert "the head is at its allocation's time limit" in skyiac("logs", CLUSTER, 1).out


@pytest.mark.full
@pytest.mark.timeout(400)
def test_a_job_checkpoints_across_a_time_limit_that_was_lowered(skyiac, site):
    write_checkpointing_task(skyiac, "gpu")
    skyiac("up", FILE, "-y", "-d", *SECRET)
    await_output(site, "training")

    site.run(f"scontrol update job {site.allocations('%i')[0]} TimeLimit=1")

    _succeeds_at_the_second_attempt(skyiac, site)


@pytest.mark.full
def test_a_job_that_never_gets_done_is_not_queued_again_for_ever(skyiac, site):
    write_task(skyiac, slurm={"sbatch_options": {"time": 1}, "max_renewals": 1}, run="echo try; tail -f /dev/null")

    said = skyiac("up", FILE, "-y", code=1)

    assert said.out.count("try\n") == 2
    assert "reached its time limit 2 times in a row with no job ending" in said.err
    eventually(lambda: not site.allocations())


@pytest.mark.full
def test_work_goes_on_on_another_node_when_the_head_fails(skyiac, site):
    write_task(skyiac, run="echo on $(hostname); [ $SKYIAC_ATTEMPT = 2 ] || tail -f /dev/null")
    skyiac("up", FILE, "-y", "-d")
    await_output(site, "on node1")

    try:
        site.run(
            "pkill -STOP -x slurmd; pkill -KILL -x slurmstepd; pkill -STOP -u alice; pkill -KILL -u alice", "node1"
        )
        site.attempt("scontrol update node=node1 state=down reason=test")
        await_output(site, "on node2")
    finally:
        site.run("pkill -CONT -x slurmd; rm -rf /tmp/skyiac-*", "node1")
        site.attempt("scontrol update node=node1 state=resume")
    skyiac("wait", CLUSTER, 1)


@pytest.mark.full
def test_a_task_without_recovery_waits_for_the_next_up(skyiac, site):
    write_checkpointing_task(skyiac, "spot", resources={"job_recovery": "none"})
    skyiac("up", FILE, "-y", "-d", *SECRET)
    await_output(site, "training")

    with site.occupied():
        eventually(lambda: status(skyiac).startswith("STOPPED"))
    assert "was preempted, and its `job_recovery` is none" in status(skyiac)
    assert site.allocations() == []
    assert "`skyiac up` brings" in skyiac("exec", CLUSTER, "--", "true", code=1).err

    assert RESUMED in skyiac("up", FILE, "-y", *SECRET).out


@pytest.mark.full
def test_an_allocation_that_its_user_cancels_stays_cancelled(skyiac, site):
    write_checkpointing_task(skyiac, "gpu")
    skyiac("up", FILE, "-y", "-d", *SECRET)
    await_output(site, "training")

    site.run("scancel --me", user="alice")

    eventually(lambda: not site.allocations())
    skyiac("watch", "--once")
    assert (site.allocations(), status(skyiac)[:7]) == ([], "STOPPED")
    assert skyiac.json("drift", code=3)["changes"]
    skyiac("start", CLUSTER, "-y")
    _succeeds_at_the_second_attempt(skyiac, site)


@pytest.mark.full
def test_an_idle_allocation_is_given_back_with_no_controller_and_keeps_its_files(skyiac, site):
    write_task(skyiac, num_nodes=2, run="echo kept > ~/result; echo ran")
    assert skyiac.json("compile", FILE)["autostop"]["idle_minutes"] == 10
    assert "controller" not in with_controller(skyiac)("up", FILE, "-y").err

    skyiac("autostop", CLUSTER, "-i", 0, "-y")

    eventually(lambda: not site.allocations(), 150)
    assert status(skyiac) == "STOPPED: it was idle, and autostop has stopped it"
    assert "ran" in skyiac("logs", CLUSTER, 1).out
    assert skyiac.clusters("--refresh")[CLUSTER]["status"] == "STOPPED"
    skyiac("start", CLUSTER, "-y")
    assert skyiac("exec", CLUSTER, "--", "cat ~/result").out == "kept\n"


@pytest.mark.full
def test_stop_gives_the_allocation_back_and_start_goes_on(skyiac, site):
    write_checkpointing_task(skyiac, "gpu")
    skyiac("up", FILE, "-y", "-d", *SECRET)
    await_output(site, "training")

    skyiac("stop", CLUSTER, "-y")

    assert (site.allocations(), status(skyiac)[:7]) == ([], "STOPPED")
    skyiac("start", CLUSTER, "-y")
    _succeeds_at_the_second_attempt(skyiac, site)
    skyiac("stop", CLUSTER, "-y")
    skyiac("down", CLUSTER, "-y")
    assert RESUMED in skyiac("logs", CLUSTER, 1).out


@pytest.mark.full
def test_other_resources_take_a_new_allocation_and_keep_the_queue_and_files(skyiac, site):
    write_task(skyiac, run="echo kept > ~/result")
    skyiac("up", FILE, "-y")
    run = "echo $CUDA_VISIBLE_DEVICES $(cat ~/result 2>/dev/null)"
    write_task(skyiac, "spot", resources={"accelerators": "H100:2"}, num_nodes=2, run=run)

    assert {op for op, _ in skyiac.changes(FILE)} == {"update"}
    said = skyiac("up", FILE, "-y").out

    assert sorted(said.splitlines()) == ["(rank 0) 0,1 kept", "(rank 1) 0,1"]
    assert (list(skyiac.jobs(CLUSTER)), site.allocations("%P %D")) == ([1, 2], ["spot 2"])
    write_task(skyiac, run="cat ~/result")
    assert skyiac("up", FILE, "-y").out == "kept\n"


@pytest.mark.full
def test_the_example_goes_on_from_its_checkpoint(skyiac, site):
    skyiac("up", ROOT / "examples" / "slurm.yaml", "-y", "-d")
    await_output(site, "from step 0, on node1, with GPU 0")
    steps = set()
    eventually(lambda: steps.update(site.attempt("pgrep -u alice -x sleep", "node1").stdout.split()) or len(steps) > 1)

    with site.occupied():
        assert "RECOVERING" in skyiac("queue", "slurm-train").out

    await_output(site, "from step", 2)
    assert skyiac("logs", "slurm-train", 1, "--no-follow", code=None).out.count("from step 0,") == 1
