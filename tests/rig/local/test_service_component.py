"""`Service` under the stock `pulumi` CLI, with no controller."""

import shutil

import pytest
import requests

import skyiac as api
from tests.support.cli import files_holding, local_task
from tests.support.pages import ROOT, blocks
from tests.support.services import Load, write_service

PROGRAM = """
    import pulumi
    from skyiac.components import Service

    service = Service("web", task="service.yaml", secrets={"KEY": pulumi.Config().require_secret("key")})
    for name in ("endpoint", "token", "connections"):
        pulumi.export(name, getattr(service, name))
"""


@pytest.fixture
def user(skyiac):
    shutil.copytree(ROOT / "stacks/pulumi-service", skyiac.cwd, dirs_exist_ok=True)
    (skyiac.home / "state").mkdir(parents=True)
    user = skyiac.but(env={"PULUMI_CONFIG_PASSPHRASE": "example"})
    user.pulumi("stack", "init", "dev")
    return user


def outputs_of(user):
    return user.pulumi("stack", "output", "--json", "--show-secrets").json


def test_the_example_serves_to_whoever_has_its_token(user):
    user.pulumi("config", "set", "replicas", "1")
    up = user.pulumi("up", "--yes")

    outputs = outputs_of(user)
    answer = requests.get(outputs["endpoint"], headers={"Authorization": f"Bearer {outputs['token']}"}, timeout=30)
    assert "Hello from a replica" in answer.text
    assert requests.get(outputs["endpoint"], timeout=30).status_code == 401
    assert outputs["token"] not in up.text
    assert not files_holding(outputs["token"], user.home / "state", user.cwd)
    assert "web-1-head" in up.out.partition("Updating")[0]  # The preview has the replicas too.


@pytest.mark.full
def test_updates_drop_no_request(user):
    def apply(says, replicas=2, code=0, **keys):
        write_service(user, local_task("web", **keys), says, replicas=replicas)
        return user.pulumi("up", "--yes", "--skip-preview", code=code)

    def serving(count):
        return {number: answer["says"] for number, answer in load.await_replicas(count).items()}

    user.write("__main__.py", PROGRAM)
    user.pulumi("config", "set", "--secret", "key", "canary-one")
    apply("one")
    first = outputs_of(user)
    load = Load(first["endpoint"], first["token"])
    user.pulumi("preview", "--refresh", "--expect-no-changes")

    with load.steady():
        assert serving(2) == {1: "one", 2: "one"}

        failed = apply("bad", run="echo no such model for $SKYIAC_SERVICE_PORT; exit 1", code=None)
        assert failed.code != 0
        assert "did not get ready" in failed.text
        assert "| no such model" in failed.text
        assert serving(2) == {1: "one", 2: "one"}

        apply("two")  # The failed replicas take it, so no third set is paid for.
        before = load.await_replicas(2)
        assert serving(2) == {3: "two", 4: "two"}
        assert len(user.node_directories()) == 3

        apply("two", replicas=1)
        assert load.await_replicas(1)[3]["pid"] == before[3]["pid"]
        assert len(user.node_directories()) == 2

        user.pulumi("config", "set", "--secret", "key", "canary-two")
        assert "web-5-head" in user.pulumi("preview").out
        apply("two", replicas=1)
        assert serving(1) == {5: "two"}

    assert load.errors == []
    last = outputs_of(user)
    assert (last["endpoint"], last["token"]) == (first["endpoint"], first["token"])
    with api.connect(last["connections"]["5"]) as queue:
        assert [job.status for job in queue.jobs()] == [api.JobStatus.RUNNING]
    assert not files_holding("canary-", user.home / "state")
    user.pulumi("destroy", "--yes", "--skip-preview")
    assert user.node_directories() == []


@pytest.mark.full
def test_the_program_in_the_docs_is_refused_a_file_that_needs_the_controller(user):
    user.write("__main__.py", blocks("docs/pulumi-and-python.md", "python")[1])
    user.pulumi("config", "set", "--secret", "hf_token", "canary")
    policy = {"min_replicas": 1, "max_replicas": 2, "target_qps_per_replica": 1}
    user.write("chat.yaml", (user.cwd / write_service(user, local_task("web"), replica_policy=policy)).read_text())

    refused = user.pulumi("preview", code=None)

    assert "chat.yaml:" in refused.text
    assert "no controller scales" in refused.text
    assert "Traceback" not in refused.text
