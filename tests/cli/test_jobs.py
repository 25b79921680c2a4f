"""`exec`, `queue`, `logs`, `wait`, `cancel` and `reprioritize`."""

import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from skyiac import JobSpec
from skyiac.compiler.overrides import Overrides
from skyiac.deploy.clusters import connection as clusters
from skyiac.deploy.clusters import execution


def test_exec_follows_a_script_or_an_argv_and_exits_with_its_status(command):
    failed = command("exec", "--", "echo $((1 + 1)); exit 7", code=100)
    assert failed.text.startswith("2\nJob 1 (echo) FAILED: exited with code 7")
    assert command("exec", "--", "printf", "%s|", "$HOME", "a b", "--", "--help").out == "$HOME|a b|--|--help|"
    assert command("exec", "--num-jobs", 2, "--", "echo $SKYPILOT_JOB_RANK").out == "0\n1\n"
    assert command("exec", "--format", "json", "--", "echo noise; false", code=100).json == {"jobs": [5]}
    assert command("exec", "--cpus", 3, "--format", "json", "--", "true", code=1).json["error"]["code"] == "never-fits"
    assert "a.yaml does not exist" in command("exec", "a.yaml", code=1).err
    for wrong in ([], ["--"], ["a.yaml", "x"], ["a.yaml", "--", "ls"]):
        command("exec", *wrong, code=2)


def test_exec_of_a_file_syncs_its_workdir_skips_its_setup_and_chains_its_tasks(command, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/data").write_text("synced\n")
    Path("task.yaml").write_text(
        "name: both\n---\nworkdir: code\nsetup: exit 1\nrun: cat data\n---\nrun: exit 1\n---\nrun: ls\n"
    )
    assert command("exec", "task.yaml", "--cpus", 0, code=100).out == "synced\n"
    jobs = command("queue", "--format", "json", "--verbose").json
    assert [(job["name"], job["status"]) for job in jobs] == [
        ("both-0", "SUCCEEDED"),
        ("both-1", "FAILED"),
        ("both-2", "CANCELLED"),
    ]
    assert (jobs[0]["resources"], jobs[0]["entrypoint"]) == ("0 CPUs", "skyiac exec test task.yaml --cpus 0")
    assert "    run: cat data" in command("queue", "-v").out


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"name": "a.b", "cpus": "0.25", "memory": "1.5", "gpus": "H100:0.5", "num_nodes": 2, "priority": 0},
        {"cpus": "0", "gpus": "H100", "max_runtime": "1.5m", "preemptible": True},
        {"gpus": "2"},
        {"gpus": "0.5", "cpus": "0"},
        {"envs": {"A": "012", "B": "$A", "C": "x"}, "secrets": {"C": "no"}},
    ],
)
def test_the_quick_reading_of_flags_agrees_with_the_loaders(cluster, monkeypatch, tmp_path, flags):
    quick = execution.plain_job("true", Overrides(**flags))
    monkeypatch.setattr(execution, "plain_job", lambda *_: None)
    (full,) = execution.Execution(clusters.find("test"), Overrides(**flags), tmp_path, list, print).of_command(["true"])
    assert full == replace(quick, grace=30, name=flags.get("name", "true"))


def test_no_secret_of_a_command_line_is_stored_or_shown(command, tmp_path):
    flags = ["--secret", "A=canary'1", "--secret=B=canary'2", "--env", "HF_TOKEN=canary'3"]
    assert command("exec", *flags, "--", "echo ${#A} ${#B} ${#HF_TOKEN}").out == "8 8 8\n"
    assert "canary" not in command("queue", "--verbose").text
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"canary" in path.read_bytes()]


@pytest.mark.parametrize(
    "words",
    [
        ["--env", "DB=postgres://me:canary@db/x", "--", "test -n $DB"],
        ["--env=TOKEN=canary", "printenv", "TOKEN"],
        ["--", "HF_TOKEN=canary 1", "printenv", "HF_TOKEN"],
        ["--", 'export DB_PASSWORD=canary; test "${#DB_PASSWORD}" = 6'],
        ["--", "test", "-n", "https://me:canary@example.com/a.git"],
        ["--env-file", "/dev/null", "--", "test", "-n", "--api_key=canary"],
    ],
)
def test_no_credential_in_a_command_is_stored_or_shown(command, tmp_path, words):
    assert "canary" not in command("exec", "--format", "json", *words).text
    assert "canary" not in command("queue", "--verbose", "--format", "json").text
    stored = (path for path in tmp_path.rglob("*") if path.is_file() and "logs" not in path.parts)
    assert not [path for path in stored if b"canary" in path.read_bytes()]


def test_a_count_alone_takes_accelerators_of_any_kind(command):
    script = 'echo "$SKYPILOT_NUM_GPUS_PER_NODE"'
    assert [command("exec", "--gpus", count, script).out for count in (2, 0.5, 0)] == ["2\n", "1\n", "0\n"]
    overridden = command("exec", "--gpus", 1, "--env", "CUDA_VISIBLE_DEVICES=9", "printenv", "CUDA_VISIBLE_DEVICES")
    assert (overridden.out, "warning[reserved-env]" in overridden.err) == ("0\n", True)


def test_queue_shows_why_a_job_waits_and_filters(command, cluster, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert command("queue").text == "No jobs yet.\n"
    cluster.run("exit 7", name="bad\x1b[2J", user="ada")
    assert command("exec", "-d", "-n", "big", "--gpus", "H100:4", "--format", "json", "--", "sleep 1000").json == {
        "jobs": [2]
    }
    assert command("exec", "-d", "--gpus", "h100:2", "--num-jobs", 120, "--", "true").out == "Submitted jobs 3-122\n"
    jobs = command("queue", "--format", "json").json
    assert len(jobs) == 122
    assert re.fullmatch(r"[-\d]{10}T[:\d]{8}\.\d{6}\+00:00", jobs[0]["ended_at"])
    assert (jobs[0]["exit_code"], jobs[2]["details"], jobs[2]["started_at"]) == (7, "needs 2 H100, 0 free", None)

    def ids(*flags):
        return [int(re.match(r"\d+", line)[0]) for line in command("queue", *flags).out.splitlines()[1:]]

    assert (ids(), ids("--sweep", 3), ids("--all")) == ([1, 2, 3], list(range(23, 123)), list(range(1, 123)))
    assert ids("--status", "running", "--status", "pending") == [2, *range(23, 123)]
    assert (ids("--name", "b*"), ids("-n", "b*", "-s"), ids("--status", "failed")) == ([1, 2], [2], [1])
    row = command("queue", "--status", "FAILED").out.splitlines()[1]
    assert re.fullmatch(
        r"1 +bad\\x1b\[2J +ada +500 +0.5 CPU +\w+ ago +\w+ ago +\w+ +1 +FAILED +7 +exited with code 7", row
    )


def test_logs_wait_cancel_and_reprioritize_exit_with_the_jobs_status(command, cluster):
    command("logs", code=102)
    command("wait")
    cluster.run("seq 3")
    cluster.until_printed(cluster.submit("echo on; sleep 1000"), "on")
    assert command("logs", 1, "--tail", 2).out == "2\n3\n"
    assert command("logs", "--no-follow", code=101).out == "on\n"
    assert command("logs", "--status", code=101).out == "Job 2 (echo on) RUNNING\n"
    assert Path(command("logs", 1, "--sync-down").out.strip(), "attempt-1/rank-0.log").read_text() == "1\n2\n3\n"
    command("logs", 1, "--rank", 1, code=1)
    command("wait", "--timeout", 0, code=101)

    assert command("reprioritize", 2, 100, "--format", "json").json["priority"] == 100
    command("reprioritize", 2, 1001, code=1)
    command("cancel", code=2)
    for unknown in (["logs", 9], ["wait", 1, 9], ["cancel", 2, 9], ["reprioritize", 9, 1]):
        command(*unknown, code=102)
    assert command("cancel", 1, 2).text == "Cancelled job 2\nnote: job 1 had already ended\n"
    command("wait", 1)
    command("wait", code=103)
    cluster.client.submit(JobSpec("false"))
    assert len(command("wait", "--format", "json", code=100).json) == 3


POLICY = """
class Rules:
    def validate_and_mutate(self, request):
        request.task["envs"] = {"FROM": "policy"}
"""


@pytest.mark.full
def test_on_a_real_cluster_ctrl_c_leaves_the_job_and_policy_holds(skyiac):
    skyiac("up", skyiac.write("c.yaml", {"resources": {"infra": "local"}}), "-y")
    following = skyiac.start("exec", "c", "--", "echo on; sleep 1000")
    assert following.stdout.readline() == "on\n"
    following.send_signal(signal.SIGINT)
    assert "`skyiac logs c 1` follows it again" in following.communicate()[1]
    assert (following.returncode, skyiac.jobs("c")[1]["status"]) == (130, "RUNNING")

    quick = [sys.executable, "-X", "importtime", "-m", "skyiac", "exec", "c", "-d", "--cpus", "0", "--", "true"]
    imports = subprocess.run(quick, cwd=skyiac.cwd, env=skyiac.environment, capture_output=True, text=True, check=True)
    assert not re.search(r"pulumi|cryptography|compiler\.model\.task", imports.stderr)

    skyiac.write("rules.py", POLICY)
    skyiac.write("../home/config.yaml", {"admin_policy": "rules.Rules"})
    assert skyiac("exec", "c", "--", "printenv", "FROM", env={"PYTHONPATH": str(skyiac.cwd)}).out == "policy\n"
    schema = '{"properties": {"jobs": {"items": {"properties": {"priority": {"minimum": 200}}}}}}'
    skyiac.write("../home/config.yaml", {"policy": {"schema": str(skyiac.cwd / skyiac.write("schema.json", schema))}})
    assert "must be at least 200" in skyiac("exec", "c", "--priority", 100, "--", "true", code=1).err
    skyiac("exec", "c", "--", "true")
