"""`watch` itself: round after round."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from skyiac.controller.needs import Report
from skyiac.controller.rounds import reconcile
from skyiac.deploy.apply.autostop import start_counting
from skyiac.state.state import StackState
from skyiac.state.store import Store

_ROUNDS_AT_ONCE = 10_000
"""None may have to queue. Each has a cluster in hand, and a thread is made only when all are busy."""


def make_round(store: Store, states: Sequence[StackState], on_report: Callable[[Report], None]) -> None:
    def conclude(report: Report) -> None:
        if report.is_launched:  # Nobody is here to follow its job.
            start_counting(store, [report.name])
        on_report(report)

    reconcile(store, states, conclude)


def keep_watch(
    store: Store, read: Callable[[], Sequence[StackState]], interval: float, on_report: Callable[[Report], None]
) -> None:
    """Until it is interrupted. A launch can take an hour, so rounds overlap, each without what another has in hand."""
    in_hand: set[str] = set()
    rounds: list[Future[None]] = []

    def let_go(report: Report) -> None:
        on_report(report)
        in_hand.discard(report.name)

    with ThreadPoolExecutor(_ROUNDS_AT_ONCE) as threads:
        try:
            while True:
                for ended in [each for each in rounds if each.done()]:
                    rounds.remove(ended)
                    ended.result()
                taken = in_hand.copy()  # Before the states are read, or one that is let go meanwhile would be stale.
                if states := [state for state in read() if state.id.name not in taken]:
                    in_hand.update(state.id.name for state in states)
                    rounds.append(threads.submit(make_round, store, states, let_go))
                time.sleep(interval)
        finally:
            while not all(each.done() for each in rounds):
                store.context.interrupt.fire()  # At the second, engines stop at once.
                with suppress(KeyboardInterrupt):
                    wait(rounds)
