"""A real front and real gateways on loopback, and servers to put behind them."""

import os
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import requests
from cryptography import x509

from skyiac.client.authority import self_signed
from skyiac.client.service import front
from skyiac.client.service.messages import FrontConfig, Probe, Route
from skyiac.runtime import binaries
from skyiac.runtime.service.gateway import IDENTITY_VARIABLE
from tests.support.agents import local_node
from tests.support.waiting import eventually

PROBE = Probe("/ready", interval=0.1)
PLACEHOLDERS = "{env.HOME} {http.request.host} {http.vars.body} \\{x\\} {"
"""What Caddy would expand if it took this for its own text."""
both_ways = pytest.mark.parametrize(
    "has_gateways", [pytest.param(True, id="gateways"), pytest.param(False, id="direct", marks=pytest.mark.full)]
)
_ROOT = Path(__file__).parents[2]


@cache
def caddy_path():
    path = binaries.find(binaries.CADDY, os.devnull, os.environ["PATH"])
    assert path, "tests never download Caddy: put it on PATH, as `./dev test` does"
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def certificate(path):
    """Writes a new certificate for localhost to `path`, and gives it with its key."""
    key, own = self_signed("localhost", x509.SubjectAlternativeName([x509.DNSName("localhost")]))
    path.write_text(own)
    return key + own


def arrived(replicas):
    return sum(len(replica.requests) for replica in replicas)


class Proxy:
    """The process of a builtin job, with no agent."""

    def __init__(self, root, *arguments, env=None):
        self.node = local_node(root)
        self.directory = Path(self.node.agent_dir)
        self.log = Path(root, "log")
        self.directory.mkdir(parents=True)
        (self.directory / "caddy").symlink_to(caddy_path())
        main = f"import sys; sys.path.append({str(_ROOT)!r}); from skyiac.runtime.__main__ import main; main()"
        command = [self.node.python, "-I", "-S", "-c", main, arguments[0], self.directory, *map(str, arguments[1:])]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command, cwd=self.directory, env=env, stdout=log, stderr=log, start_new_session=True
            )

    @property
    def caddy(self):
        (child,) = eventually(psutil.Process(self.process.pid).children)
        return child

    def kill(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Gateway(Proxy):
    def __init__(self, root, server_port, identity):
        self.port = free_port()
        super().__init__(root, "service-gateway", self.port, server_port, env={IDENTITY_VARIABLE: identity})
        eventually(lambda: "the gateway passes" in self.log.read_text() or self.process.poll() is not None)


class Front:
    """A client of the front on `node`."""

    def __init__(self, node, **config):
        self.node = node
        self.config = FrontConfig("0", free_port(), host="127.0.0.1", **config)

    @property
    def url(self):
        return f"{'https' if self.config.tls else 'http'}://localhost:{self.config.port}"

    def push(self, **changes):
        """Push a config, and give the report once the front's process runs."""
        self.config = replace(self.config, revision=str(int(self.config.revision) + 1), **changes)
        front.configure(self.node, self.config)
        return self.until(lambda report: "not running" not in (report.problem or ""))

    def serve(self, *routes, **changes):
        """Push a config, and wait until its replicas are ready."""
        report = self.push(routes=routes, **changes)
        assert (report.revision, report.problem) == (self.config.revision, None)
        self.until(lambda report: all(each.is_ready for each in report.replicas.values()))
        return self.push()  # It returns once Caddy knows of them.

    def hold(self, threads, replicas, count, **options):
        """Open requests that end when the replicas are released. Each has arrived before the next is sent."""
        futures = []
        for _ in range(count):
            before = arrived(replicas)
            futures.append(threads.submit(self.post, "/hold", **options))
            eventually(lambda: arrived(replicas) > before)  # noqa: B023
        return futures

    def report(self):
        return front.report(self.node)

    def until(self, holds):
        reports = []
        try:
            return eventually(lambda: reports.append(self.report()) or (holds(reports[-1]) and reports[-1]), 30)
        except AssertionError:
            raise AssertionError(reports[-1]) from None

    def request(self, method, path="/", session=requests, **options):
        return session.request(method, self.url + path, **{"timeout": 30, **options})

    def get(self, path="/", **options):
        return self.request("GET", path, **options)

    def post(self, path="/", data="text", **options):
        return self.request("POST", path, data=data, **options)


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes
    connection: socket.socket


class Replica:
    """A server in this process. It answers with its id, and by the path:

    `/ready` with `status`; `/hold` once it is released; `/stream` with a line, and one more when it is released;
    `/drop` by closing the connection; `/status/N` with that status.
    """

    def __init__(self, number):
        self.id = number
        self.port = 0
        self.gateway = None
        self.status = 200
        self.probes, self.requests = [], []
        self.released = threading.Event()
        self.connections = set()
        self.start()

    def route(self, **options):
        address = f"127.0.0.1:{(self.gateway or self).port}"
        return Route(self.id, address, **{"probe": PROBE, "has_gateway": bool(self.gateway), **options})

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.replica, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def kill(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def process_request(self, request, client_address):
        self.replica.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request):
        self.replica.connections.discard(request)
        super().close_request(request)

    def handle_error(self, request, client_address):
        """Tests cut connections on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        replica, is_probe = self.server.replica, self.path.startswith("/ready")
        seen = Seen(self.command, self.path, dict(self.headers), self._body(), self.connection)
        (replica.probes if is_probe else replica.requests).append(seen)
        status = int(self.path[8:]) if self.path.startswith("/status/") else replica.status if is_probe else 200
        if self.path.startswith("/drop"):
            self.close_connection = True
        elif self.path == "/stream":
            self._begin(status, "Transfer-Encoding", "chunked")
            self.wfile.write(b"6\r\nfirst\n\r\n")
            replica.released.wait(60)
            self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")
        else:
            if self.path.endswith("/hold"):
                replica.released.wait(60)
            self._begin(status, "Content-Length", len(str(replica.id)))
            self.wfile.write(str(replica.id).encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815

    def _begin(self, status, *header):
        self.send_response(status)
        self.send_header(*header)
        self.end_headers()

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def log_message(self, *arguments):
        pass
