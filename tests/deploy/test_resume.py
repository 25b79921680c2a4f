"""A pipeline on one cluster fans out and in, and resumes."""

import shutil

import pytest
import yaml

from skyiac.tokens import JOB
from tests.support.agents import Gate
from tests.support.cli import local_task
from tests.support.lifetime import lines_of, lose
from tests.support.processes import freeze_under, kill


@pytest.fixture
def flow(skyiac, tmp_path):
    """A diamond whose tasks leave a trace. `left` fails until `mend`, and `right` waits for `gate`."""

    class Flow:
        gate, mend = Gate(tmp_path / "gate"), (tmp_path / "mended").touch

        def write(self, path="flow.yaml", **keys):
            tasks = {
                "join": {"depends_on": ["left", "right"], "resources": {"infra": "local"}},
                "prepare": {"depends_on": []},
                "left": {"run": f"[ -e {tmp_path / 'mended'} ]"},
                "right": {"depends_on": ["prepare"], "run": self.gate.wait},
            }
            for name, task in tasks.items():
                task["run"] = f"echo {name} | tee -a {tmp_path / 'trace'}; {task.get('run', 'true')}"
            documents = [{"name": name, **task, **keys.get(name, {})} for name, task in tasks.items()]
            skyiac.write(path, yaml.safe_dump_all([{"name": "flow"}, *documents]))

        def runs(self):
            return [lines_of(tmp_path / "trace").count(name) for name in ("prepare", "left", "right", "join")]

        def reasons(self, *flags):
            (change,) = (each for each in skyiac.json("preview", "flow.yaml", *flags)["changes"] if each["type"] == JOB)
            return change["reasons"]

    Flow().write()
    return Flow()


@pytest.mark.full
def test_up_keeps_what_succeeded_or_still_runs_and_exits_with_the_worst_status(skyiac, flow):
    skyiac("up", "flow.yaml", "-y", "-d")
    skyiac("wait", "flow", "2", code=100)
    skyiac.await_status("flow", 3, "RUNNING")
    flow.mend()

    resumed = skyiac("up", "flow.yaml", "-y", "-d")

    for line in (
        "task prepare is kept: job 1 succeeded",
        "task left runs: job 2 did not succeed",
        "task right is kept: job 3 is running",
        "task join runs: job 4 did not succeed",
    ):
        assert line in resumed.err
    assert "still running" not in resumed.err
    assert skyiac.jobs("flow")[6]["after"] == [3, 5]
    flow.gate.open()
    again = skyiac("up", "flow.yaml")
    assert ("No changes" in again.err, again.out, flow.runs()) == (True, "left\nright\njoin\n", [1, 2, 1, 1])


@pytest.mark.full
def test_a_retry_counts_an_edit_goes_back_and_rerun_starts_over(skyiac, flow):
    flow.gate.open()
    assert skyiac("up", "flow.yaml", "-y", code=100).out == "prepare\nleft\nright\n"
    flow.mend()
    skyiac("retry", "flow", "2")

    assert "task left is kept: job 5 succeeded" in flow.reasons()
    assert (skyiac("up", "flow.yaml", "-y").out, flow.runs()) == ("join\n", [1, 2, 1, 1])

    flow.write(right={"envs": {"A": "1"}})
    assert flow.reasons()[-2:] == ["task right runs: it was edited", "task join runs: it comes after right"]
    skyiac("preview", "flow.yaml", "--save-plan", "plan.json")
    skyiac("up", "--plan", "plan.json", "-y")
    assert flow.runs() == [1, 2, 2, 2]

    skyiac("up", "flow.yaml", "-y", "--rerun")
    assert skyiac.changes("flow.yaml", "--name", "other", "-c", "flow") == []
    assert flow.runs() == [2, 3, 3, 3]


@pytest.mark.full
def test_an_update_whose_result_was_not_stored_submits_nothing_twice(skyiac, flow, tmp_path):
    skyiac("up", "flow.yaml", "-y", "-d")
    skyiac("wait", "flow", "2", code=100)
    flow.mend()
    shutil.copytree(skyiac.home / "state", tmp_path / "before")
    skyiac("up", "flow.yaml", "-y", "-d")
    shutil.copytree(tmp_path / "before", skyiac.home / "state", dirs_exist_ok=True)
    skyiac("cancel", "flow", "3", "-y")  # The same update would now have other tasks to submit.

    assert skyiac.json("up", "flow.yaml", "-y")["jobs"] == {"flow": [1, 5, 3, 6]}

    flow.gate.open()
    skyiac("up", "flow.yaml", "-y")
    assert (len(skyiac.jobs("flow")), flow.runs()) == (8, [1, 2, 2, 1])


@pytest.mark.full
def test_a_directory_leaves_a_failed_pipeline_alone_and_its_file_resumes_it_with_the_agent_dead(skyiac, flow):
    flow.gate.open()
    flow.write("tasks/flow.yaml")
    skyiac("up", "tasks/flow.yaml", "-y", code=100)
    flow.mend()
    assert skyiac.changes("tasks") == []
    kill(freeze_under(skyiac.home))

    assert "a task is kept if it succeeded" in skyiac("up", "tasks/flow.yaml", "-y").err
    assert flow.runs() == [1, 2, 1, 1]


@pytest.mark.full
def test_lost_nodes_rerun_what_needed_their_files(skyiac, flow):
    flow.gate.open()
    flow.write(prepare={"num_nodes": 2, "run": "true"})
    skyiac("up", "flow.yaml", "-y", code=100)
    head, worker = sorted(skyiac.node_directories(), key=lambda path: "head" not in path.name)

    lose(worker)
    assert "a node that it ran on was replaced" in skyiac("up", "flow.yaml", "-y", code=100).err
    assert flow.runs() == [0, 2, 2, 0]

    lose(head)
    flow.mend()
    assert "task right runs: the head is new" in skyiac("up", "flow.yaml", "-y").err
    assert flow.runs() == [0, 3, 3, 1]


@pytest.mark.full
def test_exec_fans_out_through_a_task_with_no_script(skyiac, flow):
    skyiac("up", skyiac.write("lab.yaml", {"resources": {"infra": "local"}}), "-y")
    flow.write(left={"run": None})
    flow.gate.open()
    assert skyiac("exec", "lab", "flow.yaml").out == "prepare\nright\njoin\n"
    assert [job["after"] for job in skyiac.jobs("lab").values()] == [[], [1], [1, 2]]


@pytest.mark.full
def test_an_edit_of_the_workdir_fixes_the_failed_task_and_one_of_setup_inputs_goes_back(skyiac):
    first = {"workdir": "code", "setup": "cat packages", "job": {"setup_inputs": ["packages"]}, "run": "echo first"}
    skyiac.write("t.yaml", yaml.safe_dump_all([local_task("first", **first), {"run": "cat script; false"}]))

    def up_with(name, text):
        skyiac.write(f"code/{name}", f"{text}\n")
        return skyiac("up", "t.yaml", "-y", code=100).out.split()

    skyiac.write("code/packages", "numpy\n")
    assert up_with("script", "one") == ["numpy", "first", "one"]
    assert up_with("script", "two") == ["two"]
    assert up_with("packages", "torch") == ["torch", "first", "two"]
