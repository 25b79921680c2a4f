"""A stand-in for a key service: the two calls of HashiCorp Vault's transit engine that Pulumi makes."""

import json
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Transit(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *_, action, key = self.path.split("/")
        wrapped = self.server.keys.setdefault(key, {})
        if action == "encrypt":
            wrapped[name := f"vault:v1:{secrets.token_hex(16)}"] = body["plaintext"]
            status, reply = 200, {"data": {"ciphertext": name}}
        elif body["ciphertext"] in wrapped:
            status, reply = 200, {"data": {"plaintext": wrapped[body["ciphertext"]]}}
        else:
            status, reply = 400, {"errors": ["cipher: message authentication failed"]}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def key_service(monkeypatch):
    """Serves `hashivault://NAME` on loopback, and gives its keys by name. One that is removed opens nothing more."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Transit) as vault:
        vault.keys = {}
        threading.Thread(target=vault.serve_forever, daemon=True).start()
        for name in ("VAULT_SERVER_URL", "VAULT_ADDR"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{vault.server_port}")
        monkeypatch.setenv("VAULT_SERVER_TOKEN", "token")
        try:
            yield vault.keys
        finally:
            vault.shutdown()
