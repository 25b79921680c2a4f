"""One round of observe, decide and execute. Any number may run at once, and each may be killed at any point."""

import time
from collections.abc import Callable, Iterable

from skyiac.client.agent import AgentInfo
from skyiac.controller.backups import update_backup
from skyiac.controller.execute import execute
from skyiac.controller.failures import reporting_failures
from skyiac.controller.groups import reconcile_groups
from skyiac.controller.launch_queue import DueLaunch, launch_in_order
from skyiac.controller.report import Report
from skyiac.controller.services import delete_if_given_up, reconcile_service
from skyiac.deploy.clusters.observe import observe
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health, Launch, Resize, StartAgents, Wait
from skyiac.lifecycle.decide import LOCKED, UNFINISHED
from skyiac.lifecycle.parents import next_action
from skyiac.lifecycle.phase import phase_of
from skyiac.state.group_summary import GroupSummary
from skyiac.state.locks import is_locked
from skyiac.state.state import StackState
from skyiac.state.store import Store

_MOST_STEPS = 8
"""More than any sequence of actions takes. It ends the round if an action reports success and changes nothing."""


def reconcile(store: Store, states: Iterable[StackState], on_report: Callable[[Report], None]) -> None:
    """Reports each cluster as soon as it is dealt with. One cluster's failure keeps no other from its turn."""

    groups: dict[tuple[object, ...], GroupSummary] = {}

    def converge(state: StackState) -> DueLaunch | None:
        if state.record and (group := state.summary.group) and not state.is_removed:
            groups[group.name, group.tasks, group.primaries] = group
        if isinstance(result := reporting_failures(store, state, lambda: _converge(store, state)), DueLaunch):
            return result
        on_report(result)
        return None

    launch_in_order(store, list(filter(None, store.context.in_parallel_lazily(converge, states))), on_report)
    if store.context.is_controller:  # An `up` that follows a group does this once for all its members.
        reconcile_groups(store, groups.values())
    store.context.interrupt.check()


def _converge(store: Store, state: StackState) -> Report | DueLaunch:
    """Executes actions until there is none, or the next one needs capacity."""
    name = state.id.name
    for _ in range(_MOST_STEPS):
        if state.record is None:
            return Report.of(name, LOCKED if is_locked(store.backend, state.id) else UNFINISHED)
        if state.summary.replica and (deleted := delete_if_given_up(store, state)):
            return deleted
        observation = observe(store, state)
        action = next_action(state.summary, phase_of(state), observation, time.time())
        update_backup(store, state, observation, action)
        match action:
            case Wait(Health.FAILED) if isinstance(observation.nodes, SkyiacError):
                return Report.of_failure(name, observation.nodes)
            case Wait(Health.OK) if state.summary.service:
                return reconcile_service(store, state)
            case Wait():
                agent = observation.agent
                return Report.of(name, action, agent.unfinished_jobs if isinstance(agent, AgentInfo) else None)
            case Launch() | Resize(takes_turn=True):
                return DueLaunch.of(state, action)
        store.context.interrupt.check()  # Not every action goes through the engine, which checks this too.
        state = execute(store, state, action)
        if isinstance(action, StartAgents):  # They take a while to join.
            return Report(name, Health.OK, action.description)
    return Report(name, Health.FAILED, "its state did not change as it should have")
