"""A server to deploy as a service, and clients that keep it under load."""

import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import requests

from tests.support.waiting import eventually

CLIENTS = 4
SERVER = """\
import json, os, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.answer("")

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        time.sleep(0.2)  # So that requests are in flight at any moment.
        self.answer(sent)

    def answer(self, sent):
        replica = int(os.environ["SKYPILOT_SERVE_REPLICA_ID"])
        body = json.dumps({"says": open("greeting.txt").read(), "replica": replica, "pid": os.getpid(), "got": sent})
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass

print("serving", open("greeting.txt").read(), flush=True)
ThreadingHTTPServer(("", int(os.environ["SKYIAC_SERVICE_PORT"])), Handler).serve_forever()
"""
PULUMI_PROGRAM = """
    import pulumi
    from skyiac.components import Service

    service = Service("web", task="service.yaml")
    pulumi.export("endpoint", service.endpoint)
    pulumi.export("token", service.token)
"""


def write_service(skyiac, task, says="one", **service):
    """Gives the file's name. `task` may have a `run` of its own."""
    skyiac.write("code/server.py", SERVER)
    skyiac.write("code/greeting.txt", says)
    keys = {"workdir": "code", "run": "python3 server.py $SKYIAC_SERVICE_PORT", **task}
    keys["resources"] = {**task["resources"], "ports": 8080}
    return skyiac.write("service.yaml", keys | {"service": {"readiness_probe": "/", **service}})


def replicas_of(skyiac, name):
    """Without `--refresh`, a busy machine's would be `UNKNOWN`."""
    replicas = skyiac.clusters("--refresh")[name]["replicas"]
    return {each["id"]: (each["version"], each["status"]) for each in replicas}


@dataclass(frozen=True)
class Outcome:
    began: float
    answer: dict | None
    error: str | None = None


@dataclass
class Load:
    url: str
    token: str
    outcomes: list = field(default_factory=list)

    def post(self, session=requests):
        began, sent = time.monotonic(), f"request {len(self.outcomes)}"
        try:
            response = session.post(self.url, sent, headers={"Authorization": f"Bearer {self.token}"}, timeout=600)
            response.raise_for_status()
            assert response.json()["got"] == sent
            outcome = Outcome(began, response.json())
        except (requests.RequestException, AssertionError) as error:
            outcome = Outcome(began, None, repr(error))
        self.outcomes.append(outcome)
        return outcome

    @contextmanager
    def steady(self):
        done = threading.Event()

        def keep_asking():
            with requests.Session() as session:
                while not done.is_set():
                    done.wait(0.2 if self.post(session).error else 0)

        threads = [threading.Thread(target=keep_asking) for _ in range(CLIENTS)]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            done.set()
            for thread in threads:
                thread.join()

    @property
    def errors(self):
        return [each for each in self.outcomes if each.error]

    def answers(self, since=0):
        return [each.answer for each in self.outcomes if each.answer and each.began >= since]

    def await_replicas(self, count, timeout=300):
        """Gives a new answer of each of that many replicas, by id."""
        now = time.monotonic()
        eventually(lambda: len({each["replica"] for each in self.answers(now)}) >= count, timeout)
        return {each["replica"]: each for each in self.answers(now)}
