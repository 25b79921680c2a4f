"""A controller's life: it stands by, holds the lease and runs the loop, and ends when nothing needs it."""

import getpass
import math
import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from skyiac.controller import presence
from skyiac.controller.lease import Candidate
from skyiac.controller.log import log, log_report
from skyiac.controller.loop import BACKEND, Loop
from skyiac.controller.reach import beyond_holder
from skyiac.controller.wording import describe_controller
from skyiac.errors import SkyiacError
from skyiac.lifecycle.lease import Controller, Mode
from skyiac.state.backend import Backend
from skyiac.state.backend_status import MOVED
from skyiac.state.context import Event, OperationContext
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import why_unusable
from skyiac.version import VERSION

_LEASE_SECONDS = (30, 90)
"""The least and the most. Between them it lasts for three intervals."""
_STANDBY_SECONDS = 10
_MOST_SECONDS_CUT_OFF = 3600
"""For which a backend that cannot be read is taken to need a controller, though nothing that was last seen does."""
_MOST_PROBLEMS = 50
_LONGEST_PROBLEM = 1000
_FATAL = ("newer-format", MOVED, "wrong-passphrase")
"""It would hold the lease in vain, and keep from it a controller that has the new settings."""


def logging_store(backend: Backend) -> Store:
    """Returns a store for a controller's work, whose notes and warnings go to its log."""

    def on_event(event: Event) -> None:
        if event.kind in ("note", "warning"):
            log.info("%s: %s", event.stack, event.message)

    return Store(backend, OperationContext(on_event=on_event, is_controller=True))


class Runner:
    def __init__(
        self, store: Store, mode: Mode, interval: float, manages: Callable[[StackState], bool] = lambda state: True
    ) -> None:
        self._store, self._interval = Store(store.backend, replace(store.context, has_next_round=True)), interval
        self._me = Controller(secrets.token_hex(8), mode, VERSION, getpass.getuser(), socket.gethostname(), os.getpid())
        least, most = _LEASE_SECONDS
        self._candidate = Candidate(store.backend, self._me, min(max(3 * interval, least), most))
        self._loop = Loop(log_report, manages=lambda state: manages(state) and not why_unusable(state))
        self._needed_at = self._reached_at = self._round_at = time.monotonic()
        self._occasion: tuple[int | None, tuple[str, ...]] | None = None
        """The last request for a round, and the holder's failing clusters. A change of either starts a round."""
        self._waits_for: Controller | None = None

    def run(self, idle_seconds: float = math.inf, should_end: Callable[[], bool] = lambda: False) -> None:
        """Returns once nothing has needed it for `idle_seconds`, or `should_end` says so when nothing is under way.

        It has given up the lease by then. A command may have counted on it until that moment, so ask `is_needed`.
        """

        def is_done(is_needed: bool) -> bool:
            if is_needed := is_needed and not self._is_cut_off_in_vain():
                self._needed_at = time.monotonic()
            return should_end() or (not is_needed and time.monotonic() - self._needed_at >= idle_seconds)

        self._round_at = time.monotonic()
        with presence.registered(self._store.backend, self._me):
            try:
                while not (self._lead(is_done) if self._try_to_take() else self._stand_by(is_done)):
                    self._store.context.interrupt.sleep(min(self._interval, _STANDBY_SECONDS))
            finally:
                self._candidate.give_up()

    @property
    def seconds_without_backend(self) -> float:
        return time.monotonic() - self._reached_at

    def is_needed(self) -> bool:
        return not self._is_cut_off_in_vain() and self._loop.is_needed(self._store)

    def _is_cut_off_in_vain(self) -> bool:
        """As it is once its bucket has been deleted."""
        is_cut_off = self.seconds_without_backend > _MOST_SECONDS_CUT_OFF
        return is_cut_off and not self._loop.is_needed_as_last_seen(self._store)

    def _is_shut_out(self) -> bool:
        try:
            self._store.require_changeable({})
        except SkyiacError:
            return True
        return False

    def _try_to_take(self) -> bool:
        try:
            self._store.require_changeable({})
            is_taken = self._candidate.try_to_take()
        except (SkyiacError, OSError) as error:
            if isinstance(error, SkyiacError) and error.code in _FATAL:
                raise
            self._loop.note_backend(error)
            self._publish_problems()
            self._waits_for = None
            return False
        holder = self._candidate.lease.holder
        if is_taken:
            log.info("Watching every cluster in %s", self._store.backend)
        elif holder and holder != self._waits_for:
            log.info("Standing by: the lease is held by the controller %s", describe_controller(holder))
        self._waits_for = holder
        return is_taken

    def _stand_by(self, is_done: Callable[[bool], bool]) -> bool:
        if (holder := self._waits_for) is None:  # The lease cannot be read.
            return is_done(True)
        store, failing = self._store, self._candidate.lease.failing
        occasion = presence.round_requested_at(store.backend), failing
        if time.monotonic() >= self._round_at or occasion != self._occasion:
            self._round_at, self._occasion = time.monotonic() + self._interval, occasion
            self._look_after_the_rest(holder, failing)
        return is_done(self._loop.was_needed)

    def _look_after_the_rest(self, holder: Controller, failing: tuple[str, ...]) -> None:
        """Makes a round over what the holder cannot do, and more while a launch keeps that one from ending."""
        store = self._store
        is_first = [each for each in presence.running_here(store.backend) if each != holder][:1] == [self._me]

        def is_mine(state: StackState) -> bool:
            return is_first and (state.id.name in failing or bool(beyond_holder(store, holder, [state])))

        def after_round(is_quiet: bool) -> bool:
            nonlocal failing
            self._publish_problems()
            if not is_quiet:
                with suppress(SkyiacError, OSError):  # The next round reports a backend that is out of reach.
                    failing = presence.read_lease(store.backend).failing
            return is_quiet

        self._loop.run(store, self._interval, after_round, is_mine)

    def _lead(self, is_done: Callable[[bool], bool]) -> bool:
        """Returns whether the controller is to end, and not to stand by."""
        has_ended = False

        def after_round(is_quiet: bool) -> bool:
            nonlocal has_ended
            self._publish_problems()
            has_ended = is_done(self._loop.was_needed or not is_quiet) and is_quiet
            return has_ended or (is_quiet and (self._candidate.lease.successor is not None or self._is_shut_out()))

        with self._candidate.holding() as interrupt:
            store = Store(self._store.backend, replace(self._store.context, interrupt=interrupt))
            try:
                self._loop.run(store, self._interval, after_round)
            except (SkyiacError, OSError) as error:
                log.info("Stopped its work: %s", getattr(error, "message", error))
        if successor := self._candidate.lease.successor:
            log.info("Handing the lease to the controller %s", describe_controller(successor))
        self._candidate.give_up()
        return has_ended

    def _publish_problems(self) -> None:
        problems = self._loop.problems
        if BACKEND not in problems:
            self._reached_at = time.monotonic()
        worst = problems.get(BACKEND) or next((each for each in problems.values() if each.lacks_credentials), None)
        presence.note_trouble(self._store.backend, self._me, f"{worst.name}: {worst.message}" if worst else None)
        texts = {name: str(problems[name].message)[:_LONGEST_PROBLEM] for name in sorted(problems)[:_MOST_PROBLEMS]}
        if (latest := (texts, self._loop.failing)) != (self._candidate.problems, self._candidate.failing):
            self._candidate.problems, self._candidate.failing = latest
            self._candidate.try_to_renew()
