"""Takes a backend's lease, keeps it, and stops whatever its holder does once it is lost."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from skyiac.controller.presence import LEASE_KEY, forget_the_dead, has_died
from skyiac.engine.process import Interrupt
from skyiac.errors import SkyiacError
from skyiac.lifecycle.lease import Controller, Lease, claim, release, renew
from skyiac.state import documents
from skyiac.state.backend import Backend
from skyiac.state.object_location import objects_of

LEASE_LOST = "lease-lost"

_USABLE_SHARE = 0.8
"""Of the lease's time. The rest is for a change that has just passed the check to begin."""


class Candidate:
    """One controller's side of the lease."""

    def __init__(self, backend: Backend, controller: Controller, seconds: float) -> None:
        self.lease = Lease()
        """As last seen."""
        self.problems: Mapping[str, str] = {}
        self.failing: tuple[str, ...] = ()
        """To be published with the next renewal, as `problems` are."""
        self._backend, self._me, self._seconds = backend, controller, seconds
        self._seen_since = self._renewed = _Instant()
        self._one_at_a_time = threading.Lock()
        self._interrupt, self._lost = Interrupt(), threading.Lock()

    def try_to_take(self) -> bool:
        """Takes the lease if it is free or abandoned, and else asks for it if this controller outranks its holder."""

        def change(lease: Lease) -> Lease:
            is_dead = lease.holder is not None and has_died(self._backend, lease.holder)
            has_expired = lease.has_expired(self._seen_since.least_seconds_ago(), time.time())
            return claim(lease, self._me, self._seconds, time.time(), is_abandoned=is_dead or has_expired)

        if is_taken := self._update(change):
            forget_the_dead(self._backend)
        return is_taken

    @contextmanager
    def holding(self) -> Iterator[Interrupt]:
        """Renews the lease meanwhile. Yields an interrupt that checks it before each step, and fires at its loss."""
        done, self._lost = threading.Event(), threading.Lock()
        self._interrupt = Interrupt(precondition=self._require_held)
        threads = [threading.Thread(target=each, args=[done], daemon=True) for each in (self._keep, self._time_out)]
        for thread in threads:
            thread.start()
        try:
            yield self._interrupt
        finally:
            done.set()
            for thread in threads:
                thread.join()

    def try_to_renew(self) -> bool:
        with suppress(SkyiacError):
            return self._update(lambda lease: renew(lease, self._me, self.problems, self.failing, time.time()))
        return False

    def give_up(self) -> None:
        with suppress(SkyiacError):  # Then it expires.
            self._update(lambda lease: release(lease, self._me, time.time()))

    def _keep(self, done: threading.Event) -> None:
        pause = self._seconds / 3
        while not (done.wait(pause) or self._lost.locked()):
            pause = self._seconds / (3 if self.try_to_renew() else 15)
            if not self._is_held():
                self._lose()

    def _time_out(self, done: threading.Event) -> None:
        """A renewal can hang for longer than the lease lasts."""
        while (left := self._seconds * _USABLE_SHARE - self._renewed.least_seconds_ago()) > 0:
            if done.wait(left):
                return
        self._lose()

    def _lose(self) -> None:
        if self._lost.acquire(blocking=False):  # Only once: a second interrupt would stop the engines in mid-step.
            self._interrupt.fire()

    def _require_held(self) -> None:
        """A machine that has slept past its lease may go on if no other controller took it meanwhile."""
        if not (self._is_held() or self.try_to_renew()):
            self._lose()
            why = "it could not be renewed in time" if self.lease.is_held_by(self._me) else "another has taken it"
            raise SkyiacError(LEASE_LOST, f"this controller has lost the lease: {why}")

    def _is_held(self) -> bool:
        return self.lease.is_held_by(self._me) and self._renewed.most_seconds_ago() < self._seconds * _USABLE_SHARE

    def _update(self, change: Callable[[Lease], Lease]) -> bool:
        """Returns whether this controller holds the lease afterwards."""
        with self._one_at_a_time:
            began = _Instant()
            objects = objects_of(self._backend)
            stored = documents.update(objects, LEASE_KEY, lambda old: change(self._see(old)).to_json())
            self._see(stored)
            self._renewed = began
            return self._is_held()

    def _see(self, stored: documents.Document) -> Lease:
        lease = Lease.from_json(stored)
        if (lease.holder, lease.renewed_at) != (self.lease.holder, self.lease.renewed_at):
            self._seen_since = _Instant()
        self.lease = lease
        return lease


class _Instant:
    """Now, by both clocks: the monotonic one stands still while the machine sleeps, and the other can be set."""

    def __init__(self) -> None:
        self._wall, self._monotonic = time.time(), time.monotonic()

    def least_seconds_ago(self) -> float:
        return time.monotonic() - self._monotonic

    def most_seconds_ago(self) -> float:
        return max(self.least_seconds_ago(), time.time() - self._wall)
