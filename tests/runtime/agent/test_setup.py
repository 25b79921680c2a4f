import json
import shutil
from pathlib import Path

from tests.support.agents import is_alive

COUNT = "echo $SKYPILOT_SETUP_NODE_RANK $SKYPILOT_NUM_NODES $VERSION >>setups"


def test_setup_runs_on_every_node_and_again_only_when_it_changes(start):
    cluster = start(2)
    cluster.output("true", setup=COUNT, envs={"VERSION": "1"})
    cluster.kill("agent")
    cluster.output("true", setup=COUNT, envs={"VERSION": "1"})
    cluster.output("true", setup=COUNT, envs={"VERSION": "2"})
    assert [cluster.output("cat setups", num_nodes=2) and cluster.log(4, rank=rank) for rank in (0, 1)] == [
        "0 2 1\n0 2 2\n",
        "1 2 1\n1 2 2\n",
    ]


def test_setup_runs_again_for_any_variable_or_file_unless_a_setup_key_replaces_the_files(start):
    cluster = start()

    def setups(**spec):
        return cluster.output("true", setup="bash setup.sh", **spec)

    cluster.send({"setup.sh": "echo $MODEL"})
    assert [setups(envs={"MODEL": name}) for name in "aab"] == ["a\n", "", "b\n"]
    cluster.send({"setup.sh": "echo new"})
    assert setups(envs={"MODEL": "b"}) == "new\n"
    assert setups(setup_key="1") == "new\n"
    cluster.send({"train.py": ""})
    assert [setups(setup_key=key) for key in "12"] == ["", "new\n"]


def test_a_failed_setup_keeps_its_log_and_is_tried_again_only_by_a_job_that_has_it(start):
    cluster = start()
    setup = "echo installing; [ -e mended ] || exit 9"
    job = cluster.run("echo ran", setup=setup, max_restarts=2)
    assert (job.status, job.exit_code, job.attempts) == ("FAILED_SETUP", 9, 1)
    assert (job.details, cluster.log(job.id)) == ("setup exited with code 9 on the head", "installing\n")
    assert cluster.output("touch mended") == ""
    assert cluster.output("echo ran", setup=setup) == "installing\nran\n"


def test_no_job_starts_while_a_setup_runs_which_outlives_the_agent(start):
    cluster = start()
    gate = cluster.gate()
    first = cluster.submit("true", setup=f"echo once; {gate.wait}; touch ready", max_runtime=1000)
    second = cluster.submit("test -e ready")
    cluster.until_printed(first, "once")
    cluster.kill("agent")
    assert [(job.status, job.details) for job in cluster.client.jobs()] == [
        ("SETTING_UP", None),
        ("PENDING", "waits for the setup of job 1"),
    ]
    gate.open()
    assert [cluster.ended(job_id).status for job_id in (first, second)] == ["SUCCEEDED"] * 2
    assert cluster.log(first) == "once\n"


def test_a_cancelled_setup_does_not_count_even_if_it_exits_with_0(start):
    cluster = start()
    setup = "trap 'exit 0' TERM; echo trying; [ -e mended ] || { sleep 1000 & wait; }"
    cluster.until_printed(cluster.submit("echo ran", setup=setup), "trying")
    cluster.client.cancel([1])
    assert (cluster.ended(1).status, cluster.log(1).splitlines()[0]) == ("CANCELLED", "trying")
    cluster.output("touch mended")
    assert cluster.output("echo ran", setup=setup) == "trying\nran\n"


def test_a_node_that_lost_its_home_gets_the_last_setup_before_any_job(start):
    cluster = start()
    cluster.output("true", setup="echo $TOOL >~/tool", envs={"TOOL": "installed"})
    cluster.kill("agent", "supervisor")
    shutil.rmtree(cluster.nodes[0].home)
    assert cluster.output("cat ~/tool") == "installed\n"


def test_a_daemon_that_setup_started_outlives_jobs(start):
    cluster = start()
    daemon = int(cluster.output("true", setup="sleep 1000 & echo $!"))
    cluster.client.cancel([cluster.submit("sleep 1000 & wait")])
    cluster.client.wait()
    assert is_alive(daemon)


def test_a_job_is_starting_until_its_job_wrappers_are_ready(start):
    cluster = start(2)
    ready, done = cluster.gate(), cluster.gate()
    check = {"check": ["bash", "-c", ready.wait]}
    Path(cluster.nodes[1].agent_dir, "surroundings.json").write_text(json.dumps(check))
    cluster.install(backoff=1)  # An agent reads that file when it starts.
    job_id = cluster.submit(f"echo on ${{_SKYIAC_TASK-clean}}; {done.wait}", num_nodes=2)
    cluster.until_printed(job_id, "on")
    assert [job.id for job in cluster.client.jobs(statuses=["STARTING"])] == [job_id]
    ready.open()
    cluster.until(job_id, "RUNNING")
    cluster.until_printed(job_id, "on clean", times=2)
