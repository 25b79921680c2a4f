"""Starts a hosted controller that has stopped itself."""

import time
from dataclasses import replace

from skyiac.client.agent import AgentInfo
from skyiac.controller.hosted.stack import STACK, out_of_reach
from skyiac.controller.needs import need_of
from skyiac.deploy.apply.autostop import release_autostop
from skyiac.deploy.apply.stored_update import CONTENDED, desired_from_state, locked_as_seen, propose_stored
from skyiac.deploy.apply.update import apply
from skyiac.deploy.clusters.agents import ask_agents
from skyiac.deploy.clusters.autostopped import autostops_among
from skyiac.errors import SkyiacError
from skyiac.lifecycle.phase import Launching, Stopped, Stopping, Up, phase_of
from skyiac.state.backend import Kind
from skyiac.state.context import Event
from skyiac.state.history.recording import recorded_upkeep
from skyiac.state.state import StackState
from skyiac.state.store import Store


def wake(store: Store) -> None:
    """Starts the backend's hosted controller, if a cluster that it can manage needs one and no user stopped it.

    A failure is only a warning: the controller on this machine does the work meanwhile.
    """
    try:
        if not store.backend.directory and _start_if_needed(store):
            release_autostop(store, [STACK.name])
    except (SkyiacError, OSError) as error:
        store.context.interrupt.check()
        if not (isinstance(error, SkyiacError) and error.code in CONTENDED):  # Another has begun.
            reason = error.message if isinstance(error, SkyiacError) else error
            store.context.on_event(Event("warning", STACK.name, message=f"it could not be started: {reason}"))


def _start_if_needed(store: Store) -> bool:
    states = store.read_all(Kind.CLUSTER, on_damage=lambda _: None)
    seen = store.last_seen(STACK)
    if not (_may_start(seen) and len(out_of_reach(store, states)) < len(list(filter(need_of, states)))):
        return False
    answers = ask_agents(store, [seen])
    if isinstance(agent := answers.get(STACK.name), AgentInfo) and agent.pid and agent.unfinished_jobs:
        return False
    autostop = autostops_among([seen], answers).get(STACK.name)
    store.context.on_event(Event("note", STACK.name, message=f"starting it on {seen.summary.infra}"))
    with locked_as_seen(store, seen) as (state, locks):
        desired = desired_from_state(store, state, state.cluster_plan.switched(stopped=False))
        # As an attempt to launch it, so that one which fails or is killed is made again.
        record = replace(desired.record, reruns=state.reruns + 1, attempts=1, tried_at=time.time(), outcome=None)
        record = replace(record, autostopped_at=autostop.at) if autostop else record
        desired = replace(desired, record=record, reruns=record.reruns, replace_job=True)
        with recorded_upkeep(store, "launch", state, "a cluster needs a controller") as recording:
            apply(propose_stored(recording.store, [desired], [state], locks), [STACK.name], may_start_head=False)
    return True


def _may_start(state: StackState) -> bool:
    phase = phase_of(state)
    return isinstance(phase, Up | Launching | Stopping) or (isinstance(phase, Stopped) and phase.by == "autostop")
