"""HTTP connections to an API server."""

import json
from typing import Any
from urllib.parse import unquote

import urllib3

from skyiac.targets.kubernetes.api.login import Login


class Connections:
    def __init__(self, login: Login, connect_seconds: float) -> None:
        self.login = login
        timeout = urllib3.Timeout(connect=connect_seconds, read=30)
        options: dict[str, Any] = {"timeout": timeout, "retries": False, "maxsize": 8}
        if login.server.startswith("https:"):
            options |= {"ssl_context": login.tls, "cert_reqs": login.tls.verify_mode, "server_hostname": login.tls_name}
        if login.proxy is None:
            self._pool = urllib3.PoolManager(**options)
        else:
            account = urllib3.util.parse_url(login.proxy).auth
            credentials = urllib3.util.make_headers(proxy_basic_auth=account and unquote(account))
            self._pool = urllib3.ProxyManager(login.proxy, proxy_headers=credentials, **options)

    def send(self, method: str, target: str, body: object | None) -> urllib3.BaseHTTPResponse:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = urllib3.HTTPHeaderDict({"Accept-Encoding": "gzip", "Content-Type": kind, "User-Agent": "skyiac"})
        headers.extend(self.login.headers)
        data = None if body is None else json.dumps(body)
        return self._pool.request(method, self.login.server + target, data, headers=headers, redirect=False)
