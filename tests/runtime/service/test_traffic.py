"""What happens to one request."""

import http.client
import random
import socket
import threading
from collections import Counter
from contextlib import closing

import pytest
import requests
from websockets.sync.client import connect
from websockets.sync.server import serve

from skyiac.client.service.messages import Probe, Route
from tests.support.proxies import PLACEHOLDERS, arrived, both_ways
from tests.support.waiting import eventually

BINARY = PLACEHOLDERS.encode() + random.Random(0).randbytes(100_000)
RARELY = Probe("/ready", interval=600)


@both_ways
def test_a_request_and_its_response_pass_as_they_are_and_a_stream_is_not_buffered(front, start):
    (replica,) = start(1)
    front.serve(replica.route())
    headers = {"X-Own": PLACEHOLDERS, "Authorization": "Bearer the app's", "X-Forwarded-For": "192.0.2.1"}

    assert front.request("PATCH", "/a%2Fb//c?d=%7Benv.HOME%7D", data=BINARY, headers=headers).text == "1"

    (seen,) = replica.requests
    assert (seen.method, seen.path, seen.body) == ("PATCH", "/a%2Fb//c?d=%7Benv.HOME%7D", BINARY)
    assert (seen.headers["X-Own"], seen.headers["Authorization"]) == (PLACEHOLDERS, "Bearer the app's")
    assert seen.headers["Host"] == f"localhost:{front.config.port}"
    assert seen.headers["X-Forwarded-For"].startswith("127.0.0.1")
    for body in (iter([BINARY, b"end"]), BINARY * 120 + b"end"):  # Too long, or not known to be short, to keep.
        assert front.post(data=body).ok
        assert replica.requests[-1].body.endswith(BINARY + b"end")
    lines = front.post("/stream", stream=True).iter_lines(None)
    assert next(lines) == b"first"
    replica.released.set()
    assert list(lines) == [b"last"]


@pytest.mark.full
@both_ways
def test_a_websocket_outlives_the_stream_timeout_a_new_config_and_its_route(front, start, gateway, has_gateways):
    def echo(connection):
        for message in connection:
            connection.send(message)

    def answer_probe(connection, request):
        return connection.respond(200, "") if request.path == "/ready" else None

    with serve(echo, "127.0.0.1", 0, process_request=answer_probe) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.socket.getsockname()[1]
        port = gateway(port).port if has_gateways else port
        front.serve(Route(9, f"127.0.0.1:{port}", RARELY, has_gateway=has_gateways), stream_timeout=0.3)
        with connect(f"ws://localhost:{front.config.port}", proxy=None) as client:
            client.send(BINARY)
            assert client.recv(30) == BINARY
            assert front.report().replicas[9].in_flight == 1

            front.serve(token="new")
            front.until(lambda report: sum(sample.seconds for sample in report.load) > 3)

            client.send("still there")
            assert client.recv(30) == "still there"


def test_least_load_fills_the_emptiest_replica(front, start, threads):
    replicas = first, second, third = start(3)
    front.serve(first.route())
    front.hold(threads, replicas, 2)
    front.serve(first.route(weight=9), second.route(), third.route())

    front.hold(threads, replicas, 4)

    assert [len(each.requests) for each in replicas] == [2, 2, 2]
    assert {number: each.in_flight for number, each in front.report().replicas.items()} == {1: 2, 2: 2, 3: 2}


@pytest.mark.full
def test_round_robin_takes_turns_whatever_the_load(front, start, threads):
    replicas = start(3)
    front.serve(*(each.route() for each in replicas), balancing="round_robin")
    front.hold(threads, replicas, 1)

    answers = [front.get().text for _ in range(9)]

    assert sorted(answers[:3]) == ["1", "2", "3"]
    assert answers == answers[:3] * 3


@pytest.mark.full
def test_instance_aware_load_is_in_the_ratio_of_the_weights(front, start, threads):
    replicas = fast, slow = start(2)
    front.serve(fast.route(weight=7.5), slow.route(weight=2.5), balancing="instance_aware_least_load")

    front.hold(threads, replicas, 8)

    assert {number: each.in_flight for number, each in front.report().replicas.items()} == {1: 6, 2: 2}


@both_ways
def test_a_request_that_reached_no_server_is_tried_on_another(front, start, threads):
    dead, alive = start(2)
    front.serve(dead.route(probe=RARELY), alive.route(), balancing="round_robin")
    dead.kill()

    responses = threads.map(lambda _: front.post(data=BINARY), range(6))

    assert [each.text for each in responses] == ["2"] * 6
    assert [each.body == BINARY for each in alive.requests] == [True] * 6
    report = front.until(lambda report: not report.replicas[1].is_ready)
    assert report.replicas[1].problem == "its server does not listen"
    assert sum(sample.requests for sample in report.load) == 6
    dead.start()
    eventually(lambda: front.get().text == "1")


@pytest.mark.full
@pytest.mark.parametrize("has_gateways", [True])
def test_a_request_to_a_dead_gateway_is_tried_on_another_whatever_its_size(front, start):
    dead, alive = start(2)
    front.serve(dead.route(probe=RARELY), alive.route(), balancing="round_robin")
    dead.gateway.kill()
    eventually(lambda: socket.socket().connect_ex(("127.0.0.1", dead.gateway.port)))

    assert [front.post(data=iter([BINARY])).text for _ in range(2)] == ["2", "2"]
    assert [each.body == BINARY for each in alive.requests] == [True, True]


@both_ways
def test_a_request_that_reached_a_server_is_never_repeated(front, start, threads):
    replicas = start(2)
    front.serve(*(each.route() for each in replicas))

    for status, body in {200: "text", 500: "", 503: iter([b"text"]), 521: "text"}.items():
        assert front.get(f"/status/{status}").status_code == status
        assert front.post("/drop", body).status_code == 502
    (held,) = front.hold(threads, replicas, 1)
    next(each for each in replicas if each.requests and each.requests[-1].path == "/hold").kill()

    assert (held.result().status_code, held.result().text) == (502, "The replica did not answer.\n")
    assert arrived(replicas) == 9


@pytest.mark.full
def test_a_silent_replica_times_out_before_its_response_and_within_it(front, start):
    (replica,) = start(1)
    front.serve(replica.route(), stream_timeout=0.3)

    assert front.post("/hold").status_code == 504
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        front.post("/stream")
    assert Counter(each.path for each in replica.requests) == {"/hold": 1, "/stream": 1}


@both_ways
def test_requests_wait_for_a_replica_even_across_a_new_config(front, start, threads):
    (replica,) = start(1)
    front.serve()
    waiting = [threads.submit(front.post, data=body) for body in (BINARY, iter([BINARY]))]
    with closing(http.client.HTTPConnection("127.0.0.1", front.config.port)) as impatient:
        impatient.request("POST", "/", "never mind")
        report = front.until(lambda report: report.waiting == 3)
        assert sum(sample.requests for sample in report.load) == 3
    front.until(lambda report: report.waiting == 2)
    front.push(stream_timeout=60)
    front.until(lambda report: report.waiting == 2)

    front.push(routes=(replica.route(),))

    assert [each.result().text for each in waiting] == ["1", "1"]
    assert [each.body == BINARY for each in replica.requests] == [True, True]
    assert front.report().waiting == 0


@pytest.mark.full
def test_a_request_waits_only_for_the_stated_time(front):
    front.serve(queue_timeout=1.5)

    response = front.post()

    assert (response.status_code, response.text) == (503, "No replica is ready.\n")
    assert response.headers["Retry-After"] == "1"
    assert response.elapsed.total_seconds() >= 1.5
