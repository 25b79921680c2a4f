"""A stand-in for a private registry, which hands the rig's image to whoever has the login."""

import base64
import gzip
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rig.hosts.lab import CACHE, CLIENT_IP, REGISTRY_PORT

LOGIN = {"SERVER": f"{CLIENT_IP}:{REGISTRY_PORT}", "USERNAME": "me", "PASSWORD": "canary"}
_KIND = "application/vnd.docker"
_MANIFEST = f"{_KIND}.distribution.manifest.v2+json"


def _digest(blob):
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"


def image(name):
    """By path. Like `IMAGE`, it has an entrypoint that would fail."""
    repository, tag = name.split(":")
    layer = (CACHE / "image.tar").read_bytes()
    packed = gzip.compress(layer, compresslevel=0, mtime=0)
    settings = {"Env": ["FROM_IMAGE=yes"], "Entrypoint": ["false"]}
    layers = {"type": "layers", "diff_ids": [_digest(layer)]}
    config = json.dumps({"os": "linux", "architecture": "amd64", "config": settings, "rootfs": layers}).encode()
    manifest = json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": _MANIFEST,
            "config": {"mediaType": f"{_KIND}.container.image.v1+json", "digest": _digest(config), "size": len(config)},
            "layers": [
                {"mediaType": f"{_KIND}.image.rootfs.diff.tar.gzip", "digest": _digest(packed), "size": len(packed)}
            ],
        }
    ).encode()
    manifests = {f"/v2/{repository}/manifests/{reference}": manifest for reference in (tag, _digest(manifest))}
    return manifests | {f"/v2/{repository}/blobs/{_digest(blob)}": blob for blob in (config, packed)}


@contextmanager
def running_registry(address=CLIENT_IP):
    """Gives what it serves, by path."""
    served = {"/v2/": b"{}"}
    expected = "Basic " + base64.b64encode("{USERNAME}:{PASSWORD}".format(**LOGIN).encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status = 401 if self.headers.get("Authorization") != expected else 200 if self.path in served else 404
            body = served[self.path] if status == 200 else b""
            self.send_response(status)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            self.send_header("Content-Type", _MANIFEST)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer((address, REGISTRY_PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield served
        finally:
            server.shutdown()
