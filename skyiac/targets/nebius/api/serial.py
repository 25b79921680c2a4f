"""What a VM has written to its serial console. Nebius serves that over Loki's API, which its SDK does not cover."""

import json
import time

import requests
from nebius.base.constants import DOMAIN

from skyiac.errors import SkyiacError
from skyiac.targets.common.api import backoff
from skyiac.targets.nebius.api.cloud import Cloud, trusted_bundle
from skyiac.version import VERSION

_KEPT_S = 14 * 86400
_PATIENCE_S = 10


def last_line(cloud: Cloud, project_id: str, instance_id: str, holding: str = "") -> str | None:
    """Of the lines that hold the text. Raises if the log cannot be read."""
    url = f"https://read.logging.{cloud.credentials.domain or DOMAIN}/projects/{project_id}/loki/api/v1/query_range"
    query = f'{{__bucket__="sp_serial", sp_resource_id={json.dumps(instance_id)}}}'
    parameters = {
        "query": f"{query} |= {json.dumps(holding)}" if holding else query,
        "start": str(int(time.time() - _KEPT_S) * 10**9),
        "direction": "backward",
        "limit": "1",
    }
    token = cloud.token()

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.update({"Authorization": f"Bearer {token}", "User-Agent": f"skyiac/{VERSION}"})
        return request

    for _ in backoff.tries(_PATIENCE_S):
        try:
            response = requests.get(url, parameters, auth=sign, timeout=_PATIENCE_S, verify=trusted_bundle() or True)
            if response.ok:
                entries = (entry for stream in response.json()["data"]["result"] for entry in stream["values"])
                return str(max(entries, key=lambda entry: int(entry[0]), default=(0, ""))[1]) or None
        except (requests.RequestException, ValueError, LookupError, TypeError) as error:
            why = f"no proper answer ({type(error).__name__})"
            continue
        if response.status_code == 404:
            return None  # A project has no log until its first VM has written to it.
        why = f"HTTP {response.status_code}"
        if response.status_code != 429 and response.status_code < 500:
            break
    raise SkyiacError("service-unavailable", f"Nebius could not read the serial log of {instance_id}: {why}")
