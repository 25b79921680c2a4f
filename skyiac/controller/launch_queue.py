"""Launches the clusters that need nodes, and grows pools, each in its turn."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from skyiac.client.client import Client
from skyiac.controller.execute import execute
from skyiac.controller.failures import reporting_failures
from skyiac.controller.launch import plan_to_launch
from skyiac.controller.report import Report
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.launch_queue.contenders import Wanted, read_holds
from skyiac.deploy.launch_queue.in_order import REASONS_TO_WAIT
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health, Launch, Resize
from skyiac.lifecycle.decide import decide_after_launch
from skyiac.lifecycle.launch_order import MOST_AT_ONCE, Hold
from skyiac.lifecycle.phase import phase_of
from skyiac.state.backend import StackId
from skyiac.state.state import StackState
from skyiac.state.store import Store


@dataclass(frozen=True)
class DueLaunch:
    action: Launch | Resize
    wanted: Wanted

    @classmethod
    def of(cls, state: StackState, action: Launch | Resize) -> "DueLaunch":
        if isinstance(action, Resize):
            return cls(action, Wanted.growth(state, action.nodes))
        return cls(action, Wanted.of(state, plan_to_launch(state, action)))

    @property
    def name(self) -> str:
        return self.wanted.state.id.name


def launch_in_order(store: Store, launches: Sequence[DueLaunch], on_report: Callable[[Report], None]) -> None:
    """Reads the backend once, and again only when a launch has ended that others wait for."""
    waiting = sorted(launches, key=lambda each: each.wanted.contender.rank)
    running: dict[Future[None], DueLaunch] = {}
    passed: set[StackId] = set()

    def launch(due: DueLaunch) -> None:
        on_report(reporting_failures(store, due.wanted.state, lambda: _launch(store, due)))

    with ThreadPoolExecutor(MOST_AT_ONCE) as threads:
        while waiting or running:
            holds = _read_holds(store, waiting, list(running.values()), passed) if waiting else {}
            if isinstance(holds, Report):
                for due in waiting:
                    on_report(Report(due.name, holds.health, holds.message))
                waiting, holds = [], {}
            running |= {threads.submit(launch, due): due for due in waiting if due.name not in holds}
            held, waiting = [due for due in waiting if due.name in holds], []
            for due in held:
                # By then a pool's jobs may need other workers, so the next round decides again.
                if running and holds[due.name].is_brief and not due.wanted.is_growth:
                    waiting.append(due)
                else:
                    on_report(_held(due, holds[due.name]))
            try:
                ended = wait(running, return_when=FIRST_COMPLETED).done
            except KeyboardInterrupt:
                store.context.interrupt.fire()
                waiting, ended = [], set()
            for future in ended:
                passed.add(running.pop(future).wanted.state.id)
                future.result()


def _read_holds(
    store: Store, waiting: Sequence[DueLaunch], running: Sequence[DueLaunch], passed: set[StackId]
) -> dict[str, Hold] | Report:
    due, launching = ([each.wanted for each in launches] for launches in (waiting, running))
    return reporting_failures(store, due[0].state, lambda: read_holds(store, due, launching=launching, passed=passed))


def _held(due: DueLaunch, hold: Hold) -> Report:
    message = hold.reason if due.wanted.state.queued else f"{due.action.reason}; {hold.reason}"
    return Report(due.name, Health.OK if due.wanted.is_growth else Health.WAITING, message)


def _launch(store: Store, due: DueLaunch) -> Report:
    before = due.wanted.state
    try:
        state = execute(store, before, due.action)
    except SkyiacError as error:
        if before.queued and error.code in REASONS_TO_WAIT:
            return Report(due.name, Health.WAITING, error.message)
        raise
    if due.wanted.is_growth:
        return Report(due.name, Health.OK)
    with Client(connection_of(store, state).nodes[0]) as client:
        agent = client.info()
    # The autostop from which a queued cluster is started is known, and no reason to stop it again.
    if not before.queued and (shutdown := decide_after_launch(state.summary, phase_of(before), phase_of(state), agent)):
        execute(store, state, shutdown)
        return Report(due.name, Health.INACTIVE, "it turned out to have autostopped, and is off again")
    return Report(due.name, Health.OK, f"it is up on {state.summary.infra}", is_launched=True)
