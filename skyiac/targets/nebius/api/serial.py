"""What a VM has written to its serial console. Nebius serves that over Loki's API, which its SDK does not cover."""

import json
import time

import requests
from nebius.base.constants import DOMAIN

from skyiac.errors import SkyiacError
from skyiac.targets.common.api.backoff import Backoff, TransientError, is_transient_status, retry
from skyiac.targets.common.api.bearer import bearer_session
from skyiac.targets.nebius.api.cloud import Cloud, trusted_bundle

_KEPT_S = 14 * 86400
_TIMEOUT_S = 10


def last_line(cloud: Cloud, project_id: str, instance_id: str, containing: str = "") -> str | None:
    """Returns the last line of the serial log that contains the text. Raises if the log cannot be read."""
    url = f"https://read.logging.{cloud.credentials.domain or DOMAIN}/projects/{project_id}/loki/api/v1/query_range"
    query = f'{{__bucket__="sp_serial", sp_resource_id={json.dumps(instance_id)}}}'
    parameters = {
        "query": f"{query} |= {json.dumps(containing)}" if containing else query,
        "start": str(int(time.time() - _KEPT_S) * 10**9),
        "direction": "backward",
        "limit": "1",
    }
    token = cloud.token()

    def failure(reason: str) -> SkyiacError:
        return SkyiacError("service-unavailable", f"Nebius could not read the serial log of {instance_id}: {reason}")

    def attempt() -> str | None:
        try:
            response = session.get(url, params=parameters, timeout=_TIMEOUT_S, verify=trusted_bundle() or True)
            if response.ok:
                entries = (entry for stream in response.json()["data"]["result"] for entry in stream["values"])
                return str(max(entries, key=lambda entry: int(entry[0]), default=(0, ""))[1]) or None
        except (requests.RequestException, ValueError, LookupError, TypeError) as cause:
            raise TransientError(failure(f"no proper answer ({type(cause).__name__})")) from None
        if (status := response.status_code) == 404:
            return None  # A project has no log until its first VM has written to it.
        error = failure(f"HTTP {status}")
        raise TransientError.from_http(error, status, response.headers) if is_transient_status(status) else error

    with bearer_session(lambda: token) as session:
        return retry(attempt, Backoff(_TIMEOUT_S))
