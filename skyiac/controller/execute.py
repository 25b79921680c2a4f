"""Executes the action that `lifecycle` chose."""

from contextlib import ExitStack

from skyiac.client.install import restart_agent
from skyiac.controller.launch import launch
from skyiac.controller.resize import resize
from skyiac.controller.shutdown import finish_shutdown, shut_down
from skyiac.deploy.apply.preserve import save_early
from skyiac.deploy.apply.stored_update import locked_as_seen, write_record
from skyiac.deploy.clusters.connection import connection_of
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import (
    Action,
    Cause,
    FinishShutdown,
    Launch,
    RecordProgress,
    Remove,
    RepairState,
    Resize,
    StartAgents,
    Stop,
    Wait,
)
from skyiac.lifecycle.records import after_progress
from skyiac.state.context import Event
from skyiac.state.history.recording import recorded_upkeep
from skyiac.state.locks import Locks
from skyiac.state.state import StackState
from skyiac.state.store import Store

_CAUSES = {
    Cause.AUTOSTOP: "its autostop has fired",
    Cause.NODES_OFF: "it lost nodes when it had no work left",
    Cause.JOB_ENDED: "its task has ended",
}


def execute(store: Store, state: StackState, action: Action) -> StackState:
    """Returns the state afterwards. Raises `StateChangedError` if it is no longer the one that `action` was for."""
    match action:
        case Wait():
            return state
        case RepairState():
            with ExitStack() as held:
                return Locks(store, held).read(state.id)
        case StartAgents(ranks):
            for rank in ranks:
                restart_agent(connection_of(store, state).nodes[rank])
            return state
        case RecordProgress():
            if action.outcome and not action.queue_lost_at and state.summary.may_go_off:
                save_early(store, state)
            with locked_as_seen(store, state) as (latest, locks):
                return write_record(store, latest, locks, after_progress(latest.required_record, action))
        case Stop() | Remove():
            if action.reason:
                store.context.on_event(Event("note", state.id.name, message=action.reason))
            verb = "stop" if isinstance(action, Stop) else "remove"
            with recorded_upkeep(store, verb, state, action.reason or _CAUSES[action.cause]) as recording:
                return shut_down(recording.store, state, action)
        case FinishShutdown():
            verb = "remove" if state.is_removed else "stop"
            with recorded_upkeep(store, verb, state, "an earlier try did not finish") as recording:
                return finish_shutdown(recording.store, state)
        case Launch():
            with recorded_upkeep(store, "launch", state) as recording:
                return launch(recording.store, state, action)
        case Resize():
            return _resize(store, state, action)


def _resize(store: Store, state: StackState, action: Resize) -> StackState:
    """A resize that fails is undone, and raises nothing."""
    with recorded_upkeep(store, "resize", state) as recording:
        after = resize(recording.store, state, action)
        last = after.required_record.resize
        if last and last.problem and last != state.required_record.resize and not action.is_repair:
            recording.conclude(state.id, SkyiacError("resize-failed", last.problem))
        return after
