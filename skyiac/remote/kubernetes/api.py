"""Requests to one context's API server, in plain JSON.

The official client's typed models cost ten times the memory and time of the JSON that they are made from.
"""

import json
import os
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from skyiac.errors import SkyiacError
from skyiac.remote.kubernetes.kubeconfig import Login, kubeconfig_paths, log_in
from skyiac.remote.transport import UnreachableError

Json = dict[str, Any]

CONNECT_SECONDS = 5
_PAGE = 250
_TIMEOUT = urllib3.Timeout(connect=CONNECT_SECONDS, read=30)
_RETRY = urllib3.Retry(
    connect=0, read=1, other=0, status=3, status_forcelist=(429, 502, 503, 504), backoff_factor=0.3,
    raise_on_status=False,
)  # fmt: skip
_GROUPS = {
    "statefulsets": "apis/apps/v1",
    "storageclasses": "apis/storage.k8s.io/v1",
    **dict.fromkeys(("roles", "rolebindings"), "apis/rbac.authorization.k8s.io/v1"),
}


class RefusedError(SkyiacError):
    """The API server understood the request, and said no."""

    def __init__(self, status: int, message: str) -> None:
        forbidden = status == HTTPStatus.FORBIDDEN
        hint = "docs/targets/kubernetes.md lists the permissions that skyiac needs" if forbidden else None
        super().__init__("kubernetes-forbidden" if forbidden else "kubernetes-refused", message, hint)
        self.status = status
        self.is_forbidden = forbidden


def path_of(plural: str, namespace: str | None = None, name: str | None = None) -> str:
    parts = (*(("namespaces", namespace) if namespace else ()), plural, *((name,) if name else ()))
    return f"/{_GROUPS.get(plural, 'api/v1')}/" + "/".join(quote(part, safe="") for part in parts)


def status_message(body: bytes | bytearray) -> str | None:
    """The message of a Status object: the API server's own answer, as against that of a proxy before it."""
    try:
        status = json.loads(body)
    except ValueError:
        return None
    return str(status.get("message")) if isinstance(status, dict) and status.get("kind") == "Status" else None


class Api:
    """Safe to share between threads. Raises `UnreachableError` whenever the cluster's own answer is not known."""

    def __init__(self, context: str) -> None:
        self.context = context
        self._lock = threading.Lock()
        self._session: tuple[Login, urllib3.PoolManager] | None = None

    @staticmethod
    def of(context: str) -> "Api":
        """One for each context, since a credential plugin can take seconds."""
        return _shared(context, tuple((path, path.stat().st_mtime_ns) for path in kubeconfig_paths()))

    @property
    def login(self) -> Login:
        return self._connected()[0]

    def forget_login(self) -> None:
        self._session = None

    def get(self, path: str) -> Json | None:
        """None if the API server says that there is no such object."""
        try:
            return self.request("GET", path)
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def each(self, path: str, **query: str) -> Iterator[Json]:
        """The objects of a list, with one page in memory at a time."""
        paging = {"limit": str(_PAGE)}
        while True:
            page = self.request("GET", path, query | paging)
            yield from page.pop("items") or ()
            if not (token := page["metadata"].get("continue")):
                return
            paging["continue"] = token

    def request(self, method: str, path: str, query: Mapping[str, str] = {}, body: Json | None = None) -> Json:
        target = f"{path}?{urlencode(query)}" if query else path
        response = self._send(method, target, body)
        if response.status == HTTPStatus.UNAUTHORIZED:  # Tokens expire, and a job outlasts them.
            self.forget_login()
            response = self._send(method, target, body)
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise self.failure(response.status, response.data)
        try:
            answer: Json = json.loads(response.data)
        except ValueError:
            raise self.unreachable("its answer is not JSON") from None
        return answer

    def failure(self, status: int, body: bytes | bytearray) -> SkyiacError:
        message = status_message(body)
        if status == HTTPStatus.UNAUTHORIZED:
            return self.unreachable("it does not accept your credentials")
        if message is None or status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            return self.unreachable(f"HTTP {status}" + (f": {message}" if message else ""))
        return RefusedError(status, message)

    def unreachable(self, why: object) -> UnreachableError:
        return UnreachableError(
            f"cannot reach Kubernetes in the context `{self.context}`: {why}",
            f"check that `kubectl --context {self.context} get pods` works",
        )

    def _send(self, method: str, target: str, body: Json | None) -> urllib3.BaseHTTPResponse:
        login, pool = self._connected()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {**login.headers, "Accept-Encoding": "gzip", "Content-Type": kind, "User-Agent": "skyiac"}
        data = None if body is None else json.dumps(body)
        try:
            return pool.request(method, login.server + target, data, headers=headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise self.unreachable(f"{login.server}: {root_cause(error)}") from None

    def _connected(self) -> tuple[Login, urllib3.PoolManager]:
        with self._lock:
            session = self._session
            if session is None:
                login = log_in(self.context)
                session = self._session = login, _pool(login)
            return session


@cache
def _shared(context: str, kubeconfigs: object) -> Api:
    return Api(context)


def _pool(login: Login) -> urllib3.PoolManager:
    options: dict[str, Any] = {"timeout": _TIMEOUT, "retries": _RETRY, "maxsize": 8}
    if login.server.startswith("https:"):
        options |= {"ssl_context": login.tls, "cert_reqs": login.tls.verify_mode, "server_hostname": login.tls_name}
    if not login.proxy:
        return urllib3.PoolManager(**options)
    if not login.proxy.startswith("http"):
        raise UnreachableError("skyiac cannot reach Kubernetes through a SOCKS proxy", "use an HTTP proxy or a tunnel")
    credentials = urllib3.util.make_headers(proxy_basic_auth=urllib3.util.parse_url(login.proxy).auth)
    return urllib3.ProxyManager(login.proxy, proxy_headers=credentials, **options)


def root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or "timed out"
