"""A job group: a parent that has no stack of its own, and owns a cluster for each of its tasks.

The parent decides when the tasks start and end. Placement, recovery and shutdown are each cluster's own.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from skyiac.client.jobs import JobStatus
from skyiac.client.peers import Peers
from skyiac.compiler.environments import SEPARATOR
from skyiac.lifecycle.decide import worst_of
from skyiac.lifecycle.phase import Incomplete, Launching, Pending, Phase, Removed, Removing, Up
from skyiac.lifecycle.status import Status
from skyiac.state.group_summary import GroupSummary
from skyiac.state.plan_summary import PlanSummary

_LEAST_TO_MOST_URGENT: tuple[Status, ...] = ("GONE", "UP", "STOPPED", "PENDING", "INIT", "UNKNOWN")


@dataclass(frozen=True)
class Member:
    """What was found out about one task's cluster."""

    plan: PlanSummary
    phase: Phase
    is_locked: bool = False
    """Whether another command is at work on it."""
    addresses: tuple[str, ...] = ()
    """Those of its nodes, by rank."""
    peers: Peers | None = None
    """What its head knows of the group. None unless that answers."""
    outcome: JobStatus | None = None
    """How the task's job ended, if it has."""
    ended_at: float | None = None

    @property
    def group(self) -> GroupSummary:
        assert self.plan.group
        return self.plan.group

    @property
    def is_removed(self) -> bool:
        return isinstance(self.phase, Removing | Removed)

    @property
    def has_ended(self) -> bool:
        return self.outcome is not None or self.is_removed


Members = Mapping[str, Member]
"""By task. A task whose stack does not exist is missing."""


@dataclass(frozen=True)
class Changes:
    peers: Mapping[str, Peers] = field(default_factory=dict)
    """What to tell the head of each task."""
    is_needed: bool = False
    """Whether a primary task goes on, or is being recovered."""
    cancel: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    """Those that are needed no longer, and that the controller has failed to recover."""
    relaunch: tuple[str, ...] = ()
    retry_in: float | None = None
    """Seconds until the next task's `termination_delay` is over."""


def reconcile(group: GroupSummary, members: Members, now: float) -> Changes:
    """`group` is any member's. A primary whose stack was deleted counts as cancelled."""
    primaries = [members[task] for task in group.primaries if task in members]
    has_ended = all(each.has_ended for each in primaries)
    peers = peers_of(group, members, is_started=not has_ended and _may_start(group, members))
    # A task that has started stays so. Only an `up` that runs it again takes that back.
    told = {
        task: Peers(peers.is_started or each.peers.is_started, peers.hosts, peers.primaries)
        for task, each in members.items()
        if each.peers and not each.is_locked
    }
    if not has_ended:
        is_needed = any(not each.has_ended and _goes_on(each, now) for each in primaries)
        relaunch = tuple(task for task, each in members.items() if is_needed and _has_given_up(each))
        return Changes(told, is_needed, relaunch=relaunch)
    has_succeeded = outcome_of(group, members) is JobStatus.SUCCEEDED
    ended_at = max((each.ended_at or now for each in primaries), default=now)
    left = {
        task: ended_at + each.group.termination_delay - now if has_succeeded else 0
        for task, each in members.items()
        if not (each.has_ended or each.is_locked)
    }
    due = [task for task, seconds in left.items() if seconds <= 0]
    return Changes(
        told,
        cancel=tuple(task for task in due if task in told),
        remove=tuple(task for task in due if task not in told and isinstance(members[task].phase, Launching)),
        retry_in=min((each for each in left.values() if each > 0), default=None),
    )


def peers_of(group: GroupSummary, members: Members, *, is_started: bool) -> Peers:
    """A cluster that is removed loses its names: another may get its addresses."""
    present = {task: each for task, each in members.items() if group.is_connected and not each.is_removed}
    hosts = {
        f"{task}-{rank}.{name}": address
        for name in (group.name, group.name.rpartition(SEPARATOR)[2])  # A file's own name holds in any environment.
        for task, each in present.items()
        for rank, address in enumerate(each.addresses)
    }
    running = (each for task, each in present.items() if task in group.primaries and not each.has_ended)
    return Peers(is_started, hosts, tuple(address for each in running for address in each.addresses[:1]))


def outcome_of(group: GroupSummary, members: Members) -> JobStatus | None:
    """Returns the worst status of the primary tasks, once all have ended."""
    primaries = [members.get(task) for task in group.primaries]
    if any(each and not each.has_ended for each in primaries):
        return None
    return worst_of((each and each.outcome) or JobStatus.CANCELLED for each in primaries)


def group_status(statuses: Iterable[Status]) -> Status:
    """Returns a group's status from those of its members. It is `UP` until the last of them is gone."""
    return max(statuses, key=_LEAST_TO_MOST_URGENT.index, default="GONE")


@dataclass(frozen=True)
class Rerun:
    """What an `up` does with the tasks that have a cluster or a record."""

    again: frozenset[str] = frozenset()
    """Those that run again even if they are unchanged, in place of any job that still runs."""
    left_alone: frozenset[str] = frozenset()
    """Those that have ended, and stay so."""


def what_to_rerun(
    group: GroupSummary, members: Members, changed: Collection[str], *, is_forced: bool, retries: bool
) -> Rerun:
    """A group that has ended runs again as a whole, and one that has not gets back the tasks that it lacks.

    `is_forced` is `--rerun`. With `retries`, a failure is reason enough.
    """
    unfinished = {task for task in group.tasks if task not in members or isinstance(members[task].phase, Incomplete)}
    retries |= bool(unfinished)  # A task fails when it waits in vain for the others.
    ended = {task for task, each in members.items() if each.has_ended and task not in unfinished}
    if ended.issuperset(group.primaries):
        has_failed = outcome_of(group, members) is not JobStatus.SUCCEEDED
        if is_forced or changed or unfinished or (retries and has_failed):
            return Rerun(again=frozenset(members))
        return Rerun(left_alone=frozenset(ended))
    again = {
        task
        for task in ended
        if is_forced
        or task in changed
        or members[task].outcome is None
        or (retries and members[task].outcome is not JobStatus.SUCCEEDED)
    }
    return Rerun(frozenset(again), frozenset(ended - again))


def _may_start(group: GroupSummary, members: Members) -> bool:
    """Whether every task has had its nodes. A head that is new since then learns that from the others."""
    if any(each.peers and each.peers.is_started for each in members.values()) and not _is_being_applied(members):
        return True
    return members.keys() >= set(group.tasks) and all(
        not each.is_locked and (isinstance(each.phase, Up) or each.outcome is not None) for each in members.values()
    )


def _is_being_applied(members: Members) -> bool:
    """Whether a user's command is launching a task, or was until it was killed."""
    return any(isinstance(each.phase, Incomplete | Pending) for each in members.values())


def _goes_on(primary: Member, now: float) -> bool:
    is_being_recovered = isinstance(primary.phase, Launching) and primary.phase.is_being_tried(now)
    return primary.peers is not None or is_being_recovered


def _has_given_up(member: Member) -> bool:
    """Whether it removed itself because the primaries were off, as preempted ones are until a controller comes."""
    plan = member.plan
    is_time_limit = plan.autostop is not None and plan.autostop.is_time_limit
    may_return = not (member.group.is_primary or is_time_limit or member.is_locked) and plan.recovery != "NONE"
    return may_return and member.phase == Removed(None)
