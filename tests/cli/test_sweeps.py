import re
import sys
from pathlib import Path

import pytest

from skyiac import JobSpec
from skyiac.runtime.job_json import public_json

FLAKY = 'echo "$LR $BS"; [[ $LR != 1e-2 || -e ~/fixed ]]'
GRID = ("--grid", "LR=0.10,1e-2", "--grid", "BS=08,16")


def ids_of(result):
    return [job["id"] for job in result.json]


def test_a_followed_sweep_ends_with_the_command_that_retries_its_failures(command, cluster):
    swept = command("exec", *GRID, "--", FLAKY, code=100)
    assert swept.out == "0.10 08\n0.10 16\n1e-2 08\n1e-2 16\n"
    assert "Sweep 1: 2 succeeded, 2 failed\n" in swept.err
    assert "Job 3 (echo, LR=1e-2 BS=08) FAILED" in swept.err
    doomed = command("exec", "-d", "--after", "1-4", "--", "echo collected")
    assert "job 5 will not run: job 3, which comes before it, did not succeed" in doomed.err
    command("exec", "--", "touch ~/fixed")

    retried = command("retry", *re.search(r"skyiac retry test (.*)", swept.err)[1].split())

    assert retried.out == "1e-2 08\n1e-2 16\ncollected\n"
    assert "the failure had cancelled job 5; this retries it too" in retried.err
    assert "Sweep 1: 2 succeeded\n" in retried.err
    assert command("retry", "--failed", "--format", "json").json == {"jobs": []}
    assert "Sweep 1: 4 succeeded" in command("wait", "--sweep", 1).err
    command("wait")
    rows = cluster.client.call("list", ids=[3, 7, 9])["jobs"]
    assert command("queue", 3, 7, 9, "--format", "json").json == list(map(public_json, rows))
    assert (rows[1]["sweep"], rows[1]["nodes"]) == ({"id": 1, "rank": 2, "params": {"LR": "1e-2", "BS": "08"}}, [0])


def test_a_retry_by_id_takes_no_other_job_and_names_those_that_it_could(command, cluster):
    cluster.ended(cluster.submit(after=[cluster.submit("false")]))
    retried = command("retry", 1, code=100)
    assert "job 2 depended on what failed; `skyiac retry test 2`" in retried.err
    assert "job 4 will not run: job 3," in command("retry", 2, "-d").err


def test_a_filter_passes_over_jobs_that_up_has_replaced_and_those_whose_files_are_gone(command, cluster):
    client = cluster.client
    for number in range(5):
        cluster.run(version=cluster.send({"model": str(number)}).version)
    first = client.submit_many([JobSpec("false"), JobSpec("true")], chain=True)
    client.wait(first)
    client.wait(client.submit_many([JobSpec("true"), JobSpec("true")], chain=True, supersedes=first))
    cluster.kill("agent")

    assert "`up` has submitted the task again: job 6\nnote: no job is left" in command("retry", "--failed").err
    assert "no longer kept" in command("retry", 1, "--status", "succeeded", code=1).err
    retried = command("retry", 1, 5, "--status", "succeeded", "-d")
    assert (retried.out, "no longer has the files: job 1\n" in retried.err) == ("Submitted job 10\n", True)
    assert "depended on" not in command("retry", 6, code=100).err


def test_a_terminal_gets_a_progress_bar_in_place_of_the_logs(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    swept = command("exec", *GRID, "--", FLAKY, code=100)
    assert (swept.out, f"[{'#' * 24}] 4/4  2 succeeded, 2 failed\n" in swept.err) == ("", True)
    assert re.findall(r"Job (\d)", swept.err) == ["3", "4"]


def test_a_grid_fills_the_variables_that_a_task_leaves_open_but_not_its_workdir(command):
    Path("rows.csv").write_text("LR;BS\n0,1;8\n")
    Path("task.yaml").write_text("envs: {LR: , BS: 1, SEED: }\nrun: echo $LR $BS $SEED\n")
    assert command("exec", "task.yaml", "--grid-file", "rows.csv", "--grid", "SEED=1,2").out == "0,1 8 1\n0,1 8 2\n"
    Path("a").mkdir()
    Path("task.yaml").write_text("envs: {V: }\nworkdir: ${V}\nrun: ls\n")
    assert "`workdir` uses V" in command("exec", "task.yaml", "--grid", "V=a,b", code=1).err


def test_bad_flags_queue_nothing(command, cluster):
    values = ",".join(map(str, range(1000)))
    for flags, code, message in [
        ([f"--grid={name}={values}" for name in "ABCD"], 1, "1,000,000,000,000 jobs"),
        ([f"--grid=A={values}", "--num-jobs", 101], 1, "101,000 jobs"),
        (["--grid", "A=1", "--grid", "A=2"], 1, "A twice"),
        (["--grid", "A"], 2, "NAME=VALUE"),
        (["--grid", "SKYPILOT_JOB_RANK=1"], 1, "skyiac sets"),
        (["--grid", "HF_TOKEN=a,b"], 1, "credential"),
        (["--grid-file", "none.csv"], 1, "does not exist"),
        (["--max-parallel", 2], 2, "limits a sweep"),
        (["--after", "9-3"], 2, "low to high"),
        (["--after", "1-999999999999"], 2, "at most 100,000"),
        (["--after-any", 1], 102, "no job 1"),
    ]:
        assert message in command("exec", *flags, "--", "true", code=code).err
    assert cluster.client.jobs() == []


@pytest.fixture
def mixed(cluster):
    """Job 1 has failed, 2 runs, 3 is a colleague's, and the sweep 4-6 waits."""
    cluster.run("echo one; exit 1", name="prepare")
    cluster.until_printed(cluster.submit("echo two; sleep 1000", cpus=2, name="train-a"), "two")
    cluster.submit(user="ada", name="train-b")
    cluster.client.submit_many([JobSpec("python a_script_with_a_rather_long_name.py")], grid={"LR": [1, 2, 3]})


def test_selectors_pick_the_same_jobs_in_every_command(command, mixed, tmp_path):
    def listed(*selectors):
        return ids_of(command("queue", *selectors, "--format", "json"))

    assert (listed(1, "5-99"), listed("1,3-4", "--name", "train*"), listed("--user", "ada")) == ([1, 5, 6], [3], [3])
    assert listed("--sweep", 4, "--status", "pending") == [4, 5, 6]
    assert command("logs", "1-2", "--no-follow", code=100).out == "one\ntwo\n"
    assert command("logs", "--status", "failed", code=100).out == "one\n"
    assert command("logs", "--status", "--name", "train-a", code=101).out == "Job 2 (train-a) RUNNING\n"
    command("logs", "1-2", "--sync-down", "--dir", "saved", code=100)
    assert Path("saved/2/attempt-1/rank-0.log").read_text() == "two\n"
    assert ids_of(command("wait", "--name", "train*", "--timeout", 0, "--format", "json", code=101)) == [2, 3]
    assert ids_of(command("reprioritize", "--sweep", 4, 900, "--format", "json")) == [4, 5, 6]
    for unknown in (["wait", "--name", "x"], ["logs", "--user", "x"], ["queue", "--sweep", 2], ["cancel", "7-9"]):
        command(*unknown, code=102)


def test_filters_change_only_your_own_jobs(command, mixed):
    assert command("cancel", "--sweep", 4).out == "Cancelled jobs 4-6\n"
    assert "--all-users" in command("cancel", "--user", "ada", code=2).err
    assert ids_of(command("reprioritize", "--name", "train*", 900, "--format", "json")) == [2]
    assert command("cancel", "--status", "pending").text.startswith("note: other users' jobs go on (1)")
    assert command("cancel", "--user", "ada", "--all-users").out == "Cancelled job 3\n"
    assert command("retry", "--status", "cancelled", "-d").out == "Submitted jobs 7-9\n"


def test_the_table_fits_80_columns_folds_a_sweep_and_cuts_no_reason(command, mixed, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    folded, unfolded = command("queue").out, command("queue", "--sweep", 4).out
    assert max(map(len, (folded + unfolded).splitlines())) <= 80
    assert re.findall(r"(?m)^\S+", folded) == ["ID", "1", "2", "3", "4-6"]
    assert all(text in folded for text in ("ada", "sweep 4: 3 waiting", "exited with code 1"))
    assert "rank 2 LR=3; " in unfolded
