"""The lease under which a pool is resized. It drains the workers that leave, and holds autostop back."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from skyiac.client.client import Client
from skyiac.errors import SkyiacError
from skyiac.periodic import every

LEASE_SECONDS = 180


@contextmanager
def resize_lease(client: Client, leaving: Collection[int]) -> Iterator[Callable[[], bool]]:
    """Yield a function that takes or renews the lease. It returns False, and drains none, if a leaving worker is busy.

    Once taken, the lease is renewed until the block ends. If the client vanishes it lapses, and they take jobs again.
    """
    is_taken = threading.Event()

    def hold(seconds: float = LEASE_SECONDS) -> bool:
        if is_granted := bool(client.call("hold-resize", leaving=sorted(leaving), seconds=seconds)["is_granted"]):
            is_taken.set()
        return is_granted

    try:
        # Joined, since a renewal that came after the release would take the lease again.
        with every(LEASE_SECONDS / 6, lambda: is_taken.is_set() and hold(), ignoring=SkyiacError, join=True):
            yield hold
    except SkyiacError as error:
        if error.code == "interrupted":  # Another controller may hold it by now.
            is_taken.clear()
        raise
    finally:
        with suppress(SkyiacError):
            if is_taken.is_set():
                hold(0)
