"""Steps in the life of a service, on any target. All but the first run under steady load."""

import os
import signal
import time

import requests

from skyiac.compiler.roles import physical_name
from skyiac.compiler.service_secrets import FRONT_IDENTITY
from skyiac.deploy.clusters.connection import open_store
from skyiac.deploy.services.record import read_secrets
from skyiac.runtime.service.files import pem_blocks
from skyiac.state.backend import Kind, StackId
from tests.support.controller import holder_of, with_controller
from tests.support.services import CLIENTS, Load, replicas_of, write_service
from tests.support.waiting import eventually

NAME = "web"


def a_service_drops_no_request(skyiac, target, *, with_faults):
    task, count = target.task(NAME), 2 if with_faults else 1
    load = up_returns_when_the_replicas_are_ready(skyiac, task, count)
    with load.steady():
        a_rolling_update_keeps_the_endpoint(skyiac, task, load, count)
        a_rotation_keeps_the_replicas_and_the_token(skyiac, load, count)
        if with_faults:
            a_bad_version_is_rolled_back(skyiac, task, load)
            a_killed_controller_leaves_an_update_for_the_next(skyiac, task, load)
            a_killed_server_is_restarted_with_no_controller(skyiac, load)
            a_lost_replica_costs_only_what_it_had(target, load)
    skyiac("down", NAME, "-y")
    assert skyiac.clusters() == {}
    assert "serving one" in skyiac("logs", NAME, "--replica", 1, code=None).out


def up_returns_when_the_replicas_are_ready(skyiac, task, count):
    up = skyiac("up", write_service(skyiac, task, replicas=count), "-y")

    load = Load(up.out.strip(), skyiac("status", NAME, "--token").out.strip())
    assert load.token not in up.text
    assert requests.get(load.url, timeout=30).status_code == 401
    assert load.post().answer["says"] == "one"
    assert list(replicas_of(skyiac, NAME).values()) == [(1, "READY")] * count
    assert skyiac.changes("service.yaml") == []
    return load


def a_rolling_update_keeps_the_endpoint(skyiac, task, load, count):
    edited = write_service(skyiac, task, "two", replicas=count)
    assert skyiac.changes(edited)

    assert skyiac("up", edited, "-y").out.strip() == load.url

    assert list(replicas_of(skyiac, NAME).values()) == [(2, "READY")] * count
    assert {each["says"] for each in load.await_replicas(count).values()} == {"two"}
    assert load.errors == [], f"{load.errors}\n{skyiac('logs', NAME, '--no-follow', code=None).out}"


def a_rotation_keeps_the_replicas_and_the_token(skyiac, load, count):
    def identity():
        return read_secrets(store := open_store(skyiac.cwd), store.read(StackId(Kind.CLUSTER, NAME)))[FRONT_IDENTITY]

    replicas, before = replicas_of(skyiac, NAME), identity()

    assert skyiac.json("state", "rotate", "-y")["waiting"] == []

    assert not set(pem_blocks(before)) & set(pem_blocks(identity()))
    load.await_replicas(count)
    assert (replicas_of(skyiac, NAME), load.errors) == (replicas, [])


def a_bad_version_is_rolled_back(skyiac, task, load):
    bad, began = task | {"run": "echo cannot load the model on $SKYIAC_SERVICE_PORT; exit 1"}, time.monotonic()

    failed = skyiac("up", write_service(skyiac, bad, "bad", replicas=2), "-y", code=1)

    assert "rolled back to version 2" in failed.err
    assert "| cannot load the model" in failed.err
    assert replicas_of(skyiac, NAME) == {3: (2, "READY"), 4: (2, "READY")}, failed.err
    assert {each["says"] for each in load.answers(began)} == {"two"}
    assert load.errors == []
    assert skyiac.changes(write_service(skyiac, task, "two", replicas=2)) == []


def a_killed_controller_leaves_an_update_for_the_next(skyiac, task, load):
    skyiac = with_controller(skyiac)
    try:
        skyiac("up", write_service(skyiac, task, "four", replicas=2), "-y", "-d")
        eventually(lambda: (4, "PROVISIONING") in replicas_of(skyiac, NAME).values(), timeout=180)
        os.kill(holder_of(skyiac)["pid"], signal.SIGKILL)
        load.await_replicas(2)

        skyiac("controller", "start")

        eventually(lambda: list(replicas_of(skyiac, NAME).values()) == [(4, "READY")] * 2, 400, longest_pause=2)
    finally:
        skyiac("controller", "stop")
    assert {each["says"] for each in load.await_replicas(2).values()} == {"four"}
    assert load.errors == []


def a_killed_server_is_restarted_with_no_controller(skyiac, load):
    victim = min(load.await_replicas(2).values(), key=lambda each: each["replica"])

    skyiac("ssh", NAME, "--replica", victim["replica"], "--", "kill", "-9", victim["pid"])
    killed_at = time.monotonic()

    eventually(lambda: victim["replica"] in {each["replica"] for each in load.answers(killed_at)}, timeout=180)
    assert [each for each in load.errors if each.began > killed_at] == []
    assert len(load.errors) <= CLIENTS  # At most what each client had in flight there.


def a_lost_replica_costs_only_what_it_had(target, load):
    victim, earlier_errors = min(load.await_replicas(2)), len(load.errors)

    target.delete_head(physical_name(NAME, victim))
    lost_at = time.monotonic()

    eventually(lambda: len(load.answers(lost_at)) > 100, timeout=180)
    assert [each for each in load.errors if each.began > lost_at] == []
    assert len(load.errors) - earlier_errors <= CLIENTS
