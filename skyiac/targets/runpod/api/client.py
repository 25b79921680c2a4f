"""A client for RunPod's REST API, with bounded retries, pagination and idempotent creation."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import requests

from skyiac.errors import SkyiacError
from skyiac.targets.common.api import backoff
from skyiac.targets.common.api.backoff import Backoff, TransientError, is_transient_status, retry
from skyiac.targets.common.api.bearer import bearer_session
from skyiac.targets.common.api.paging import pages
from skyiac.targets.runpod.api.credentials import SET_KEY, find_credentials

Json = dict[str, Any]
ResultT = TypeVar("ResultT")

BASE_URL_VARIABLE = "RUNPOD_API_BASE_URL"
_CONNECT_S = 10
_LOOK_AGAIN_S = 3
_AGAIN = "run the same command again: it takes up where this one stopped"
_BY_STATUS = {
    401: ("no-credentials", SET_KEY),
    402: ("no-balance", "add credit in RunPod's console"),
    403: ("no-permission", "use an API key that may read and write pods and network volumes"),
    404: ("not-found", None),
}


class RunpodError(SkyiacError):
    def __init__(self, code: str, message: str, hint: str | None, status: int | None, detail: str = "") -> None:
        super().__init__(code, message, hint)
        self.status = status
        """The HTTP status, or None if no response came."""
        self.detail = detail
        """RunPod's own message."""

    @property
    def is_uncertain(self) -> bool:
        """Whether the request may have taken effect."""
        return self.status is None or self.status >= 500


class Api:
    def __init__(self, session: requests.Session, key_digest: str, timeout_s: float) -> None:
        self._session = session
        self.timeout_s = timeout_s
        self.key_digest = key_digest
        """A digest that tells whether the key has changed. To another account's key, everything looks deleted."""
        self._base = os.environ.get(BASE_URL_VARIABLE, "https://api.runpod.io").rstrip("/") + "/v2/"
        self.pods = Collection(self, "pods", "pods", "pod", includeClusterPods="true")
        self.volumes = Collection(self, "network-volumes", "networkVolumes", "network volume")

    def catalog(self, kind: str, **filters: object) -> list[Json]:
        """Lists `gpus` or `cpus`, each with the data centres that have some for a pod."""
        query = {"include": "AVAILABILITY", "product": "POD", **filters}
        return self.listing(f"catalog/{kind}", kind, "list its prices", query)

    def listing(self, path: str, key: str, doing: str, query: Mapping[str, object]) -> list[Json]:
        incomplete = SkyiacError("service-unavailable", f"RunPod could not {doing}: the list is incomplete", _AGAIN)

        def fetch(cursor: str | None) -> tuple[list[Json], str | None]:
            page = self.request("GET", path, doing, params={**query, "cursor": cursor})
            paging = page.get("pagination") or {}
            has_next = paging.get("hasNextPage")
            if not isinstance(page.get(key), list) or (has_next and not paging.get("nextCursor")):
                raise incomplete
            return page[key], paging["nextCursor"] if has_next else None

        return [item for page in pages(fetch, incomplete) for item in page]

    def request(self, method: str, path: str, doing: str, **arguments: Any) -> Json:
        """Returns the response's JSON. `doing` completes the sentence "RunPod could not ..."."""
        return self._send(method, path, doing, _body, timeout=(_CONNECT_S, _CONNECT_S + self.timeout_s), **arguments)

    def stream(self, path: str, doing: str, query: Mapping[str, object], silence_s: float) -> requests.Response:
        """Returns a streaming response, whose body fails after `silence_s` without data."""
        arguments = {"params": query, "stream": True, "timeout": (_CONNECT_S, silence_s)}
        return self._send("GET", path, doing, lambda response: response, **arguments)

    def _send(
        self, method: str, path: str, doing: str, read: Callable[[requests.Response], ResultT], **arguments: Any
    ) -> ResultT:
        def attempt() -> ResultT:
            try:
                response = self._session.request(method, self._base + path, **arguments)
                if response.ok:
                    return read(response)
            except (requests.RequestException, ValueError) as error:
                message = f"RunPod could not {doing}: no proper answer from {self._base} ({type(error).__name__})"
                raise TransientError(RunpodError("service-unavailable", message, _AGAIN, None)) from None
            failure = _failure(response, doing)
            if is_transient_status(response.status_code):
                raise TransientError.from_http(failure, response.status_code, response.headers)
            raise failure

        return retry(attempt, Backoff(self.timeout_s), idempotent=method != "POST")


class Collection:
    """One kind of resource. RunPod has no labels and lets names repeat, so a name must itself say who owns it."""

    def __init__(self, api: Api, path: str, key: str, noun: str, **query: str) -> None:
        self._api, self._path, self._key, self._noun, self._query = api, path, key, noun, query

    def all(self) -> list[Json]:
        return list(filter(_exists, self._api.listing(self._path, self._key, f"list the {self._noun}s", self._query)))

    def named(self, name: str) -> list[Json]:
        return [item for item in self.all() if item["name"] == name]

    def get(self, item_id: str) -> Json | None:
        found = self._unless_missing("GET", item_id, f"read the {self._noun} {item_id}")
        return found if found and _exists(found) else None

    def create_once(self, body: Json) -> Json:
        """Returns the item of this name, created if it is missing.

        RunPod has no idempotency key, so after a lost response this looks for the item before it retries.
        """
        name, doing = body["name"], f"create the {self._noun} {body['name']}"
        for count in backoff.tries(self._api.timeout_s):
            if found := self._awaited(name, _LOOK_AGAIN_S if count else 0):
                return found
            try:
                made = self._api.request("POST", self._path, doing, json=body)
            except RunpodError as error:
                if not error.is_uncertain:
                    raise
                last = error
                continue
            if count:  # An earlier try may have been slow to show.
                for duplicate in self.named(name):
                    if duplicate["id"] != made["id"]:
                        self.delete(duplicate["id"])
            return made
        if found := self._awaited(name, _LOOK_AGAIN_S):  # One request that times out uses up the whole timeout.
            return found
        raise last

    def update(self, item_id: str, body: Json) -> Json:
        return self._api.request("PATCH", self.path_of(item_id), f"change the {self._noun} {item_id}", json=body)

    def delete(self, item_id: str) -> None:
        self._unless_missing("DELETE", item_id, f"delete the {self._noun} {item_id}")

    def path_of(self, item_id: str) -> str:
        return f"{self._path}/{quote(item_id, safe='')}"

    def _awaited(self, name: str, timeout_s: float) -> Json | None:
        return next((found[0] for _ in backoff.tries(timeout_s) if (found := self.named(name))), None)

    def _unless_missing(self, method: str, item_id: str, doing: str) -> Json | None:
        try:
            return self._api.request(method, self.path_of(item_id), doing)
        except RunpodError as error:
            if error.code == "not-found":
                return None
            raise


@contextmanager
def connect(timeout_s: float = backoff.RETRY_TIMEOUT_S) -> Iterator[Api]:
    credentials = find_credentials()
    with bearer_session(lambda: credentials.key) as session:
        yield Api(session, hashlib.sha256(credentials.key.encode()).hexdigest()[:12], timeout_s)


def _exists(item: Json) -> bool:
    return item.get("status") != "TERMINATED"


def _body(response: requests.Response) -> Json:
    body = response.json() if response.status_code != 204 else {}
    if not isinstance(body, dict):
        raise ValueError("not a JSON object")
    return body


def _failure(response: requests.Response, doing: str) -> RunpodError:
    status = response.status_code
    try:
        problem = _body(response)
        said = "; ".join(map(str, [problem["detail"], *(problem.get("errors") or ())]))
    except (ValueError, KeyError):
        # Not RunPod's own words, so a 404 here is a proxy's, and proves nothing gone.
        said, known = f"HTTP {status} from {response.url.partition('?')[0]}", None
    else:
        known = _BY_STATUS.get(status)
    code, hint = known or (("service-unavailable", _AGAIN) if is_transient_status(status) else ("cloud-refused", None))
    return RunpodError(code, f"RunPod could not {doing}: {said}", hint, status, said)
