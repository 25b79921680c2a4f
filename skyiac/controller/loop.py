"""The loop of `watch`."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from skyiac.controller.report import Report
from skyiac.controller.rounds import reconcile
from skyiac.deploy.apply.autostop import release_autostop
from skyiac.state.state import StackState
from skyiac.state.store import Store

_ROUNDS_AT_ONCE = 10_000
"""No round may have to queue. Each has at least one cluster, and a thread is made only when all are busy."""


def watch_once(store: Store, states: Sequence[StackState], on_report: Callable[[Report], None]) -> None:
    def conclude(report: Report) -> None:
        if report.is_launched:  # Nobody is here to follow its job.
            release_autostop(store, [report.name])
        on_report(report)

    reconcile(store, states, conclude)


def watch_forever(
    store: Store, read: Callable[[], Sequence[StackState]], interval: float, on_report: Callable[[Report], None]
) -> None:
    """Runs until it is interrupted. A launch can take an hour, so rounds overlap, each with clusters of its own."""
    busy: set[str] = set()
    rounds: list[Future[None]] = []

    def release(report: Report) -> None:
        on_report(report)
        busy.discard(report.name)

    with ThreadPoolExecutor(_ROUNDS_AT_ONCE) as threads:
        try:
            while True:
                for ended in [each for each in rounds if each.done()]:
                    rounds.remove(ended)
                    ended.result()
                taken = busy.copy()  # Before the states are read, or one that is released meanwhile would be stale.
                if states := [state for state in read() if state.id.name not in taken]:
                    busy.update(state.id.name for state in states)
                    rounds.append(threads.submit(watch_once, store, states, release))
                time.sleep(interval)
        finally:
            while not all(each.done() for each in rounds):
                store.context.interrupt.fire()  # At the second, engines stop at once.
                with suppress(KeyboardInterrupt):
                    wait(rounds)
