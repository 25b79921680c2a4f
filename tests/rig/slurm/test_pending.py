"""An allocation that waits in Slurm's queue."""

import pytest

from tests.rig.slurm.tasks import CLUSTER, FILE, SECRET, await_output, status, write_task
from tests.support.processes import kill_with_children
from tests.support.waiting import eventually


def test_a_pending_allocation_takes_jobs_and_runs_them_on_two_nodes_after_its_client_has_gone(skyiac, site):
    skyiac.write("code/data.txt", "tokens")
    run = "echo ran $SKYPILOT_NODE_RANK on $(hostname) with $CUDA_VISIBLE_DEVICES $(cat data.txt) ${#TOKEN}"
    write_task(skyiac, num_nodes=2, workdir="code", secrets={"TOKEN": None}, run=run)
    with site.occupied():
        assert "is pending (Resources)" in skyiac("up", FILE, "-y", "-d", *SECRET).err
        skyiac("exec", CLUSTER, "-d", "--", "echo never")
        skyiac("exec", CLUSTER, "-d", "--", "echo last")
        skyiac("cancel", CLUSTER, 2)

        eventually(lambda: "; Slurm expects it to start by 20" in status(skyiac))
        assert status(skyiac).startswith("PENDING: Slurm job")
        assert "is pending (Resources)" in skyiac.jobs(CLUSTER)[1]["details"]
        assert "is pending" in skyiac("ssh", CLUSTER, "--", "hostname", code=None).err
        assert skyiac.changes(FILE, *SECRET) == []
        again = skyiac("up", FILE, "-y", "-d", *SECRET).err
        assert "waits for its nodes" in again
        assert "; Slurm expects it to start by 20" in again
        eventually(lambda: not site.processes("login"))
        site.run("pkill -u alice sshd")

    await_output(site, "last")
    assert sorted(line.partition("ran ")[2] for line in skyiac("logs", CLUSTER, 1).out.splitlines()) == [
        "0 on node1 with 0 tokens 8",
        "1 on node2 with 0 tokens 8",
    ]
    skyiac("wait", CLUSTER, 3)
    assert [job["status"] for job in skyiac.jobs(CLUSTER).values()] == ["SUCCEEDED", "CANCELLED", "SUCCEEDED"]
    assert status(skyiac) == "UP: None"


@pytest.mark.full
def test_an_up_that_follows_its_job_waits_for_the_allocation(skyiac, site):
    write_task(skyiac, run="echo on $(hostname)")
    with site.occupied():
        up = skyiac.start("up", FILE, "-y")
        assert any("its job is 1" in line for line in up.stderr)
        assert any("is pending (Resources)" in line for line in up.stderr)

    assert (up.communicate()[0], up.returncode) == ("on node1\n", 0)


@pytest.mark.full
def test_down_cancels_a_pending_allocation_and_runs_no_hook_on_the_login_node(skyiac, site):
    hooks = {"hooks": [{"run": "touch /home/alice/hook-ran", "events": ["down"]}]}
    write_task(skyiac, run="true", config=hooks)
    with site.occupied():
        skyiac("up", FILE, "-y", "-d")

        assert "did not run, since the cluster's nodes are not running" in skyiac("down", CLUSTER, "-y").err

        assert site.allocations() == []
    assert not (site.home() / "hook-ran").exists()


@pytest.mark.full
@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"time": "2-0"}, "gives a job at most 1-00:00:00"),
        ({"time": "2-0", "qos": "normal"}, "Slurm would never start the allocation (PartitionTimeLimit)"),
        ({"constraint": "a800"}, "sbatch: Batch job submission failed: Invalid feature specification"),
    ],
)
def test_a_request_that_can_never_start_is_refused(skyiac, site, options, said):
    write_task(skyiac, slurm={"sbatch_options": options}, run="true")

    assert said in skyiac("up", FILE, "-y", code=None).err
    assert site.leftovers() == []


@pytest.mark.full
def test_an_up_that_is_killed_as_slurm_takes_the_job_leaves_one_allocation(skyiac, site):
    write_task(skyiac, run="echo done")
    with site.occupied():
        up = skyiac.start("up", FILE, "-y")
        (first,) = eventually(lambda: site.allocations("%i"), longest_pause=0.02)
        kill_with_children(up)

        skyiac("up", FILE, "-y", "-d")

        assert site.allocations("%i") == [first]
    assert skyiac("logs", CLUSTER, 1).out == "done\n"
