"""The fake project, behind the routes of Google's REST APIs that the provider and skyiac use."""

import json
import re
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.rig.gcp import rules
from tests.rig.gcp.compute import LINK, PROJECT, OperationError
from tests.rig.gcp.machine import API_IP, TOKEN
from tests.rig.gcp.rules import ApiError, last, require

_PAGE_SIZE = 2


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self._send(403, {})

    def do_GET(self):
        url, project = urlsplit(self.path), self.server.project
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path == "/token":
            return self._send(*project.token_reply)
        service, _, path = url.path.strip("/").partition("/v1/")
        try:
            self._admit(service, path)
            with project.lock:
                body = json.loads(content or "{}", object_hook=_without_blanks)
                reply = self._answer(service, path, body, dict(parse_qsl(url.query)))
        except OperationError as error:
            reply = self._operation(service, path, error)
        except ApiError as error:
            return self._refuse(error)
        except Exception:
            return self._refuse(ApiError(f"the fake failed at {self.command} {self.path}: {traceback.format_exc()}"))
        if self.command == "POST" and last(path) in project.replies_to_lose:
            project.replies_to_lose.remove(last(path))
            self.close_connection = True
            return None
        self._send(200, reply)
        if self.command == "POST" and last(path) == "instances" and "error" not in reply:
            project.acknowledged.add(f"{path}/{body['name']}")
        return None

    do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def _admit(self, service, path):
        if service not in ("compute", "storage", "tpu", "projects", "logging"):
            raise ApiError("Not found", 404, "notFound")
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            raise ApiError("Request had invalid authentication credentials.", 401, "authError")
        if error := self.server.project.denial(service, path):
            raise error

    def _answer(self, service, path, body, query):
        project = self.server.project
        parent, _, word = path.rpartition("/")
        if last(parent) == "operations":
            return self.server.operations.pop(word)
        if service == "projects":
            return {"permissions": sorted(set(body["permissions"]) - project.lacking)}
        if service == "tpu":
            return self._answer_for_tpus(path, body, query)
        if service == "logging":
            return _write_log(project, body) if path == "entries:write" else _read_log(project, body)
        if self.command == "GET":
            return _look(project, path, query)
        if self.command == "DELETE":
            project.delete(path)
        elif self.command == "PATCH":
            project.patch(path, body)
        elif word in ("instances", "disks", "firewalls", "networks", "subnetworks", "resourcePolicies", "b"):
            project.insert(path, body)
        else:
            project.act(parent, word, body, query)
        if service == "storage":
            return project.resources.get(path if parent else f"b/{body['name']}", {})
        return self._operation(service, path)

    def _answer_for_tpus(self, path, body, query):
        project, (node, _, verb) = self.server.project, path.partition(":")
        if last(path) == "nodes":
            return _page([project.tpus.shown(each["id"]) for each in project.of_kind("nodes")], query, "nodes")
        if verb == "getGuestAttributes":
            return {"guestAttributes": [project.guest_attributes(node, body["queryPath"])]}
        verb = "delete" if self.command == "DELETE" else verb
        if not verb:
            return project.tpus.shown(node)
        getattr(project.tpus, verb)(node)
        return self._operation("tpu", node)

    def _operation(self, service, path, error=None):
        """skyiac has to ask for its end. The provider is told at once, or it would sleep."""
        name, place = f"operation-{self.server.project.new_id()}", "/".join(path.split("/")[:4])
        if service == "tpu":
            begun = {"name": f"{place}/operations/{name}"}
            ended = {"done": True} | ({"error": {"code": 8, "message": str(error)}} if error else {})
        else:
            begun = {"kind": "compute#operation", "name": name, "status": "RUNNING", "targetLink": LINK + path}
            begun |= {"zone": LINK + place} if "/zones/" in path else {}
            begun |= {"region": LINK + place} if "/regions/" in path else {}
            ended = {"status": "DONE"}
            ended |= {"error": {"errors": [{"code": error.reason, "message": str(error)}]}} if error else {}
        if not self.headers["User-Agent"].startswith("skyiac/"):
            return begun | ended
        self.server.operations[name] = begun | ended
        return begun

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
    if parent == "projects" and word in (PROJECT, "1"):  # Its id, and its number.
        return {"name": word, "quotas": [{"metric": "GPUS_ALL_REGIONS", "limit": project.gpu_quota}]}
    if last(parent) == "networks" and word in project.networks:
        return {"name": word, "autoCreateSubnetworks": project.networks[word]}
    if word == "getGuestAttributes":
        return project.guest_attributes(parent, query["queryPath"])
    if word in ("o", "anywhereCaches"):
        return {"items": []}
    if last(parent) == "aggregated":
        page, scopes = _page(_filtered(project.of_kind(word), query), query), {"regions/us-east1": {"warning": {}}}
        for each in page["items"]:
            scope = "/".join((each.get("zone") or each["region"]).split("/")[-2:])
            scopes.setdefault(scope, {}).setdefault(word, []).append(each)
        return page | {"items": scopes}
    if word in ("operations", "firewalls", "networks") or path == "b":
        return _page(_filtered(project.operations if word == "operations" else project.of_kind(word), query), query)
    return project.get(path)


def _write_log(project, body):
    require(len(json.dumps(body)) <= 10_000_000, "Request payload size exceeds the limit")
    require(body.get("entries") and body["resource"]["type"], "Request contains an invalid argument.")
    require(body["logName"].startswith(f"projects/{PROJECT}/logs/"), "Invalid log name")
    require(all(len(each["textPayload"]) <= 256_000 for each in body["entries"]), "Log entry exceeds maximum size")
    shared = {"logName": body["logName"]} | {f"labels.{key}": value for key, value in body["labels"].items()}
    project.log += [(shared, each) for each in body["entries"]]
    return {}


def _read_log(project, body):
    require(body["resourceNames"] == [f"projects/{PROJECT}"], "Invalid resource name")
    wanted = dict(re.findall(r'([\w.]+)="([^"]*)"', body["filter"]))
    return _page([entry for fields, entry in project.log if wanted.items() <= fields.items()], body, "entries")


def _filtered(items, query):
    if not (condition := query.get("filter")):
        return items
    if label := re.fullmatch(r"labels\.([-\w]+):\*", condition):
        return [each for each in items if label[1] in each.get("labels", {})]
    field, value = re.fullmatch(r'(\w+) (?:=|eq) "?([-\w]+)"?', condition).groups()
    return [each for each in items if each[field] == value]


def _page(items, query, key="items"):
    end = int(query.get("pageToken", 0)) + _PAGE_SIZE
    return {key: items[end - _PAGE_SIZE : end]} | ({"nextPageToken": str(end)} if end < len(items) else {})


def _without_blanks(fields):
    return {name: value for name, value in fields.items() if value not in ("", None, [None])}


@contextmanager
def serving_api(project):
    """Gives its `host:port`, which the guests reach too."""
    with _Server((API_IP, 0), _Handler) as server:
        server.project, server.operations = project, {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"{API_IP}:{server.server_port}"
        server.shutdown()
