"""Waits for a hosted controller that was just submitted, so that a failure reaches whoever brought it up."""

import math
import time

from skyiac.client.client import Client
from skyiac.client.jobs import JobStatus
from skyiac.controller.hosted.stack import STACK
from skyiac.controller.presence import read_lease
from skyiac.deploy.clusters.connection import connection_of
from skyiac.errors import SkyiacError
from skyiac.lifecycle.lease import Controller, Lease
from skyiac.state.store import Store
from skyiac.version import VERSION

_POLL_SECONDS = 1
_LEASE_SECONDS = 300
_LINES_SHOWN = 15


def await_start(store: Store) -> None:
    """Returns once it has the lease, or has asked for it, or has already found that nothing needs it."""
    state = store.last_seen(STACK)
    (job,) = state.own_jobs
    with Client(connection_of(store, state).nodes[0], STACK.name) as client:
        deadline = math.inf
        while (status := client.job(job).status) is not JobStatus.SUCCEEDED:
            if status is JobStatus.RUNNING:
                deadline = min(deadline, time.monotonic() + _LEASE_SECONDS)
                if _has_come(read_lease(store.backend)):
                    return
            if status.is_final or time.monotonic() > deadline:
                raise _failure(client, job)
            time.sleep(_POLL_SECONDS)


def _has_come(lease: Lease) -> bool:
    """A newer release than this one keeps the lease, and the hosted controller then stands by."""
    hosted = Controller("", "hosted", VERSION, "", "", 0)
    present = filter(None, (lease.holder, lease.successor)) if lease.live_holder(time.time()) else ()
    return any(not hosted.outranks(each) for each in present)


def _failure(client: Client, job: int) -> SkyiacError:
    log = b"".join(client.logs(job, follow=False, tail=_LINES_SHOWN)).decode(errors="replace").rstrip()
    hint = "correct that and run `skyiac controller up` again, or remove it with `skyiac controller down`"
    return SkyiacError("controller-failed", f"the controller did not start. Its log ends:\n{log}", hint)
