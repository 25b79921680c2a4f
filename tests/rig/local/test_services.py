"""What the contract's scenario for services leaves out, since it is the same on every target."""

import signal
import socket

import pytest
import requests

from tests.support.cli import local_task
from tests.support.proxies import certificate
from tests.support.services import Load, replicas_of, write_service

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]


def test_a_blue_green_update_of_replicas_with_two_nodes_moves_all_traffic_at_once(skyiac):
    run = '[ "$SKYPILOT_NODE_RANK" = 0 ] || exec sleep 1000; python3 server.py $SKYIAC_SERVICE_PORT'
    task, keys = local_task("web", num_nodes=2, run=run), {"replicas": 2, "update": "blue_green"}
    url = skyiac("up", write_service(skyiac, task, "one", **keys), "-y").out.strip()
    load = Load(url, skyiac("status", "web", "--token").out.strip())
    assert len(skyiac.node_directories()) == 5

    with load.steady():
        skyiac("up", write_service(skyiac, task, "two", **keys), "-y")
        load.await_replicas(2)

    assert (load.errors, replicas_of(skyiac, "web")) == ([], {3: (2, "READY"), 4: (2, "READY")})
    first_new = next(at for at, each in enumerate(load.answers()) if each["says"] == "two")
    assert {each["says"] for each in load.answers()[first_new + 20 :]} == {"two"}  # Those in flight end first.
    skyiac("down", "web", "-y")
    assert skyiac.node_directories() == []


def test_an_update_for_which_a_limit_leaves_no_room_is_rolled_back(skyiac):
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 2}}})
    url = skyiac("up", write_service(skyiac, local_task("web"), "one"), "-y").out.strip()

    failed = skyiac("up", write_service(skyiac, local_task("web"), "two"), "-y", code=1)

    assert "rolled back to version 1: too few replicas could be launched" in failed.err
    assert Load(url, skyiac("status", "web", "--token").out.strip()).post().answer["says"] == "one"
    assert replicas_of(skyiac, "web") == {1: (1, "READY")}
    by_controller = {(e["command"], e["stack"]) for e in skyiac.json("history", "web") if e["user"] == "controller"}
    assert {("add replica", "web.1"), ("launch", "web.1"), ("rollback", "web")} <= by_controller


def test_a_port_that_is_in_use_is_named_with_its_fix(skyiac):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        file = write_service(skyiac, local_task("web"), load_balancer={"port": taken.getsockname()[1]})

        assert "free its port" in skyiac("up", file, "-y", code=1).err

    skyiac("up", file, "-y")
    assert list(replicas_of(skyiac, "web").values()) == [(1, "READY")]


def test_a_new_token_and_certificate_take_effect_and_replace_no_replica(skyiac):
    def up(token):
        (skyiac.cwd / "key.pem").write_text(certificate(skyiac.cwd / "cert.pem"))
        file = write_service(skyiac, local_task("web"), tls={"keyfile": "key.pem", "certfile": "cert.pem"})
        return skyiac("up", file, "-y", "--secret", f"SKYIAC_SERVICE_TOKEN={token}").out.strip()

    def status_for(token):
        headers, trusted = {"Authorization": f"Bearer {token}"}, str(skyiac.cwd / "cert.pem")
        return requests.get(
            url.replace("127.0.0.1", "localhost"), headers=headers, verify=trusted, timeout=30
        ).status_code

    old, new = "old-token-of-some-length", "new-token-of-some-length"
    url = up(old)
    assert (url.startswith("https://"), status_for(old), status_for(new)) == (True, 200, 401)

    assert up(new) == url

    assert (status_for(old), status_for(new), replicas_of(skyiac, "web")) == (401, 200, {1: (1, "READY")})


def test_an_interrupted_update_is_finished_by_the_same_up_and_down_replaces_one_replica(skyiac):
    skyiac("up", write_service(skyiac, local_task("web"), "one"), "-y")
    with skyiac.start("up", file := write_service(skyiac, local_task("web"), "two"), "-y") as up:
        next(line for line in up.stderr if "web.2" in line)
        up.send_signal(signal.SIGINT)
        up.communicate()

    skyiac("up", file, "-y")
    ((number, state),) = replicas_of(skyiac, "web").items()
    assert state == (2, "READY")

    skyiac("down", f"web.{number}", "-y")
    skyiac("up", file, "-y")
    assert (replicas_of(skyiac, "web"), len(skyiac.node_directories())) == ({number + 1: (2, "READY")}, 2)


def test_no_service_runs_the_file_as_one_cluster(skyiac):
    file = write_service(skyiac, local_task("web", run="echo plain"))

    assert skyiac("up", file, "-y", "--no-service").out == "plain\n"
    assert "service-as-task" in skyiac("up", file, "-y").err
