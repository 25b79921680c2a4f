"""Tells heads that a controller is on its way, so that the autodown of a short job waits for its first round."""

import time
from collections.abc import Sequence

from skyiac.client.heartbeats import WATCHING
from skyiac.controller import background, presence
from skyiac.deploy.clusters.agents import ask_agent, may_have_autostopped
from skyiac.deploy.clusters.connection import Connection, cached_connection
from skyiac.deploy.clusters.deadline import QUICK_SECONDS, work_until
from skyiac.state.state import StackState
from skyiac.state.store import Store


def announce_controller(store: Store, states: Sequence[StackState]) -> None:
    due = [
        each for each in filter(may_have_autostopped, states) if each.summary.autostop and each.summary.autostop.down
    ]
    if due and _has_controller(store):
        connections = list(filter(None, (cached_connection(store, state) for state in due)))
        work_until(QUICK_SECONDS, _announce, connections)


def _announce(connection: Connection) -> None:
    ask_agent(connection, quick=True, heartbeats=[WATCHING])


def _has_controller(store: Store) -> bool:
    if background.is_running(store.backend):
        return True
    return presence.read_lease(store.backend, recent_will_do=True).live_holder(time.time()) is not None
