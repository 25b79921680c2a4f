"""Executes what `lifecycle.group` decides for a job group. Each member's own round recovers and removes it."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from skyiac.client.client import Client
from skyiac.client.jobs import JobStatus
from skyiac.client.peers import set_peers
from skyiac.controller.execute import execute
from skyiac.controller.launch_queue import DueLaunch, launch_in_order
from skyiac.controller.report import Report
from skyiac.deploy.apply.autostop import release_autostop
from skyiac.deploy.apply.stored_update import CONTENDED
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.clusters.members import is_primary_being_made, observe_members, read_members
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Cause, Launch, Remove
from skyiac.lifecycle.group import Changes, reconcile
from skyiac.lifecycle.phase import Launching, Up, phase_of
from skyiac.remote.transport import UnreachableError
from skyiac.state.context import Event
from skyiac.state.group_summary import GroupSummary
from skyiac.state.parents import children_last_seen
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import JOB


def reconcile_groups(store: Store, groups: Iterable[GroupSummary]) -> float | None:
    """Returns the seconds until a `termination_delay` is over. One group's failure keeps no other from its turn."""

    def reconcile_or_warn(group: GroupSummary) -> float | None:
        try:
            return _reconcile_group(store, group).retry_in
        except (SkyiacError, OSError) as error:
            store.context.interrupt.check()
            if getattr(error, "code", None) not in CONTENDED:
                store.context.on_event(Event("warning", group.name, message=getattr(error, "message", str(error))))
            return None

    return min(filter(None, store.context.in_parallel(reconcile_or_warn, list(groups))), default=None)


def _reconcile_group(store: Store, group: GroupSummary) -> Changes:
    states = read_members(store, group)
    members = observe_members(store, states)
    # An `up` that was killed leaves members that disagree, and then none may be ended on another's word.
    live = [each.group for each in members.values() if not each.has_ended] + _former_members(store, group)
    disagree = any((each.tasks, each.primaries) != (group.tasks, group.primaries) for each in live)
    if disagree or is_primary_being_made(store, group, states):
        return Changes()
    changes = reconcile(group, members, time.time())

    def tell(task: str) -> None:
        state = states[task]
        is_news = changes.peers[task] != members[task].peers or (changes.is_needed and task not in group.primaries)
        with suppress(UnreachableError), connection_of(store, state).client() as client:
            if is_news:
                set_peers(client, changes.peers[task], is_needed=changes.is_needed)
            if task in changes.cancel:
                _cancel(store, state, client)

    store.context.in_parallel(tell, list(changes.peers))
    for task in changes.remove:
        reason = "the primary tasks have ended, so it is not recovered"
        execute(store, states[task], Remove(Cause.NODES_OFF, time.time(), JobStatus.CANCELLED, reason))
    relaunch = Launch("it had removed itself while the primary tasks were off")
    launch_in_order(store, [DueLaunch.of(states[task], relaunch) for task in changes.relaunch], partial(_tell, store))
    return changes


def _former_members(store: Store, group: GroupSummary) -> list[GroupSummary]:
    """Returns what the clusters say that still run a task which `group` does not have."""
    running = (each for each in children_last_seen(store, group.name) if isinstance(phase_of(each), Up | Launching))
    return [theirs for each in running if (theirs := each.summary.group) and theirs.task not in group.tasks]


def _tell(store: Store, report: Report) -> None:
    if report.is_launched:
        release_autostop(store, [report.name])
    store.context.on_event(Event("warning" if report.is_problem else "note", report.name, message=report.text))


def _cancel(store: Store, state: StackState, client: Client) -> None:
    """Cancels the task's job, and any of an earlier version for which that waits."""
    jobs = client.jobs([*state.own_jobs, *map(int, state.outputs_of(JOB).get("earlier", ()))])
    if running := [job.id for job in jobs if not job.status.is_final and job.status is not JobStatus.CANCELLING]:
        client.cancel(running)
        message = "the primary tasks have ended, so its job is cancelled"
        store.context.on_event(Event("note", state.id.name, message=message))
