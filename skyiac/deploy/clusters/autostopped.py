"""Finds clusters that have stopped themselves while their state still says that they run. It starts no engine."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from skyiac.client.agent import AgentInfo
from skyiac.client.status_report import StatusReport
from skyiac.deploy.clusters.agents import ask_agents, may_have_autostopped
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import NOT_ASKED, Answer, unless_stale
from skyiac.lifecycle.phase import Up, phase_of
from skyiac.state.state import StackState
from skyiac.state.store import Store

_TIMEOUT_SECONDS = 6


def find_autostops(store: Store, states: Sequence[StackState]) -> dict[str, StatusReport]:
    """Returns the report of each cluster that was idle or stalled, by name. Only those that can stop are asked."""
    candidates = list(filter(_may_have_halted, states))
    return autostops_among(candidates, ask_agents(store, candidates, quick=True, lenient=True))


def autostops_among(states: Sequence[StackState], answers: Mapping[str, Answer]) -> dict[str, StatusReport]:
    """As `find_autostops`, given the agents' answers. A node that is off cannot answer, so its target is asked."""
    found: dict[str, StatusReport] = {}

    def ask_target(state: StackState, read: Callable[[], str | None]) -> None:
        with suppress(SkyiacError, OSError):
            report = unless_stale(StatusReport.parse(read()), phase_of(state))
            if report and (report.missing_workers or (report.state in ("stop", "down") and state.summary.autostop)):
                found[state.id.name] = report

    threads = []
    for state in filter(_may_have_halted, states):
        answer = answers.get(state.id.name, NOT_ASKED)
        if isinstance(answer, AgentInfo):
            if answer.autostop and not answer.pid:
                found[state.id.name] = answer.autostop
        elif answer is not NOT_ASKED:
            # Daemons, so that a cloud which is out of reach does not keep the command from ending.
            threads.append(threading.Thread(target=ask_target, args=(state, _report_reader(state)), daemon=True))
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return dict(found)


def stopped_price(state: StackState) -> float | None:
    """Returns the hourly cost while stopped. The disks of an autodown bill too, until they are deleted."""
    return state.cluster_plan.switched(stopped=True).cost.hourly


def _may_have_halted(state: StackState) -> bool:
    may_stall = isinstance(phase_of(state), Up) and state.summary.workers_autostop_alone and state.summary.num_nodes > 1
    return may_stall or may_have_autostopped(state)


def _report_reader(state: StackState) -> Callable[[], str | None]:
    from skyiac.components.targets import resources_for  # Loads Pulumi's SDK.

    plan = state.cluster_plan
    return lambda: resources_for(plan.placement.cloud).read_status_report(plan, state.resources)
