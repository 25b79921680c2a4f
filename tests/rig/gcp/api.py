"""The fake project, behind the routes of Google's REST APIs that the provider uses."""

import json
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.rig.gcp import rules
from tests.rig.gcp.compute import LINK, OperationError
from tests.rig.gcp.rules import ApiError, last


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self._send(403, {})

    def do_GET(self):
        url, project = urlsplit(self.path), self.server.project
        body = json.loads(
            self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}", object_hook=_without_blanks
        )
        service, _, path = url.path.strip("/").partition("/v1/")
        try:
            with project.lock:
                reply = self._answer(service, path, body, dict(parse_qsl(url.query)))
        except OperationError as error:
            reply = _operation(path) | {"error": {"errors": [{"code": error.reason, "message": str(error)}]}}
        except ApiError as error:
            return self._refuse(error)
        except Exception:
            return self._refuse(ApiError(f"the fake failed at {self.command} {self.path}: {traceback.format_exc()}"))
        if self.command == "POST" and last(path) in project.replies_to_lose:
            project.replies_to_lose.remove(last(path))
            self.close_connection = True
            return None
        return self._send(200, reply)

    do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def _answer(self, service, path, body, query):
        project = self.server.project
        parent, _, word = path.rpartition("/")
        if service not in ("compute", "storage"):
            raise ApiError("Not found", 404, "notFound")
        if self.command == "GET":
            return _look(project, path, query)
        if self.command == "DELETE":
            project.delete(path)
        elif self.command == "PATCH":
            project.patch(path, body)
        elif word in ("instances", "disks", "firewalls", "b"):
            project.insert(path, body)
        else:
            project.act(parent, word, body, query)
        if service == "storage":
            return project.resources.get(path if parent else f"b/{body['name']}", {})
        return _operation(path)

    def _refuse(self, error):
        details = {"message": str(error), "reason": error.reason}
        self._send(error.status, {"error": {"code": error.status, "message": str(error), "errors": [details]}})

    def _send(self, status, reply):
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


def _look(project, path, query):
    parent, _, word = path.rpartition("/")
    if last(parent) == "zones":
        rules.check_zone(word)
        return {"name": word, "selfLink": LINK + path}
    if parent == "projects":
        return {"name": word}
    if word == "getGuestAttributes":
        return project.guest_attributes(parent, query["queryPath"])
    if word in ("o", "anywhereCaches"):
        return {"items": []}
    return project.get(path)


def _without_blanks(fields):
    return {name: value for name, value in fields.items() if value not in ("", None, [None])}


def _operation(path):
    zone = {"zone": LINK + "/".join(path.split("/")[:4])} if "/zones/" in path else {}
    return {"kind": "compute#operation", "name": "operation", "status": "DONE", "targetLink": LINK + path, **zone}


@contextmanager
def serving_api(project):
    """Gives its `host:port`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.project = project
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
