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
from skyiac.targets.kubernetes.api.kubeconfig import kubeconfig_paths
from skyiac.targets.kubernetes.api.login import Login, log_in

if TYPE_CHECKING:
    from skyiac.targets.kubernetes.api.connections import Connections

Json = dict[str, Any]

CONNECT_SECONDS = 5
_PAGE = 250
_GROUPS = {
    "statefulsets": "apis/apps/v1",
    "storageclasses": "apis/storage.k8s.io/v1",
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


def path_of(plural: str, namespace: str | None = None, name: str | None = None) -> str:
    parts = (*(("namespaces", namespace) if namespace else ()), plural, *((name,) if name else ()))
    return f"/{_GROUPS.get(plural, 'api/v1')}/" + "/".join(quote(part, safe="") for part in parts)


def status_in(body: bytes | bytearray) -> Json | None:
    """A Status object is the API server's own answer, as against that of a proxy before it."""
    try:
        status = json.loads(body)
    except ValueError:
        return None
    return status if isinstance(status, dict) and status.get("kind") == "Status" else None


class Api:
    """Safe to share between threads. Raises `UnreachableError` whenever the cluster's own answer is not known."""

    def __init__(self, context: str) -> None:
        self.context = context
        self._lock = threading.Lock()
        self._login: Login | None = None
        self._connections: Connections | None = None

    @staticmethod
    def of(context: str) -> "Api":
        """One for each context, since a credential plugin can take seconds."""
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
            try:
                page = self.request("GET", path, query | paging)
            except RefusedError as error:
                # A token lasts some minutes. The refusal of an old one holds a new one, for the rest as it is now.
                page = {"items": (), "metadata": error.answer.get("metadata", {})}
                if error.status != HTTPStatus.GONE or not page["metadata"].get("continue"):
                    raise
            yield from page.pop("items") or ()
            if not (token := page["metadata"].get("continue")):
                return
            paging["continue"] = token

    def request(self, method: str, path: str, query: Mapping[str, str] = {}, body: Json | None = None) -> Json:
        target = f"{path}?{urlencode(query)}" if query else path
        status, data = self._send(method, target, body)
        if status == HTTPStatus.UNAUTHORIZED:  # Tokens expire, and a job outlasts them.
            self.forget_login()
            status, data = self._send(method, target, body)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            raise self.failure(status, data)
        try:
            answer: Json = json.loads(data)
        except ValueError:
            raise self.unreachable("its answer is not JSON") from None
        return answer

    def failure(self, status: int, body: bytes | bytearray) -> SkyiacError:
        answer = status_in(body)
        if status == HTTPStatus.UNAUTHORIZED:
            return self.unreachable("it does not accept your credentials")
        if answer is None or status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            return self.unreachable(f"HTTP {status}" + (f": {answer.get('message')}" if answer else ""))
        return RefusedError(status, answer)

    def unreachable(self, why: object) -> UnreachableError:
        return UnreachableError(
            f"cannot reach Kubernetes in the context `{self.context}`: {why}",
            f"check that `kubectl --context {self.context} get pods` works",
        )

    def _send(self, method: str, target: str, body: Json | None) -> tuple[int, bytes]:
        # Commands that only talk to the agent need no HTTP client.
        from skyiac.targets.kubernetes.api.connections import Connections, HTTPError

        login, connections = self.login, self._connections
        if connections is None or connections.login is not login:
            connections = self._connections = Connections(login, CONNECT_SECONDS)
        try:
            return connections.send(method, target, body)
        except HTTPError as error:
            raise self.unreachable(f"{login.server}: {root_cause(error)}") from None


@cache
def _shared(context: str, kubeconfigs: object) -> Api:
    return Api(context)


def root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or "timed out"
