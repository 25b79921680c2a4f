from dataclasses import replace

import pytest

from skyiac.compiler.plan import Cost, JobPlan, Placement, Plan
from skyiac.deploy.backend import Kind, StackId
from skyiac.deploy.record import Owner, Record
from skyiac.deploy.state import StackState
from skyiac.deploy.watching.needs import Launch
from skyiac.tokens import RECORD
from tests.support.agents import Gate
from tests.support.lifetime import await_mark, lines_of, lose, nodes_of
from tests.support.waiting import eventually


def test_a_lost_head_is_replaced_once_from_the_stored_plan_and_a_finished_one_is_not(skyiac, tmp_path):
    runs, gate = tmp_path / "runs", Gate(tmp_path / "gate")
    skyiac.write("code/train.sh", f'echo "$SKYPILOT_TASK_ID $TOKEN" >>{runs}; {gate.wait}')
    file = {"resources": {"infra": "local"}, "workdir": "code", "secrets": {"TOKEN": None}, "run": "bash train.sh"}
    skyiac("up", skyiac.write("train.yaml", file), "-y", "-d", "--secret", "TOKEN=s3cret")
    (skyiac.cwd / "train.yaml").unlink()
    await_mark(skyiac, "train", "busy")
    (first,) = eventually(lambda: lines_of(runs))
    lose(*nodes_of(skyiac, "train"))

    skyiac.write("code/unreviewed.py", "")
    assert "need the task's files as they were applied" in skyiac("watch", "--once", code=1).out
    (skyiac.cwd / "code/unreviewed.py").unlink()
    elsewhere = skyiac.but(cwd=tmp_path)
    said = "".join(watch.communicate()[0] for watch in [elsewhere.start("watch", "--once") for _ in range(2)])

    assert said.count("it is up on local") == 1
    assert "the rest of the queue is gone" in said
    gate.open()
    skyiac("wait", "train")
    assert lines_of(runs) == [first, first]
    assert first.endswith("_train_1 s3cret")

    await_mark(skyiac, "train", "SUCCEEDED")
    lose(*nodes_of(skyiac, "train"))
    assert "after its jobs had ended" in skyiac("watch", "--once").out
    assert nodes_of(skyiac, "train") == []


def test_up_recovers_its_own_cluster_while_it_follows(skyiac, tmp_path):
    runs, gate = tmp_path / "runs", Gate(tmp_path / "gate")
    skyiac.write("train.yaml", {"resources": {"infra": "local"}, "run": f"echo >>{runs}; echo hello; {gate.wait}"})
    up = skyiac.start("up", "train.yaml", "-y")
    assert up.stdout.readline() == "hello\n"

    lose(*nodes_of(skyiac, "train"))
    assert up.stdout.readline() == "hello\n"
    gate.open()

    _, err = up.communicate()
    assert (up.returncode, len(lines_of(runs))) == (0, 2), err
    assert "train-head was lost" in err


def need(name, priority=500, *, gpu="H100", cloud="gcp", attempts=0, fallbacks=()):
    plan = Plan(
        name=name,
        physical_name=name,
        cost=Cost(),
        infrastructure={},
        placement=Placement(cloud=cloud, accelerators={gpu: 8}),
        jobs=(JobPlan(priority=priority),),
    )
    record = Record("run", "label", Owner("user", ""), "", "", [], plan.to_json())
    record = replace(record, attempts=attempts, tried_at=1000, fallbacks=[each.plan.to_json() for each in fallbacks])
    state = StackState(
        StackId(Kind.CLUSTER, name), {"resources": [{"type": RECORD, "inputs": {"record": record.to_text()}}]}
    )
    return Launch(state, plan, "")


def test_only_a_more_urgent_cluster_that_may_want_the_same_nodes_goes_ahead():
    urgent, movable = need("urgent", 100), need("movable", 200, cloud="nebius", fallbacks=[need("movable")])
    bystanders = [need("equal"), need("later", 900), need("small", 0, gpu="L4"), need("away", 0, cloud="nebius")]

    assert need("own").first_ahead(bystanders) is None
    assert need("own").first_ahead([*bystanders, movable]) == movable
    assert need("own").first_ahead([movable, urgent]) == urgent


@pytest.mark.parametrize(
    ("attempts", "now", "left"),
    [(0, 1000, 0), (1, 1005, 10), (1, 1015, 0), (3, 1000, 60), (10_000, 1000, 300), (1, 0, 0)],
)
def test_backoff_doubles_up_to_five_minutes_and_bears_a_wrong_clock(attempts, now, left):
    assert need("own", attempts=attempts).backoff_left(now) == left
