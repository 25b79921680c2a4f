"""Probes many clusters' agents in parallel, so that a slow one delays none of the others."""

from collections.abc import Sequence
from contextlib import suppress

from skyiac.client.agent import AgentInfo
from skyiac.client.install import probe
from skyiac.deploy.clusters.connection import Connection, cached_connection, connection_of
from skyiac.deploy.clusters.deadline import QUICK_SECONDS, work_until
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import NOT_ASKED, Answer
from skyiac.lifecycle.phase import Up, phase_of
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import why_unusable
from skyiac.targets import find_spec
from skyiac.tokens import AGENT

NO_ANSWER = "no-answer"
_TIMEOUT_SECONDS = 30
_MOST_QUICK_LOOK_UPS = 4


def ask_agents(
    store: Store, states: Sequence[StackState], *, quick: bool = False, lenient: bool = False
) -> dict[str, Answer]:
    """Returns the answer of each cluster that should have a running agent, by name.

    Looking up a connection that is not cached starts the engine. `quick` does that only if few are missing.
    With `lenient`, a look-up that fails is that cluster's answer, and not an error.
    """
    running = {state.id.name: state for state in states if should_answer(state)}
    answers: dict[str, Answer] = {name: why_unusable(state) or NOT_ASKED for name, state in running.items()}
    connections = {
        name: cached_connection(store, state) for name, state in running.items() if answers[name] is NOT_ASKED
    }
    new = [running[name] for name, known in connections.items() if known is None]

    def look_up(state: StackState) -> None:
        try:
            connections[state.id.name] = connection_of(store, state)
        except SkyiacError as error:
            if not lenient or error.code == "interrupted":
                raise
            answers[state.id.name] = error  # Such as a teammate's, under another passphrase.

    if not quick or len(new) <= _MOST_QUICK_LOOK_UPS:
        store.context.in_parallel(look_up, new)
    return answers | ask_all([each for each in connections.values() if each], quick)


def why_pending_at_target(store: Store, state: StackState) -> str | None:
    """Returns the target's reason, if the cluster's nodes wait in its queue."""
    if not ((spec := find_spec(state.cloud)) and spec.may_be_pending):
        return None
    agent = ask_agents(store, [state], lenient=True).get(state.id.name)
    offline = agent.offline if isinstance(agent, AgentInfo) else None
    return offline.reason if offline and offline.is_pending else None


def should_answer(state: StackState) -> bool:
    return bool(state.outputs_of(AGENT)) and not state.is_stopped


def may_have_autostopped(state: StackState) -> bool:
    """Whether an autostop may have fired that the state does not record yet."""
    return isinstance(phase_of(state), Up) and state.summary.autostop is not None


def ask_agent(connection: Connection, *, quick: bool, heartbeats: Sequence[str] = ()) -> Answer:
    try:
        return probe(connection.nodes[0], quick=quick, heartbeats=heartbeats)
    except SkyiacError as error:
        return error


def ask_all(connections: Sequence[Connection], quick: bool) -> dict[str, Answer]:
    timeout = QUICK_SECONDS if quick else _TIMEOUT_SECONDS
    timed_out = SkyiacError(NO_ANSWER, f"no answer in {timeout} s" + "; --refresh waits longer" * quick)
    answers: dict[str, Answer] = {}

    def ask(connection: Connection) -> None:
        answers[connection.name] = timed_out
        answers[connection.name] = ask_agent(connection, quick=quick)

    for head in {each.nodes[0].transport: each.nodes[0] for each in connections}.values():
        with suppress(SkyiacError):
            head.connect()  # Importing a transport can be slow, which is not the cluster's fault.
    work_until(timeout, ask, connections)
    return dict(answers)
