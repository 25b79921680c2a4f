"""Routes and settings change while requests flow."""

import sys
import threading
from contextlib import contextmanager

import pytest
import requests

from tests.support.proxies import arrived, both_ways, certificate
from tests.support.waiting import eventually


@contextmanager
def steady_load(front, threads, **options):
    """Two clients that keep their connections, and two that do not. Each request must be answered."""
    done, sent = threading.Event(), []

    def keep_asking(session):
        while not done.is_set():
            sent.append(front.post(session=session, **options).raise_for_status())

    with requests.Session() as first, requests.Session() as second:
        clients = [threads.submit(keep_asking, session) for session in (first, second, requests, requests)]
        try:
            yield sent
        finally:
            done.set()
            for client in clients:
                client.result()


@both_ways
def test_replicas_are_replaced_and_drained_with_no_request_lost(front, start, threads):
    old, new = start(2)
    front.serve(old.route())
    lines = front.post("/stream", stream=True).iter_lines(None)
    assert next(lines) == b"first"

    with steady_load(front, threads) as sent:
        front.serve(old.route(), new.route(traffic="standby"))
        assert new.requests == []

        front.push(routes=(old.route(traffic="draining"), new.route()))
        front.until(lambda report: report.replicas[1].in_flight == 1)
        served = len(old.requests)
        old.released.set()
        assert list(lines) == [b"last"]
        front.until(lambda report: report.replicas[1].in_flight == 0)
        old.kill()
        assert list(front.push(routes=(new.route(),)).replicas) == [2]

    assert len(old.requests) == served
    assert arrived([old, new]) == len(sent) + 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can make new connections wait")
@pytest.mark.parametrize("has_tls", [False, pytest.param(True, marks=pytest.mark.full)])
def test_new_settings_drop_no_request_and_cut_no_stream(front, start, threads, tmp_path, has_tls):
    (replica,) = start(1)
    front.serve(replica.route(), tls=certificate(tmp_path / "own.pem") if has_tls else None)
    options = {"verify": tmp_path / "own.pem", "headers": {"Authorization": "Bearer new"}}
    lines = front.post("/stream", stream=True, **options).iter_lines(None)
    assert next(lines) == b"first"

    with steady_load(front, threads, **options) as sent:
        for change in ({"token": "new"}, {"balancing": "round_robin"}):
            before = len(sent)
            eventually(lambda: len(sent) > before + 20)  # noqa: B023
            assert front.push(**change).problem is None

    assert front.get(verify=options["verify"]).status_code == 401
    assert front.report().replicas[1].in_flight == 1
    replica.released.set()
    assert list(lines) == [b"last"]
    assert len(replica.requests) == len(sent) + 1


@pytest.mark.full
def test_a_port_that_is_taken_is_reported_and_the_old_one_comes_back(front, start):
    (replica,) = start(1)
    good, port = front.serve(replica.route()).revision, front.config.port

    report = front.push(port=replica.port)

    assert (report.revision, report.problem.endswith(f"port {replica.port}: Address already in use")) == (good, True)
    assert requests.get(f"http://127.0.0.1:{port}", timeout=30).text == "1"


@pytest.mark.full
def test_a_front_that_is_told_to_stop_lets_its_requests_end(front, proxy, start, threads):
    (replica,) = start(1)
    front.serve(replica.route())
    (held,) = front.hold(threads, [replica], 1)

    proxy.process.terminate()
    front.until(lambda report: report.revision is None)
    replica.released.set()

    assert held.result().text == "1"
    assert proxy.process.wait(30) == 0
