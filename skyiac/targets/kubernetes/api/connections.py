"""HTTP connections to an API server, with the retries that it asks of its clients."""

import json
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError

from skyiac.targets.kubernetes.api.login import Login

__all__ = ["Connections", "HTTPError"]


class _Retry(urllib3.Retry):
    RETRY_AFTER_STATUS_CODES = frozenset({429, *range(500, 600)})


# Ten retries, as client-go makes. Any method will do, since each of skyiac's requests is safe to repeat.
_RETRY = _Retry(
    total=11, connect=0, read=1, other=0, status=10, status_forcelist=(429, 502, 503, 504), allowed_methods=None,
    backoff_factor=0.05, backoff_max=0.5, raise_on_status=False,
)  # fmt: skip


class Connections:
    def __init__(self, login: Login, connect_seconds: float) -> None:
        self.login = login
        timeout = urllib3.Timeout(connect=connect_seconds, read=30)
        options: dict[str, Any] = {"timeout": timeout, "retries": _RETRY, "maxsize": 8}
        if login.server.startswith("https:"):
            options |= {"ssl_context": login.tls, "cert_reqs": login.tls.verify_mode, "server_hostname": login.tls_name}
        if login.proxy is None:
            self._pool = urllib3.PoolManager(**options)
        else:
            account = urllib3.util.parse_url(login.proxy).auth
            credentials = urllib3.util.make_headers(proxy_basic_auth=account and unquote(account))
            self._pool = urllib3.ProxyManager(login.proxy, proxy_headers=credentials, **options)

    def send(self, method: str, target: str, body: object | None) -> tuple[int, bytes]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = urllib3.HTTPHeaderDict({"Accept-Encoding": "gzip", "Content-Type": kind, "User-Agent": "skyiac"})
        headers.extend(self.login.headers)
        data = None if body is None else json.dumps(body)
        response = self._pool.request(method, self.login.server + target, data, headers=headers, redirect=False)
        return response.status, response.data
