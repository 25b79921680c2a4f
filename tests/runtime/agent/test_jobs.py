"""What a job sees, and what is recorded of it."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from skyiac import Client, JobSpec, SkyiacError
from tests.support.processes import processes_naming
from tests.support.waiting import eventually


def environment(cluster, **spec):
    return dict(line.split("=", 1) for line in cluster.output("env -0", **spec).split("\0") if line)


@pytest.mark.parametrize(
    ("run", "status", "code"),
    [
        ("true", "SUCCEEDED", 0),
        ("", "SUCCEEDED", 0),
        ("exit 7", "FAILED", 7),
        ("kill -9 $$", "FAILED", 137),
        (["no-such-program"], "FAILED", 127),
    ],
)
def test_the_exit_code_is_recorded(cluster, run, status, code):
    job = cluster.run(run, name="mine", user="ada")
    assert (job.status, job.exit_code, job.attempts, job.name, job.user) == (status, code, 1, "mine", "ada")
    assert job.submitted_at <= job.started_at <= job.ended_at
    assert job.details == (f"exited with code {code}" if code else None)


def test_a_job_gets_skypilots_variables_and_none_from_the_agents_parent(cluster):
    env = environment(cluster, accelerator="h100", accelerator_count=2, envs={"MINE": "a 'b'\n$(c)"}, user="ada")
    job_id, home = env["SKYPILOT_INTERNAL_JOB_ID"], cluster.nodes[0].home
    assert re.fullmatch(rf"sky-\d{{4}}(-\d\d){{5}}-\d{{6}}_test_{job_id}", env["SKYPILOT_TASK_ID"])
    assert json.loads(env["SKYPILOT_CLUSTER_INFO"]) == {
        "cluster_name": "test",
        "cloud": "local",
        "region": None,
        "zone": None,
    }
    expected = {
        "HOME": home, "PWD": f"{home}/sky_workdir", "MINE": "a 'b'\n$(c)", "PYTHONUNBUFFERED": "1",
        "CUDA_VISIBLE_DEVICES": "0,1", "SKYPILOT_NUM_GPUS_PER_NODE": "2", "SKYPILOT_NODE_RANK": "0",
        "SKYPILOT_NODE_IPS": "127.0.0.1", "SKYPILOT_NUM_NODES": "1", "SKYPILOT_USER": "ada",
    }  # fmt: skip
    assert {name: env[name] for name in expected} == expected
    assert not {"SKYIAC_HOME", "PYTEST_CURRENT_TEST", "_SKYIAC_SCRIPT"} & env.keys()


def test_a_job_without_gpus_sees_none_and_keeps_a_task_id_of_its_own(cluster):
    env = environment(cluster, envs={"SKYPILOT_TASK_ID": "mine"})
    assert (env["CUDA_VISIBLE_DEVICES"], env["SKYPILOT_TASK_ID"]) == ("", "mine")


def test_an_argv_is_kept_exactly(cluster):
    words = ["a b", "", "$HOME", "*", "'", "\n", "-x", "é"]
    assert cluster.output(["printf", "%s|", *words]) == "".join(f"{word}|" for word in words)


def test_a_script_may_be_longer_than_an_argument(cluster):
    assert cluster.output(f"text={'x' * 300_000}\necho ${{#text}}") == "300000\n"
    assert not list(Path(cluster.nodes[0].home).rglob("*.sh"))


def test_signals_and_stdin_are_as_in_a_fresh_shell(cluster):
    assert cluster.output("trap -p; cat; yes | head -1; echo ${PIPESTATUS[0]}") == "y\n141\n"


def test_bashrc_is_read_past_its_guard_but_the_jobs_own_variables_win(start):
    cluster = start(gpus=1)
    guard = "case $- in\n    *i*) ;;\n      *) return;;\nesac\n"
    lines = "export CUDA_VISIBLE_DEVICES=7 MINE=theirs ADDED=yes\ngreet() { echo hello; }\ncd /\n"
    for content in (lines, guard + lines):
        Path(cluster.nodes[0].home, ".bashrc").write_text(content)
        script = 'echo $(greet) $CUDA_VISIBLE_DEVICES "$MINE" $ADDED ${PWD##*/} $#'
        assert cluster.output(script, accelerator="H100", envs={"MINE": "a  b"}) == "hello 0 a  b yes sky_workdir 0\n"
        assert cluster.output(["greet"]) == "hello\n"


def test_a_deleted_workdir_is_made_again(cluster):
    cluster.output("cd; rm -r sky_workdir")
    assert cluster.output("echo ${PWD##*/}") == "sky_workdir\n"


@pytest.mark.parametrize(
    ("spec", "code", "words"),
    [
        ({"accelerator": "H100", "accelerator_count": 8}, "never-fits", "needs 8 H100, 4 on the cluster"),
        ({"accelerator": "L4"}, "never-fits", "its one node has 4 H100 + 2 CPUs + 16 GiB"),
        ({"cpus": 3}, "never-fits", "needs 3 CPUs, 2 on the cluster"),
        ({"memory_gib": 17}, "never-fits", "needs 17 GiB of memory"),
        ({"num_nodes": 2}, "never-fits", "needs 2 nodes, 1 on the cluster"),
        ({"priority": 1001}, "invalid-job", "`priority` must be from 0 to 1000, not 1001"),
        ({"cpus": float("nan")}, "invalid-job", "`cpus`"),
        ({"num_nodes": 0}, "invalid-job", "`num_nodes`"),
        ({"max_runtime": 0}, "invalid-job", "`max_runtime`"),
        ({"envs": {"A-B": "c"}}, "invalid-job", "`envs`"),
        ({"envs": {"A": 1}}, "invalid-job", "`envs`"),
        ({"secrets": {"A": "x" * 200_000}}, "invalid-job", "`secrets`"),
        ({"run": "a\0b"}, "invalid-job", "`run`"),
        ({"run": []}, "invalid-job", "`run`"),
        ({"run": ["ls", object()]}, "invalid-request", "object"),
        ({"run": "x" * (17 << 20)}, "too-large", "16 MiB"),
    ],
)
def test_a_bad_job_is_refused_with_the_rest_of_its_submission(cluster, spec, code, words):
    before = cluster.client.info().jobs
    with pytest.raises(SkyiacError) as refusal:
        cluster.client.submit_many([JobSpec("true"), JobSpec(**spec)])
    assert refusal.value.code == code
    assert words in str(refusal.value)
    assert cluster.client.info().jobs == before


@pytest.mark.parametrize("job_id", [0, -1, 10**30])
def test_an_unknown_job_is_an_error(cluster, job_id):
    client = cluster.client
    for action in (client.job, client.logs, lambda job: client.cancel([job]), lambda job: client.wait([job])):
        with pytest.raises(SkyiacError, match=f"has no job {job_id}") as refusal:
            action(job_id)
        assert refusal.value.code == "unknown-job"


def test_jobs_are_listed_by_name_and_status_with_their_source_on_request(start):
    cluster = start()
    specs = [JobSpec("true", name="train-a", yaml="run: x"), JobSpec("false", name="train-b"), JobSpec("true")]
    cluster.client.wait(cluster.client.submit_many(specs))

    def ids(**filters):
        return [job.id for job in cluster.client.jobs(**filters)]

    assert (ids(), ids(name="train-*"), ids(statuses=["FAILED"])) == ([1, 2, 3], [1, 2], [2])
    assert (ids(last=2), ids(last=1, name="*-a"), ids(last=0)) == ([2, 3], [1], [])
    assert (cluster.client.job(1).yaml, cluster.client.jobs([1], source=True)[0].yaml) == (None, "run: x")


def test_a_list_longer_than_a_page_is_whole(cluster):
    cluster.submit(cluster.gate().wait, cpus=2)
    ids = cluster.client.submit_many([JobSpec("true")], num_jobs=2500)
    assert [job.id for job in cluster.client.jobs(statuses=["PENDING"])] == ids


def test_hundreds_submit_at_once(cluster):
    cluster.submit(cluster.gate().wait, cpus=2)
    all_connected = threading.Barrier(200)

    def submit(number):
        with Client(cluster.nodes[0]) as client:
            client.info()
            all_connected.wait()
            return client.submit(JobSpec("true", name=str(number)))

    with ThreadPoolExecutor(200) as pool:
        ids = list(pool.map(submit, range(200)))
    assert [job.name for job in cluster.client.jobs(ids)] == list(map(str, range(200)))


def test_a_secret_reaches_the_job_and_no_file_or_argv(start):
    cluster, canary = start(), "canary-7f3a9c"
    gate, seen = cluster.gate(), cluster.root / "seen"
    run = f"echo ${{TOKEN#canary-}} >>{seen}; {gate.wait}; [ $SKYIAC_ATTEMPT = 2 ]"
    job_id = cluster.submit(run, secrets={"TOKEN": canary}, max_restarts=1, entrypoint=f"exec --secret TOKEN={canary}")
    eventually(seen.exists)
    assert not [path for path in cluster.root.rglob("*") if path.is_file() and canary.encode() in path.read_bytes()]
    assert not processes_naming(canary)
    assert Path(cluster.nodes[0].agent_dir, "secrets.key").stat().st_mode & 0o777 == 0o600

    cluster.client.set_secrets([job_id], {"TOKEN": "rotated"})
    cluster.kill("agent")
    gate.open()
    assert cluster.ended(job_id).status == "SUCCEEDED"
    assert seen.read_text() == "7f3a9c\nrotated\n"
    cluster.kill("agent", "supervisor")
    assert cluster.query("SELECT count(*) FROM secrets") == [(0,)]


def test_a_job_whose_secrets_cannot_be_read_fails_and_says_so(start):
    cluster = start()
    blocker = cluster.submit(cluster.gate().wait, cpus=2)
    job_id = cluster.submit(secrets={"TOKEN": "canary"})
    Path(cluster.nodes[0].agent_dir, "secrets.key").write_bytes(bytes(64))
    cluster.client.cancel([blocker])
    assert cluster.ended(job_id).status == "FAILED"
    assert "its secrets cannot be read" in cluster.log(job_id)
