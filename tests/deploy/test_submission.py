"""What `up` and `exec` send and run, through the engine."""

import pytest

import skyiac as library
from skyiac.deploy.apply.failover import apply_with_failover
from skyiac.deploy.preview.draft import Request
from skyiac.deploy.preview.proposal import propose
from skyiac.deploy.saved_plans.load import reopen
from skyiac.state.context import OperationContext
from tests.support.cli import files_holding, local_task


@pytest.mark.full
def test_setup_runs_for_every_up_unless_it_is_skipped_or_its_inputs_are_the_same(skyiac):
    task = local_task("c", workdir="code", setup="echo setup $(cat needs.txt)", run="echo run")
    skyiac.write("code/needs.txt", "1")
    assert skyiac("up", skyiac.write("t.yaml", task), "-y").out == "setup 1\nrun\n"
    assert skyiac("up", "t.yaml", "-y", "--rerun", "--no-setup").out == "run\n"
    assert "`setup`" not in skyiac("exec", "c", "t.yaml").err
    edited = skyiac.write("edited.yaml", task | {"setup": "echo edited"})
    assert "`setup` has changed since the last `up`" in skyiac("exec", "c", edited).err

    skyiac.write("t.yaml", task | {"job": {"setup_inputs": ["needs.tx"]}})
    assert "`needs.tx` matches none of the files" in skyiac("preview", "t.yaml", code=1).err
    skyiac("up", skyiac.write("t.yaml", task | {"job": {"setup_inputs": ["*.txt"]}}), "-y")
    skyiac.write("code/train.py", "")
    assert skyiac("up", "t.yaml", "-y").out == "run\n"
    skyiac.write("code/needs.txt", "2")
    assert skyiac("up", "t.yaml", "-y").out == "setup 2\nrun\n"


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_edit_while_the_question_waits_is_refused_before_any_step(skyiac, is_saved):
    skyiac.write("code/train.py", "reviewed")
    skyiac.write("t.yaml", local_task("c", workdir="code", run="cat train.py"))
    context = OperationContext(skyiac.cwd)
    if is_saved:
        skyiac("preview", "t.yaml", "--save-plan", "plan.json")
    opened = reopen("plan.json", library.Overrides(), context) if is_saved else None
    with opened or propose(Request("t.yaml"), context, to_apply=True) as proposal:
        skyiac.write("code/train.py", "not reviewed")
        with pytest.raises(library.SkyiacError, match=r"train\.py has changed"):
            apply_with_failover(proposal, ())
    assert skyiac.node_directories() == []


@pytest.mark.full
def test_a_directory_sends_the_newer_workdir_when_it_submits_for_another_reason(skyiac):
    skyiac.write("code/fixed", "exit 3")
    skyiac.write("infra/t.yaml", local_task("c", workdir="code", setup="bash fixed", run="true"))
    skyiac("up", "infra", "-y")
    skyiac("wait", "c", code=100)
    skyiac.write("code/fixed", "true")
    skyiac("up", "infra", "-y", "--rerun")
    skyiac("wait", "c", 2)


@pytest.mark.full
def test_replacing_the_earlier_job_submits_the_current_one_again_if_it_has_ended_badly(skyiac):
    skyiac("up", skyiac.write("t.yaml", local_task("c", run="echo $V; [ $V = new ] || sleep 1000")), "-yd", "--env=V=1")
    skyiac.await_status("c", 1, "RUNNING")
    skyiac("up", "t.yaml", "-y", "-d", "--env", "V=new")
    assert skyiac.jobs("c")[2]["details"].startswith("waits for job 1")
    skyiac("cancel", "c", 2)
    assert skyiac("up", "t.yaml", "-y", "--env", "V=new", "--replace-job").out == "new\n"
    assert [job["status"] for job in skyiac.jobs("c").values()] == ["CANCELLED", "CANCELLED", "SUCCEEDED"]


@pytest.mark.full
def test_files_of_secrets_never_reach_a_node_and_rotating_one_submits_nothing(skyiac):
    skyiac.write("t.yaml", local_task("c", workdir=".", secrets={"KEY": None}, run="ls -A; echo ${#KEY}"))
    skyiac.write("plain.env", "MODEL=small")
    flags = ("--secret-file", "sec.env", "--env-file", "plain.env", "--env-file", ".env")
    for value in ("canary-1", "canary-two"):
        skyiac.write("sec.env", f"KEY={value}")
        skyiac.write(".env", f"HF_TOKEN={value}")
        assert skyiac("up", "t.yaml", "-y", *flags).out == "plain.env\nt.yaml\n8\n"
    later = skyiac("exec", "c", "t.yaml")
    assert later.out == "plain.env\nt.yaml\n10\n"
    assert "sec.env is not sent, since secrets were read from it" in later.err
    assert files_holding("canary-", skyiac.home) == []


@pytest.mark.parametrize("policy", ["policy: {schema: floor.json}", "admin_policy: rules.Floor"])
@pytest.mark.full
def test_reprioritize_is_held_to_the_policy(skyiac, policy):
    skyiac("up", skyiac.write("t.yaml", local_task("c", run="sleep 1000")), "-y", "-d")
    job = {"properties": {"priority": {"minimum": 100}}}
    skyiac.write("floor.json", repr({"properties": {"jobs": {"items": job}}}).replace("'", '"'))
    floor = "job = request.task.setdefault('job', {}); job['priority'] = max(job.get('priority', 500), 100)"
    skyiac.write("rules.py", f"class Floor:\n  def validate_and_mutate(self, request): {floor}")
    config = skyiac.cwd / skyiac.write("user.yaml", policy)
    user = skyiac.but(env={"PYTHONPATH": str(skyiac.cwd), "SKYIAC_USER_CONFIG": str(config)})
    assert "100" in user("reprioritize", "c", 1, 0, code=1).err
    assert user.json("reprioritize", "c", 1, 200)["priority"] == 200
