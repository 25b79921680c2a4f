"""The real `skyiac dashboard`, and plain HTTP to it."""

import http.client
import json
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import Popen
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass(frozen=True)
class Dashboard:
    address: str
    process: Popen

    @property
    def port(self):
        return urlsplit(self.address).port

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def token(self):
        return self.address.partition("?token=")[2]

    def request(self, path, method="GET", body=None, **headers):
        """With these headers alone."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode(errors="replace"))
        finally:
            connection.close()

    def get(self, path):
        return self.request(path, Authorization=f"Bearer {self.token}")

    def post(self, path, body=None):
        return self.request(path, "POST", json.dumps(body), Authorization=f"Bearer {self.token}")


@contextmanager
def running_dashboard(skyiac, *flags, env=None):
    """Fails unless Ctrl-C ends it cleanly, with no complaint on the way."""
    process = skyiac.start("dashboard", *(flags or ("--no-open", "--port", 0)), env=env)
    try:
        address = process.stdout.readline().strip()
        assert address, process.stderr.read()
        yield Dashboard(address, process)
    finally:
        process.send_signal(signal.SIGINT)
        _, complaints = process.communicate()
    assert (process.returncode, len(complaints.splitlines())) == (0, 1), complaints
