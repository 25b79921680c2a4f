"""An HTTP session for a service that takes a bearer token."""

from collections.abc import Callable

import requests

from skyiac.version import VERSION


def bearer_session(token: Callable[[], str]) -> requests.Session:
    """Returns a session that calls `token` for each request, since a token may expire."""

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token()}"
        return request

    session = requests.Session()
    session.auth = sign  # A plain header would lose to a default entry in ~/.netrc.
    session.headers["User-Agent"] = f"skyiac/{VERSION}"
    return session
