"""Works out whether a cluster's jobs and logs can be saved before its head is deleted, and how."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from skyiac.client.agent import AgentInfo
from skyiac.client.export import Part, QueueFacts, from_printed
from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import AutostopPlan
from skyiac.compiler.targets import target_named
from skyiac.components.targets import resources_for
from skyiac.deploy.clusters.agents import ask_agent, ask_all
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.clusters.observe import observe_after
from skyiac.deploy.job_records.save import find_saved
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import NOT_ASKED, Answer, Nodes
from skyiac.state.job_catalog import queue_of
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import why_unusable
from skyiac.tokens import AGENT


@dataclass(frozen=True)
class Readable:
    """The head answers."""


@dataclass(frozen=True)
class Saved:
    """The record is complete already, or there never was a queue."""


@dataclass(frozen=True)
class Halted:
    """The head is off, and has to be started."""


@dataclass(frozen=True)
class Printed:
    """The head kept no disk, and printed its queue to its cloud's log before it stopped."""

    parts: Sequence[Part]


@dataclass(frozen=True)
class Lost:
    reason: str


@dataclass(frozen=True)
class Silent(Lost):
    """The head may exist, but does not answer. One that is still powering off looks like this too."""


Outlook = Readable | Saved | Halted | Printed | Lost


def outlook_for(store: Store, state: StackState, answer: Answer = NOT_ASKED) -> Outlook:
    """`answer` is the agent's, if the caller has asked it. The engine runs only if the head is silent."""
    if not (state.record and queue_of(state)):
        return Saved()
    if unusable := why_unusable(state):
        return Lost(unusable.message)
    if answer is NOT_ASKED and not (state.is_stopped and powers_off(state) and not _is_in_reach(state)):
        answer = ask_agent(connection_of(store, state), quick=False)
    if isinstance(answer, AgentInfo):
        return Readable()
    saved = find_saved(store, state)
    if saved and (saved.is_complete(state, None) or saved.is_complete(state, stored_report(state))):
        return Saved()
    if answer is None:
        return Lost("its queue is no longer on the head")
    if state.is_stopped or state.record.wakes:
        return _while_off(state)
    nodes = observe_after(store, state, answer).nodes
    if isinstance(nodes, Nodes) and is_head_off(nodes):
        return _while_off(state)
    if isinstance(nodes, Nodes) and nodes.is_head_lost:
        printed = _printed(state) if state.summary.halting_deletes_nodes else None
        return printed or Lost("its head no longer exists")
    if isinstance(ask_all([connection_of(store, state)], quick=True).get(state.id.name), AgentInfo):
        return Readable()  # The link had dropped only for a moment.
    of_target = f", and {nodes.message}" if isinstance(nodes, SkyiacError) else ""
    return Silent(f"its head does not answer ({answer.message}){of_target}")


def is_head_off(nodes: Nodes) -> bool:
    """Whether the head is switched off, or what runs the nodes is: a StatefulSet's pods then end one by one."""
    return any(name.endswith("-head") or name not in nodes.names for name in nodes.off)


def describe_loss(store: Store, state: StackState) -> str:
    """Returns what is lost if the head is not read again."""
    saved = find_saved(store, state)
    if saved is None or not saved.last_id:
        return "the records and logs of its jobs"
    return f"whatever its jobs did and printed after {saved.time_text}, when they were last saved"


def powers_off(state: StackState) -> bool:
    """Whether skyiac can switch its nodes off and on. Other nodes either stay within reach, or are gone."""
    return target_named(state.summary.cloud).why_not_stoppable(state.cluster_plan) is None


def keeps_disk(state: StackState) -> bool:
    """Whatever may autostop without being removed keeps its disk."""
    stopping = state.cluster_plan.model_copy(update={"autostop": AutostopPlan(idle_minutes=0)})
    return target_named(state.summary.cloud).why_no_autostop(stopping) is None


def can_switch_off(state: StackState) -> bool:
    """Whether skyiac can end what its nodes bill, and keep the head's disk."""
    has_switch = any(resources_for(state.summary.cloud).is_switch(each.type) for each in state.resources)
    return powers_off(state) or (has_switch and keeps_disk(state))


def bills_until_deleted(state: StackState) -> bool:
    return state.summary.hourly != 0 and not can_switch_off(state)


def stored_report(state: StackState) -> StatusReport | None:
    """Returns the report that the head has stored since it was last started."""
    with suppress(SkyiacError):
        if state.summary.stores_report:
            text = resources_for(state.summary.cloud).read_status_report(state.cluster_plan, state.resources)
            report = StatusReport.parse(text)
            return report if report and report.at > (state.outputs_of(AGENT).get("last_rest_at") or 0) else None
    return None


def _is_in_reach(state: StackState) -> bool:
    return target_named(state.summary.cloud).is_reachable_while_stopped


def _while_off(state: StackState) -> Halted | Printed | Lost:
    if resources_for(state.summary.cloud).shared_hosts(state.cluster_plan) or _is_in_reach(state):
        return Lost("its host does not answer")
    if not keeps_disk(state):
        return _printed(state) or Lost("its head kept no disk when it stopped")
    return Halted()


def _printed(state: StackState) -> Printed | None:
    parts = from_printed(resources_for(state.summary.cloud).read_printed_queue(state.cluster_plan, state.resources))
    is_its_queue = parts and isinstance(parts[0], QueueFacts) and parts[0].queue == queue_of(state)
    return Printed(parts) if is_its_queue else None
