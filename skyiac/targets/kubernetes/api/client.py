"""Requests to one context's API server, in plain JSON.

The official client's typed models cost ten times the memory and time of the JSON that they are made from.
"""

import json
import os
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from skyiac.errors import SkyiacError
from skyiac.remote.transport import UnreachableError
from skyiac.targets.common.api.backoff import Backoff, TransientError, retry
from skyiac.targets.common.api.paging import pages
from skyiac.targets.kubernetes.api.kubeconfig import kubeconfig_paths
from skyiac.targets.kubernetes.api.login import Login, log_in

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

    from skyiac.targets.kubernetes.api.connections import Connections

Json = dict[str, Any]

CONNECT_SECONDS = 5
_PAGE = 250
_BACKOFF = Backoff(
    timeout_s=60, first_delay_s=0.05, max_delay_s=0.5, max_retries=10
)  # client-go also retries ten times.
_ALWAYS_RETRIED = (429, 502, 503, 504)
_GROUPS = {
    **dict.fromkeys(("statefulsets", "daemonsets"), "apis/apps/v1"),
    **dict.fromkeys(("storageclasses", "csidrivers", "csinodes"), "apis/storage.k8s.io/v1"),
    "middlewares": "apis/traefik.io/v1alpha1",
    **dict.fromkeys(("ingresses", "ingressclasses", "networkpolicies"), "apis/networking.k8s.io/v1"),
    **dict.fromkeys(("roles", "rolebindings"), "apis/rbac.authorization.k8s.io/v1"),
}


class RefusedError(SkyiacError):
    """The API server understood the request, and said no."""

    def __init__(self, status: int, answer: Json) -> None:
        forbidden = status == HTTPStatus.FORBIDDEN
        hint = "docs/targets/kubernetes.md lists the permissions that skyiac needs" if forbidden else None
        super().__init__(
            "kubernetes-forbidden" if forbidden else "kubernetes-refused", str(answer.get("message")), hint
        )
        self.status = status
        self.answer = answer
        self.is_forbidden = forbidden


class UnknownPathError(UnreachableError):
    """A 404 with no Status. The API server gives it for a kind that is not installed, and a proxy may for any path."""


def path_of(plural: str, namespace: str | None = None, name: str | None = None) -> str:
    parts = (*(("namespaces", namespace) if namespace else ()), plural, *((name,) if name else ()))
    return f"/{_GROUPS.get(plural, 'api/v1')}/" + "/".join(quote(part, safe="") for part in parts)


def plural_of(kind: str) -> str:
    name = kind.lower()
    return f"{name[:-1]}ies" if name.endswith("cy") else f"{name}{'es' if name.endswith('s') else 's'}"


def status_in(body: bytes | bytearray) -> Json | None:
    """Returns the Status object in `body`, if any. Only the API server sends one, and a proxy does not."""
    try:
        status = json.loads(body)
    except ValueError:
        return None
    return status if isinstance(status, dict) and status.get("kind") == "Status" else None


class Api:
    """A thread-safe client of one context. Raises `UnreachableError` whenever the cluster's answer is unknown."""

    def __init__(self, context: str) -> None:
        self.context = context
        self._lock = threading.Lock()
        self._login: Login | None = None
        self._connections: Connections | None = None

    @staticmethod
    def of(context: str) -> "Api":
        """Returns the context's shared client, since a credential plugin can take seconds."""
        return _shared(context, tuple((path, path.stat().st_mtime_ns) for path in kubeconfig_paths()))

    @property
    def login(self) -> Login:
        with self._lock:
            login = self._login
            if login is None or login.has_expired:
                login = self._login = log_in(self.context)
            return login

    def forget_login(self) -> None:
        self._login = None

    def get(self, path: str) -> Json | None:
        """Returns an object, or None if the API server says that it does not exist."""
        try:
            return self.request("GET", path)
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def get_if_allowed(self, path: str) -> Json | None:
        """Like `get`, but also returns None if the user may not read it, or the cluster does not know its kind."""
        try:
            return self.get(path)
        except UnknownPathError:
            return None
        except RefusedError as error:
            if error.is_forbidden:
                return None
            raise

    def each(self, path: str, **query: str) -> Iterator[Json]:
        """Yields the objects of a list, with one page in memory at a time."""

        def fetch(token: str | None) -> tuple[Json, str | None]:
            try:
                page = self._page(path, query, token)
            except RefusedError as error:
                # A token lasts some minutes. The refusal of an old one holds a new one, for the rest as it is now.
                if error.status != HTTPStatus.GONE or not (token := error.answer.get("metadata", {}).get("continue")):
                    raise
                page = self._page(path, query, token)
            return page, page["metadata"].get("continue")

        for page in pages(fetch, self.unreachable(f"its list of {path} is incomplete")):
            yield from page.pop("items") or ()

    def request(self, method: str, path: str, query: Mapping[str, str] = {}, body: Json | None = None) -> Json:
        """Returns the response's JSON. The request may be sent more than once, so it must be idempotent."""
        target = f"{path}?{urlencode(query)}" if query else path
        return retry(lambda: self._attempt(method, target, body), _BACKOFF)

    def failure(self, status: int, body: bytes | bytearray) -> SkyiacError:
        answer = status_in(body)
        if status == HTTPStatus.UNAUTHORIZED:
            return self.unreachable("it does not accept your credentials")
        if answer is None and status == HTTPStatus.NOT_FOUND:
            error = self.unreachable(f"HTTP {status}")
            return UnknownPathError(error.message, error.hint)
        if answer is None or status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            return self.unreachable(f"HTTP {status}" + (f": {answer.get('message')}" if answer else ""))
        return RefusedError(status, answer)

    def unreachable(self, why: object) -> UnreachableError:
        return UnreachableError(
            f"cannot reach Kubernetes in the context `{self.context}`: {why}",
            f"check that `kubectl --context {self.context} get pods` works",
        )

    def _page(self, path: str, query: dict[str, str], token: str | None) -> Json:
        return self.request("GET", path, query | {"limit": str(_PAGE)} | ({"continue": token} if token else {}))

    def _attempt(self, method: str, target: str, body: Json | None) -> Json:
        response = self._send(method, target, body)
        if response.status == HTTPStatus.UNAUTHORIZED:  # Tokens expire, and a job outlasts them.
            self.forget_login()
            response = self._send(method, target, body)
        if (status := response.status) >= HTTPStatus.MULTIPLE_CHOICES:
            error = self.failure(status, response.data)
            is_retried = status in _ALWAYS_RETRIED or (status >= 500 and "Retry-After" in response.headers)
            raise TransientError.from_http(error, status, response.headers) if is_retried else error
        try:
            answer: Json = json.loads(response.data)
        except ValueError:
            raise self.unreachable("its answer is not JSON") from None
        return answer

    def _send(self, method: str, target: str, body: Json | None) -> "BaseHTTPResponse":
        # Commands that only talk to the agent need no HTTP client.
        from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError

        from skyiac.targets.kubernetes.api.connections import Connections

        login, connections = self.login, self._connections
        if connections is None or connections.login is not login:
            connections = self._connections = Connections(login, CONNECT_SECONDS)
        try:
            return connections.send(method, target, body)
        except HTTPError as cause:
            error = self.unreachable(f"{login.server}: {root_cause(cause)}")
            # A lost response is retried. A failure to connect is reported at once: it is mostly a VPN that is off.
            raise (TransientError(error) if isinstance(cause, ProtocolError | ReadTimeoutError) else error) from None


@cache
def _shared(context: str, kubeconfigs: object) -> Api:
    return Api(context)


def root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or "timed out"
