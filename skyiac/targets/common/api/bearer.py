"""An HTTP session for a service that takes a bearer token."""

from collections.abc import Callable

import requests

from skyiac.version import VERSION


def bearer_session(token: Callable[[], str]) -> requests.Session:
    """`token` is asked for each request, since one may expire."""

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token()}"
        return request

    session = requests.Session()
    session.auth = sign  # A plain header would lose to a default entry in ~/.netrc.
    session.headers["User-Agent"] = f"skyiac/{VERSION}"
    return session
