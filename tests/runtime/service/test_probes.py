"""Readiness, and the figures that a front reports."""

import http.client
import os
import signal
from contextlib import closing

import pytest

from skyiac.client.service.messages import Probe
from tests.support.proxies import PLACEHOLDERS, both_ways
from tests.support.waiting import eventually


@both_ways
def test_a_probe_sends_its_path_body_and_headers_and_only_200_passes(front, proxy, start):
    (replica,) = start(1)
    replica.status = 204
    body = f'{{"prompt": "secret é {PLACEHOLDERS}"}}'
    probe = Probe("/ready?a=b c&d={env.HOME}\r\nX: y", body, {"Authorization": f"secret {PLACEHOLDERS}"}, interval=0.1)

    front.push(routes=(replica.route(probe=probe),))

    health = front.until(lambda report: report.replicas[1].problem).replicas[1]
    assert (health.is_ready, health.has_been_ready, health.problem) == (False, False, "its probe got status 204")
    seen = replica.probes[0]
    assert (seen.method, seen.body.decode()) == ("POST", body)
    assert seen.path == "/ready?a=b%20c&d=%7Benv.HOME%7D%0D%0AX:%20y"
    assert seen.headers["Authorization"] == probe.headers["Authorization"]
    assert seen.headers["Content-Type"] == "application/json"
    replica.status = 200
    front.until(lambda report: report.replicas[1].is_ready)
    replica.status = 503
    health = front.until(lambda report: not report.replicas[1].is_ready).replicas[1]
    assert (health.has_been_ready, health.problem) == (True, "its probe got status 503")
    assert "secret" not in proxy.log.read_text()


@pytest.mark.full
def test_a_replica_that_fails_its_probe_gets_no_request_and_fills_no_log(front, proxy, start):
    sick, well = start(2)
    front.serve(sick.route(), well.route(), balancing="round_robin")
    sick.status = 500
    front.until(lambda report: not report.replicas[1].is_ready)
    probed = len(sick.probes)

    eventually(lambda: len(sick.probes) > probed + 5)

    assert [front.get().text for _ in range(4)] == ["2"] * 4
    assert proxy.log.read_text().splitlines()[2:] == ["replica 1 is not ready: its probe got status 500"]


@pytest.mark.full
def test_a_probe_has_a_timeout_and_an_interval_and_shows_no_header_that_it_cannot_send(front, start):
    slow, rare, wrong = start(3)
    probes = Probe("/ready/hold", timeout=0.2), Probe("/ready", interval=600), Probe(headers={"A": "secret\r\nB: c"})

    front.push(routes=tuple(each.route(probe=probe) for each, probe in zip((slow, rare, wrong), probes, strict=True)))

    eventually(lambda: len(slow.probes) >= 3)
    assert [each.problem for each in front.report().replicas.values()] == [
        "it did not answer within 0.2 s",
        None,
        "its probe has a header that HTTP does not allow",
    ]
    assert [(each.method, each.body) for each in rare.probes] == [("GET", b"")]
    assert rare.requests == wrong.requests == []


@pytest.mark.full
@pytest.mark.parametrize("has_gateways", [True])
def test_a_replica_whose_machine_falls_silent_is_noticed_between_probes(front, start):
    (replica,) = start(1)
    front.serve(replica.route(probe=Probe("/ready", interval=600)))

    os.killpg(replica.gateway.process.pid, signal.SIGSTOP)
    front.until(lambda report: not report.replicas[1].is_ready)
    os.killpg(replica.gateway.process.pid, signal.SIGCONT)

    front.until(lambda report: report.replicas[1].is_ready)


def test_the_load_counts_each_request_once_and_those_in_flight(front, start, threads):
    def total(report):
        return sum(sample.requests for sample in report.load)

    (replica,) = start(1)
    front.serve(replica.route())
    for _ in range(5):
        front.get()
    for _ in range(3):  # Caddy's own count of requests lacks a stream that its client leaves.
        with closing(http.client.HTTPConnection("127.0.0.1", front.config.port)) as client:
            client.request("GET", "/stream")
            assert client.getresponse().readline() == b"first\n"
    assert total(front.until(lambda report: report.replicas[1].in_flight == 0)) == 8

    held = front.hold(threads, [replica], 2)

    report = front.until(lambda report: report.load[-1].in_flight == 2)
    assert (total(report), report.waiting) == (10, 0)
    replica.released.set()
    assert [each.result().text for each in held] == ["1", "1"]
    assert total(front.until(lambda report: report.replicas[1].in_flight == 0)) == 10
