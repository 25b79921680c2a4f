"""What the contract's scenario for services leaves out, since it is the same on every target."""

import socket

import pytest

from tests.support.cli import local_task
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


def test_a_port_that_is_in_use_is_named_with_its_fix(skyiac):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        file = write_service(skyiac, local_task("web"), load_balancer={"port": taken.getsockname()[1]})

        assert "free its port" in skyiac("up", file, "-y", code=1).err

    skyiac("up", file, "-y")
    assert list(replicas_of(skyiac, "web").values()) == [(1, "READY")]
