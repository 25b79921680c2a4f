"""Holds autostop off while a client is working."""

from collections.abc import Iterator
from contextlib import contextmanager

from skyiac.client.client import Client
from skyiac.errors import SkyiacError
from skyiac.periodic import every

_LEASE_SECONDS = 60


@contextmanager
def keepalive(client: Client) -> Iterator[None]:
    """Hold autostop off with a lease, which expires if the client vanishes, as when a laptop is shut.

    What is left of the lease at the end gives time to submit a job.
    """
    client.defer_autostop(_LEASE_SECONDS)
    with every(_LEASE_SECONDS / 4, lambda: client.defer_autostop(_LEASE_SECONDS), ignoring=SkyiacError):
        yield
