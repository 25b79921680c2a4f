"""Starts a round at each interval, and remembers how each cluster stood in its last."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from skyiac.controller.lease import LEASE_LOST
from skyiac.controller.monthly_limits import MonthlyLimits
from skyiac.controller.needs import need_of
from skyiac.controller.presence import round_requested_at
from skyiac.controller.report import Report
from skyiac.controller.rounds import reconcile
from skyiac.deploy.apply.autostop import release_autostop
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.locks import is_followed
from skyiac.state.mirror import Mirror
from skyiac.state.state import StackState
from skyiac.state.state_cache import StateCache
from skyiac.state.store import Store

BACKEND = "the backend"
"""The name in a report that is about no one cluster."""

_ROUNDS_AT_ONCE = 10_000
"""No round may have to queue. Each has at least one cluster, and a thread is made only when all are busy."""
_MOST_ROUNDS_SKIPPED = 9
_ROUNDS_YIELDED = 2
"""After the backoff of a launch at which it has failed. Otherwise it might always come before one that can launch."""
_REQUEST_POLL_SECONDS = 1
_URGENT_INTERVAL_SECONDS = 5

_Revision = tuple[str, bool]
"""The last change of a stack, and whether that is complete."""


@dataclass
class _LastRound:
    """How a cluster stood when it was last reconciled."""

    report: Report
    revision: _Revision | None = None
    """Of its state before that."""
    repeats: int = 0
    rounds_to_skip: int = 0
    has_jobs: bool = False
    """Whether jobs were unfinished when its agent last said. A backup that missed their end would run them again."""
    is_failing: bool = False
    """Whether another controller might do better. A wait, as for a lock or a backoff, does not disprove that."""
    skipped_until: float = 0
    ended_at: float = field(default_factory=time.monotonic)


class Loop:
    """What it remembers only spares work and repeated messages, so it may be killed at any moment."""

    def __init__(
        self,
        on_news: Callable[[Report], None],
        patterns: Sequence[str] = (),
        manages: Callable[[StackState], bool] = lambda state: True,
    ) -> None:
        self._on_news, self._patterns, self._manages = on_news, patterns, manages
        self._mirror = Mirror(Kind.CLUSTER)
        self._states = StateCache()
        self._monthly_limits = MonthlyLimits()
        self._last_rounds: dict[str, _LastRound] = {}
        self._busy: set[str] = set()
        self._lock = threading.Lock()
        self.was_needed = True
        """Whether the last round that ended found anything that needs a controller."""

    @property
    def problems(self) -> Mapping[str, Report]:
        last_rounds = self._last_rounds.copy()
        return {name: each.report for name, each in last_rounds.items() if each.report.is_problem}

    @property
    def failing(self) -> tuple[str, ...]:
        """The names of the clusters that another controller should try too."""
        return tuple(sorted(name for name, each in self._last_rounds.copy().items() if each.is_failing))

    def run(
        self,
        store: Store,
        interval: float,
        after_round: Callable[[bool], bool] = lambda is_quiet: False,
        only: Callable[[StackState], bool] | None = None,
    ) -> None:
        """Runs until `after_round` returns True, and the rounds have ended. That is told whether they have.

        A launch can take an hour, so rounds overlap, each with clusters of its own.
        """
        store = Store(store.backend, replace(store.context, has_next_round=True))
        interrupt, rounds = store.context.interrupt, set[Future[object]]()
        has_fired = False

        def with_urgent_rounds(pauses: Iterator[float]) -> Iterator[float]:
            for pause in pauses:
                if urgent := self._urgent_names():
                    rounds.add(threads.submit(self._reconcile, store, urgent, only))
                yield pause

        with ThreadPoolExecutor(_ROUNDS_AT_ONCE) as threads:
            try:
                while True:
                    pauses = with_urgent_rounds(_pauses_until_due(store.backend, interval))
                    rounds.add(threads.submit(self.run_round, store, only))
                    while rounds and (pause := next(pauses, None)):
                        ended, rounds = wait(rounds, pause)
                        for each in ended:
                            each.result()
                    if after_round(not rounds):
                        wait(rounds)
                        return
                    interrupt.check()
                    for pause in pauses:
                        interrupt.sleep(pause)
            except SkyiacError as error:
                has_fired = error.code in ("interrupted", LEASE_LOST)
                raise
            finally:
                while not all(each.done() for each in rounds):
                    if not has_fired:
                        interrupt.fire()  # At the second, engines stop at once.
                    has_fired = False
                    with suppress(KeyboardInterrupt):
                        wait(rounds)

    def run_round(self, store: Store, only: Callable[[StackState], bool] | None = None) -> None:
        """With `only` it leaves all else to the holder of the lease, and only sees whether that needs a controller."""
        is_needed = self._reconcile(store, self._names(store), only)
        self.was_needed = is_needed or self._has_jobs() or BACKEND in self.problems
        if not only:
            self._monthly_limits.check(store)

    def _reconcile(self, store: Store, names: Sequence[str], only: Callable[[StackState], bool] | None) -> bool:
        """Returns whether any of them needs a controller."""
        taken: dict[str, _Revision | None] = {}
        """The clusters that this round has taken, and has yet to report."""
        is_needed = False

        def due() -> Iterator[StackState]:
            """Reads each state only when its turn has come, so that memory does not grow with their number."""
            nonlocal is_needed
            for name in names:
                if not self._take(name):
                    is_needed = True
                    continue
                taken[name] = None
                if state := self._read(store, name):
                    taken[name], is_needed = _revision_of(state), is_needed or self._needs(state)
                    self._monthly_limits.see(state)
                if state and only and not only(state):
                    self._last_rounds.pop(name, None)
                    release(name)
                elif state and not (self._is_skipped(state) or is_followed(store.backend, state.id)):
                    yield state
                else:
                    release(name)

        def conclude(report: Report) -> None:
            if report.is_launched:  # Nobody is here to follow its job.
                release_autostop(store, [report.name])
            self._note(report, taken[report.name])
            release(report.name)

        def release(name: str) -> None:
            del taken[name]
            self._busy.discard(name)

        try:
            reconcile(store, due(), conclude)
        finally:
            self._busy.difference_update(taken)
        return is_needed

    def is_needed(self, store: Store) -> bool:
        """Whether anything needs a controller now. A backend that cannot be read may."""
        return self._any_needs(store, self._names(store)) or BACKEND in self.problems

    def is_needed_as_last_seen(self, store: Store) -> bool:
        with suppress(OSError):
            return self._any_needs(store, store.names_last_seen(Kind.CLUSTER))
        return False

    def note_backend(self, error: SkyiacError | OSError | None) -> None:
        if error:
            self._note(Report.of_failure(BACKEND, error))
        elif self._last_rounds.pop(BACKEND, None):
            self._on_news(Report(BACKEND, Health.OK, "it can be reached again"))

    def _urgent_names(self) -> list[str]:
        """Returns the clusters that cannot wait for the next round, such as a service with no replica."""
        names, now = [], time.monotonic()
        for name, last in self._last_rounds.copy().items():
            if last.report.is_urgent and now - last.ended_at >= _URGENT_INTERVAL_SECONDS:
                names.append(name)
                last.ended_at = now
        return names

    def _has_jobs(self) -> bool:
        return any(last.has_jobs for last in self._last_rounds.copy().values())

    def _any_needs(self, store: Store, names: Sequence[str]) -> bool:
        return any(self._needs(state) for name in names if (state := self._read(store, name)))

    def _names(self, store: Store) -> list[str]:
        try:
            names = self._mirror.update(store)
        except (SkyiacError, OSError) as error:
            store.context.interrupt.check()
            self.note_backend(error)
            return []
        self.note_backend(None)
        self._states.keep_only(set(names))
        for gone in self._last_rounds.keys() - {*names, BACKEND}:
            self._last_rounds.pop(gone, None)
        return [name for name in names if any(fnmatchcase(name, each) for each in self._patterns or ["*"])]

    def _read(self, store: Store, name: str) -> StackState | None:
        try:
            state = self._states.last_seen(store, StackId(Kind.CLUSTER, name))
            need_of(state)  # A record that is damaged, or a newer skyiac's, fails here.
            return state if state.exists and self._manages(state) else None
        except (SkyiacError, OSError) as error:
            store.context.interrupt.check()
            self._note(Report(name, Health.STUCK, Report.of_failure(name, error, with_hint=True).message))
        except Exception as error:  # One stack must not keep the others from being recovered.
            self._note(Report(name, Health.STUCK, f"its state cannot be read: {type(error).__name__}: {error}"))
        return None

    def _take(self, name: str) -> bool:
        with self._lock:
            is_free = name not in self._busy
            self._busy.add(name)
        return is_free

    def _last_round_of(self, state: StackState) -> _LastRound | None:
        last = self._last_rounds.get(state.id.name)
        return last if last and last.revision == _revision_of(state) else None

    def _needs(self, state: StackState) -> bool:
        """The state cannot tell that a cluster is to be left alone, as one is that was stopped in a console."""
        last = self._last_round_of(state)
        return bool(need_of(state)) and not (last and last.report.health is Health.INACTIVE)

    def _is_skipped(self, state: StackState) -> bool:
        if (last := self._last_round_of(state)) and time.monotonic() < last.skipped_until:
            return True
        if last and last.rounds_to_skip:
            last.rounds_to_skip -= 1
            return True
        return False

    def _note(self, report: Report, revision: _Revision | None = None) -> None:
        """To find the same trouble again costs a run of the engine, so that is done ever less often."""
        before, last = self._last_rounds.get(report.name), _LastRound(report, revision)
        is_repeat = before and (before.report, before.revision) == (report, revision)
        if before and is_repeat and report.health not in (Health.OK, Health.WAITING):
            last.repeats = before.repeats + 1
            last.rounds_to_skip = min(last.repeats, _MOST_ROUNDS_SKIPPED)
        is_still_failing = bool(before and before.is_failing and report.health is Health.WAITING)
        last.is_failing = is_still_failing or (report.may_work_elsewhere and report.name != BACKEND)
        if last.is_failing and report.retry_in:
            last.skipped_until, last.rounds_to_skip = time.monotonic() + report.retry_in, _ROUNDS_YIELDED
        if report.unfinished_jobs is not None:
            last.has_jobs = report.unfinished_jobs > 0
        elif before and report.health is not Health.INACTIVE:
            last.has_jobs = before.has_jobs
        self._last_rounds[report.name] = last
        if report.is_news_after(before.report if before else None):
            self._on_news(report)


def _pauses_until_due(backend: Backend, interval: float) -> Iterator[float]:
    """Yields short pauses, until `interval` from now or until a command asks for a round."""
    due_at, request = time.monotonic() + interval, round_requested_at(backend)

    def next_pause() -> float:
        left = due_at - time.monotonic() if request == round_requested_at(backend) else 0
        return min(max(left, 0), _REQUEST_POLL_SECONDS)

    return iter(next_pause, 0)


def _revision_of(state: StackState) -> _Revision | None:
    return (state.record.run, state.is_complete) if state.record else None
