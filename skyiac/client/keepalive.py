"""Holds autostop off while a client is working."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skyiac.client.client import Client
from skyiac.errors import SkyiacError

_LEASE_SECONDS = 60


@contextmanager
def keepalive(client: Client) -> Iterator[None]:
    """Hold autostop off with a lease, which expires if the client vanishes, as when a laptop is shut.

    What is left of the lease at the end gives time to submit a job.
    """
    done = threading.Event()

    def renew() -> None:
        while not done.wait(_LEASE_SECONDS / 4):
            with suppress(SkyiacError):
                client.defer_autostop(_LEASE_SECONDS)

    client.defer_autostop(_LEASE_SECONDS)
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        done.set()
