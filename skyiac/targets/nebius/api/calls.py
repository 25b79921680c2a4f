"""Calls to Nebius, with bounded retries, pagination and waits for operations."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from nebius.aio.service_error import RequestError
from nebius.aio.token.options import OPTION_REPORT_ERROR
from nebius.api.nebius.common.v1 import GetByNameRequest, ListOperationsRequest, Operation
from nebius.base.error import SDKError
from nebius.sdk import SDK

from skyiac.errors import SkyiacError
from skyiac.targets.common.api import backoff
from skyiac.targets.common.api.backoff import Backoff, TransientError, retry
from skyiac.targets.common.api.paging import pages
from skyiac.targets.nebius.api.credentials import RENEW
from skyiac.targets.nebius.api.failures import failure, is_transient

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

OPERATION_TIMEOUT_S = 3600
_SIGN_IN_S = 60
_ONE_TRY = {
    "retries": 1,  # The SDK's own never pause.
    "timeout": 30,
    "per_retry_timeout": 30,
    "auth_timeout": _SIGN_IN_S,
    "auth_options": {OPTION_REPORT_ERROR: "1"},  # Or it tries a revoked key for as long as it is given.
}
_PAGE_SIZE = 200


def ask(method: Callable[..., Any], request: object, doing: str, *, is_read: bool = True) -> Any:
    """Returns a call's response. All attempts share an idempotency key, so none takes effect twice."""
    key = [("x-idempotency-key", str(uuid.uuid4()))]
    return _retried(lambda: method(request, metadata=key, **_ONE_TRY).wait(), doing, is_read=is_read)


def run_operation(method: Callable[..., Any], request: object, doing: str) -> str:
    """Starts an operation, waits for it, and returns the id of its resource."""
    operation = ask(method, request, doing, is_read=False)
    for _ in backoff.tries(OPERATION_TIMEOUT_S):
        _retried(lambda: operation.sync_update(**_ONE_TRY), doing)
        if operation.successful():
            return str(operation.resource_id)
        if operation.done():
            raise failure(operation.status(), doing)
    message = f"Nebius did not {doing} within {OPERATION_TIMEOUT_S // 60} minutes (operation {operation.id})"
    raise SkyiacError("timed-out", message, "run the same command again to go on waiting")


def access_token(sdk: SDK) -> str:
    options = {OPTION_REPORT_ERROR: "1"}
    return _retried(lambda: sdk.get_token_sync(_SIGN_IN_S, options).token, "sign in")


def listing(method: Callable[..., Any], request: Any, doing: str, field: str = "items") -> Iterator[Any]:
    def fetch(token: str | None) -> tuple[Any, str | None]:
        request.page_size, request.page_token = _PAGE_SIZE, token or ""
        page = ask(method, request, doing)
        return getattr(page, field), page.next_page_token

    incomplete = SkyiacError("service-unavailable", f"Nebius could not {doing}: the list is incomplete")
    return (item for page in pages(fetch, incomplete) for item in page)


def _retried(send: Callable[[], ResultT], doing: str, *, is_read: bool = True) -> ResultT:
    def attempt() -> ResultT:
        try:
            return send()
        except RequestError as cause:
            error = failure(cause.status, doing, is_read=is_read)
            raise (TransientError(error) if is_transient(error.code, cause.status) else error) from None
        except TimeoutError:
            error = SkyiacError("service-unavailable", f"Nebius could not {doing}: it did not answer in time")
            raise TransientError(error) from None
        except SDKError as cause:
            raise SkyiacError("no-credentials", f"cannot sign in to Nebius: {cause}", RENEW) from None

    return retry(attempt, Backoff(backoff.RETRY_TIMEOUT_S))


@dataclass(frozen=True)
class Collection(Generic[ItemT]):
    """One kind of resource. Its messages in `api` are named after `kind`, as `CreateDiskRequest` is after `Disk`."""

    api: Any
    kind: str
    noun: str
    service: Any

    def get(self, resource_id: str) -> ItemT | None:
        return self._unless_missing(self.service.get, self._message("Get", id=resource_id), resource_id)

    def named(self, parent_id: str, name: str) -> ItemT | None:
        message = getattr(self.api, f"Get{self.kind}ByNameRequest", GetByNameRequest)
        return self._unless_missing(self.service.get_by_name, message(parent_id=parent_id, name=name), name)

    def under(self, parent_id: str) -> list[ItemT]:
        request = getattr(self.api, f"List{self.kind}sRequest")(parent_id=parent_id)
        return list(listing(self.service.list, request, f"list the {self.noun}s of {parent_id}"))

    def last_operation(self, item: Any) -> Operation | None:
        """Returns the item's newest operation. Nebius lists them in no particular order."""
        request = ListOperationsRequest(resource_id=item.metadata.id)
        doing = f"list the operations of the {self.noun} {item.metadata.name}"
        operations = listing(self.service.operation_service().list, request, doing, "operations")
        return max(operations, key=lambda each: each.created_at, default=None)

    def create(self, metadata: Any, spec: object) -> str:
        request = self._message("Create", metadata=metadata, spec=spec)
        return run_operation(self.service.create, request, f"create the {self.noun} {metadata.name}")

    def update(self, item: Any) -> None:
        """Replaces the whole spec, so `item` must be one that was just read."""
        request = self._message("Update", metadata=item.metadata, spec=item.spec)
        run_operation(self.service.update, request, f"change the {self.noun} {item.metadata.name}")

    def act(self, verb: str, item: Any) -> None:
        request = self._message(verb.title(), id=item.metadata.id)
        run_operation(getattr(self.service, verb), request, f"{verb} the {self.noun} {item.metadata.name}")

    def delete(self, item: Any) -> None:
        try:
            self.act("delete", item)
        except SkyiacError as error:
            if error.code != "not-found":
                raise

    def wait_until_idle(self, item: Any) -> ItemT | None:
        """Returns the item once no operation is running, such as one of a killed run, or None if that deleted it."""
        for count in backoff.tries(OPERATION_TIMEOUT_S):
            current: ItemT | None = self.get(item.metadata.id) if count else item
            if current is None or not _is_busy(current):
                return current
        message = f"the {self.noun} {item.metadata.name} is still busy after {OPERATION_TIMEOUT_S // 60} minutes"
        raise SkyiacError("timed-out", message, "run the same command again to go on waiting")

    def _message(self, verb: str, **fields: object) -> Any:
        return getattr(self.api, f"{verb}{self.kind}Request")(**fields)

    def _unless_missing(self, method: Callable[..., Any], request: object, what: str) -> ItemT | None:
        try:
            found: ItemT = ask(method, request, f"read the {self.noun} {what}")
        except SkyiacError as error:
            if error.code == "not-found":
                return None
            raise
        return found


def _is_busy(item: Any) -> bool:
    state = getattr(item.status, "state", None)
    transitional = ("CREATING", "UPDATING", "STARTING", "STOPPING", "DELETING")
    return bool(getattr(item.status, "reconciling", False)) or getattr(state, "name", None) in transitional
