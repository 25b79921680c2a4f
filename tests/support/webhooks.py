"""A webhook on loopback that stands in for both Slack and Discord, with the limits that they document."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic

from tests.support.waiting import eventually

TOKEN = "q7Zunguessable4x"
HANG = "hang"


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/{TOKEN}"
        self.replies = []
        """What the next requests get: HANG, a status, or a status and headers. Then each is accepted."""
        self.requests = []
        """The time, path and headers of each."""
        self.messages = []
        self.released = threading.Event()

    def await_messages(self, count):
        eventually(lambda: len(self.messages) >= count)
        return self.messages

    @property
    def events(self):
        return [(message["id"], message["event"]) for message in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])).decode())
        reply = self.server.replies.pop(0) if self.server.replies else _verdict(self.headers, body)
        self.server.requests.append((monotonic(), self.path, self.headers))
        if reply == HANG:
            self.server.released.wait()
            reply = 204
        status, headers = reply if isinstance(reply, tuple) else (reply, {})
        if status == 204:
            self.server.messages.append(body)
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def _verdict(headers, body):
    if headers["User-Agent"].startswith("Python-urllib"):
        return 403
    is_valid = headers["Content-Type"] == "application/json" and body.get("text")
    return 204 if is_valid and 0 < len(body.get("content", "").encode("utf-16-le")) <= 2 * 2000 else 400


@contextmanager
def running_webhook(certificate=None, key=None):
    with Webhook() as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


def files_with_token(*roots):
    files = (path for root in roots for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if TOKEN.encode() in path.read_bytes()]
