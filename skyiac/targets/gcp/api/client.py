"""A client for Google's REST APIs, with bounded retries, pagination and waits for operations."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests

from skyiac.errors import SkyiacError
from skyiac.targets.common.api import backoff
from skyiac.targets.common.api.backoff import Backoff, TransientError, is_transient_status, retry
from skyiac.targets.common.api.bearer import bearer_session
from skyiac.targets.common.api.paging import pages
from skyiac.targets.gcp.api.credentials import LOG_IN, find_credentials
from skyiac.targets.gcp.api.endpoints import Service, endpoint
from skyiac.targets.gcp.api.failures import classify
from skyiac.targets.gcp.api.tokens import Tokens

Json = dict[str, Any]

_TIMEOUTS_S = (10, 60)
_OPERATION_S = 20 * 60  # As long as Google's provider waits.
_AGAIN = "run the same command again"
_RATE_LIMITS = {"rateLimitExceeded", "userRateLimitExceeded"}  # Compute Engine gives these the status 403.
_BY_STATUS = {401: ("no-credentials", LOG_IN), 403: ("permission-denied", None), 404: ("not-found", None)}


class GoogleError(SkyiacError):
    def __init__(self, said: str, status: int | None = None) -> None:
        """`status` is None where no request was refused, as for an operation that failed."""
        code, hint = _BY_STATUS.get(status or 0, ("cloud-refused", None))
        super().__init__(*(classify(said) or (code, f"Google says: {said}", hint))[:3])
        self.status = status


class Api:
    def __init__(self, session: requests.Session, timeout_s: float) -> None:
        self._session, self._backoff = session, Backoff(timeout_s)

    def request(self, method: str, service: Service, path: str, body: Json | None = None, /, **query: str) -> Json:
        """Returns the response's JSON. The request may be sent more than once, so it must be idempotent."""
        return retry(lambda: self._send(method, endpoint(service), path, body, query), self._backoff)

    def find(self, service: Service, path: str, **query: str) -> Json | None:
        try:
            return self.request("GET", service, path, **query)
        except GoogleError as error:
            if error.status == 404:
                return None
            raise

    def listing(self, service: Service, path: str, key: str = "items", **query: str) -> Iterator[Json]:
        for page in self._pages(service, path, query):
            yield from page.get(key, ())

    def log_entries(self, project: str, condition: str) -> Iterator[Json]:
        """Yields the entries of Cloud Logging that meet a filter, oldest first."""
        asked = {"resourceNames": [f"projects/{project}"], "filter": condition}
        for page in self._pages("logging", "entries:list", {}, asked):
            yield from page.get("entries", ())

    def in_every_zone(self, project: str, collection: str, condition: str) -> Iterator[Json]:
        """Yields a collection's items in all zones. `condition` is a Compute Engine filter."""
        return self._aggregated(project, collection, "zones/", {"filter": condition})

    def in_every_region(self, project: str, collection: str) -> Iterator[Json]:
        return self._aggregated(project, collection, "regions/", {})

    def _aggregated(self, project: str, collection: str, scopes: str, query: dict[str, str]) -> Iterator[Json]:
        for page in self._pages("compute", f"projects/{project}/aggregated/{collection}", query):
            for scope, found in page.get("items", {}).items():
                yield from found.get(collection, ()) if scope.startswith(scopes) else ()

    def act(self, service: Service, path: str, body: Json | None = None, **query: str) -> None:
        """Start an operation on the zonal resource or the TPU of `path`, and wait for its end."""
        operation = self.request("POST", service, path, body, **query)
        # Compute Engine names an operation within its zone, and the TPU API in full.
        name = "/".join([*path.split("/")[:4], "operations", operation["name"].rpartition("/")[2]])
        for count in backoff.tries(_OPERATION_S):
            operation = self.request("GET", service, name) if count else operation
            if error := operation.get("error"):
                raise GoogleError("; ".join(each["message"] for each in error.get("errors") or [error]))
            if operation.get("done") or operation.get("status") == "DONE":
                return
        raise SkyiacError("service-unavailable", f"Google has not finished {name}", _AGAIN)

    def _send(self, method: str, base: str, path: str, body: Json | None, query: dict[str, str]) -> Json:
        try:
            response = self._session.request(method, base + path, params=query, json=body, timeout=_TIMEOUTS_S)
            answer = dict(response.json())
            if response.ok:
                return answer
            # An answer in another form is a proxy's, whose 404 proves nothing gone.
            message, details = answer["error"]["message"], answer["error"].get("errors", ())
            is_rate_limit = any(each.get("reason") in _RATE_LIMITS for each in details)
        except (requests.RequestException, ValueError, KeyError, TypeError) as error:
            raise TransientError(_unavailable(f"no proper answer from {base} ({type(error).__name__})")) from None
        failure = GoogleError(message, response.status_code)
        if failure.code != "no-quota" and (is_rate_limit or is_transient_status(response.status_code)):
            raise TransientError.from_http(_unavailable(message), response.status_code, response.headers)
        raise failure

    def _pages(self, service: Service, path: str, query: dict[str, str], body: Json | None = None) -> Iterator[Json]:
        incomplete = SkyiacError("service-unavailable", f"Google's list of {path} is incomplete", _AGAIN)

        def fetch(token: str | None) -> tuple[Json, str | None]:
            at = {"pageToken": token} if token else {}
            if body is None:
                page = self.request("GET", service, path, **query, **at)
            else:
                page = self.request("POST", service, path, body | at, **query)
            if page.get("unreachable") or page.get("unreachables"):
                raise incomplete
            return page, page.get("nextPageToken")

        return pages(fetch, incomplete)


@contextmanager
def connect(timeout_s: float = backoff.RETRY_TIMEOUT_S) -> Iterator[Api]:
    tokens = Tokens(find_credentials())
    with bearer_session(tokens.current) as session:
        yield Api(session, timeout_s)


def last_part(link: str) -> str:
    return link.rpartition("/")[2]


def _unavailable(reason: str) -> SkyiacError:
    return SkyiacError("service-unavailable", f"Google cannot be asked now: {reason}", _AGAIN)
