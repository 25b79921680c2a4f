"""What a Nebius error means: whether to ask again, and what to tell the user."""

from grpc import StatusCode
from nebius.aio.service_error import RequestStatusExtended

from skyiac.errors import SkyiacError
from skyiac.targets.nebius.api.credentials import RENEW

_TRANSIENT = (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED, StatusCode.INTERNAL, StatusCode.UNKNOWN)
_BY_DETAIL = {
    "quota_failure": "no-quota",
    "not_enough_resources": "no-capacity",
    "too_many_requests": "service-unavailable",
    "operation_conflict": "service-unavailable",
}
_BY_STATUS = {
    StatusCode.NOT_FOUND: "not-found",
    StatusCode.ALREADY_EXISTS: "already-exists",
    StatusCode.RESOURCE_EXHAUSTED: "no-capacity",
    StatusCode.UNAUTHENTICATED: "no-credentials",
    StatusCode.PERMISSION_DENIED: "no-permission",
    **dict.fromkeys(_TRANSIENT, "service-unavailable"),
}
_HINTS = {
    "no-quota": "ask for more under Administration, Limits in the Nebius console, or use another region",
    "no-capacity": "try another region, or pass `--retry-until-up`",
    "no-credentials": RENEW,
    "no-permission": "the account needs the `editor` role in the project",
    "service-unavailable": "run the same command again: it takes up where this one stopped",
}


def failure(status: RequestStatusExtended, doing: str, *, is_read: bool = False) -> SkyiacError:
    """Returns the error for a status. `doing` completes the sentence "Nebius could not ..."."""
    details = [error.details for error in status.service_errors if error.details]
    code = next((_BY_DETAIL[detail.field] for detail in details if detail.field in _BY_DETAIL), None)
    if code is None and "quota limit exceeded" in (status.message or "").lower():
        code = "no-quota"
    if code is None and is_read and status.code == StatusCode.RESOURCE_EXHAUSTED:
        code = "service-unavailable"  # A read needs no GPU. Taken for a shortage, this would delete the new VM.
    code = code or _BY_STATUS.get(status.code, "cloud-refused")
    violations = [_violation(each) for detail in details for each in getattr(detail.value, "violations", ())]
    said = "; ".join(filter(None, [status.message, *violations])) or status.code.name
    request = f" (request {status.request_id})" if status.request_id else ""
    return SkyiacError(code, f"Nebius could not {doing}: {said}{request}", _HINTS.get(code))


def is_transient(code: str, status: RequestStatusExtended) -> bool:
    """Whether to retry. Never for quota or capacity, whatever the service advises: another placement may work now."""
    advice = status.retry_hint()
    return code not in ("no-quota", "no-capacity") and (code == "service-unavailable" if advice is None else advice)


def _violation(violation: object) -> str:
    subject = next(filter(None, (getattr(violation, name, "") for name in ("field", "quota", "resource_type"))), "")
    return ": ".join(filter(None, [subject, getattr(violation, "message", "")]))
