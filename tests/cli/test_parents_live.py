"""The commands on a real service and a real job group on this machine."""

import pytest

import skyiac as api
from tests.support.agents import Gate
from tests.support.cli import local_task
from tests.support.services import Load, replicas_of, write_service
from tests.support.waiting import eventually

pytestmark = pytest.mark.full


def test_a_service_from_up_to_a_killed_down(skyiac):
    url = skyiac("up", write_service(skyiac, local_task("shop")), "-y").out.strip()

    (service,) = api.status(directory=skyiac.cwd)
    assert (service.service_status, service.endpoint) == ("READY", url)
    assert skyiac("status", "--endpoint", "shop", env={"SKYIAC_PULUMI": "/no/such/engine"}).out == f"{url}\n"
    assert Load(url, api.service_token("shop", directory=skyiac.cwd)).post().answer["says"] == "one"
    assert "--replica ID" in skyiac("logs", "shop", "--no-follow", code=101).err
    assert skyiac("ssh", "shop", "--replica", 1, "--", "echo $SKYPILOT_SERVE_REPLICA_ID").out == "1\n"
    assert skyiac("drift", "shop").out == "No drift.\n"
    other = skyiac.write("other.yaml", local_task("other", run="true"))
    for name in ("shop.1", "shop.2"):
        assert "belongs to a replica of the service shop" in skyiac("up", other, "-c", name, "-y", code=1).err

    with skyiac.start("down", "shop", "-y") as down:
        next(line for line in down.stderr if "deleting" in line)
        down.kill()
    assert replicas_of(skyiac, "shop") in ({1: (1, "SHUTTING_DOWN")}, {})
    assert skyiac.clusters()["shop"]["service_status"] == "SHUTTING_DOWN"
    api.down("shop", directory=skyiac.cwd)

    assert (skyiac.clusters(), skyiac.node_directories()) == ({}, [])
    assert "deleted already" in skyiac("down", "shop", "-y").err
    assert {job["cluster"] for job in skyiac.json("jobs", "shop")} == {"shop", "shop.1"}
    assert "serving one" in skyiac("logs", "shop", "--replica", 1, code=None).out
    assert [each["status"] for each in skyiac.json("cost")["services"]] == ["ENDED"]


def test_a_job_group_by_its_name(skyiac, tmp_path):
    tasks = (
        f"name: {task}\nresources: {{infra: local}}\nrun: echo I am the {task}; {Gate(tmp_path / 'never').wait}\n"
        for task in ("server", "client")
    )
    header = "name: rl\nexecution: parallel\nprimary_tasks: [client]\n"
    skyiac("up", skyiac.write("rl.yaml", "---\n".join([header, *tasks])), "-y", "-d")
    lines = ["(server) I am the server", "(client) I am the client"]
    eventually(lambda: set(lines) <= set(skyiac("logs", "rl", "--no-follow", code=101).out.splitlines()), timeout=120)
    skyiac("wait", "rl", "--timeout", 0, code=101)
    other = skyiac.write("other.yaml", local_task("other", run="true"))
    assert "is a task of the job group rl" in skyiac("up", other, "-c", "rl.server", "-y", code=1).err

    assert skyiac.json("cancel", "rl", "--all") == {"members": {"rl.server": [1], "rl.client": [1]}}

    assert {job["cluster"] for job in skyiac.json("wait", "rl", code=103)} == {"rl.server", "rl.client"}
    assert set(lines) <= set(skyiac("logs", "rl", code=103).out.splitlines())
    assert "Deleted rl (with 2 tasks)." in skyiac("down", "rl", "-y").err
    assert {job["cluster"] for job in skyiac.json("jobs", "rl")} == {"rl.server", "rl.client"}
