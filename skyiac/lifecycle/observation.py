"""What was found out about a cluster, from its agent and from its target."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from skyiac.client.agent import AgentInfo
from skyiac.client.jobs import JobStatus
from skyiac.client.status_report import StatusReport
from skyiac.errors import SkyiacError
from skyiac.lifecycle.backoff import backoff_left
from skyiac.lifecycle.phase import Launching, Phase, Up
from skyiac.state.plan_summary import PlanSummary

Answer = AgentInfo | SkyiacError | None
"""What an agent said, why it could not be asked, or None if its files are not on its node."""

NOT_ASKED = SkyiacError("not-asked", "as last recorded; --refresh asks its agent")


class NodeState(Enum):
    """Why a node does not run. The values complete "the node was"."""

    STOPPED = "stopped"
    """Somebody meant it to be off."""
    PREEMPTED = "preempted"
    POWERED_OFF = "powered off"
    """From within."""
    LOST = "lost"
    """It no longer exists, and neither does its disk."""


@dataclass(frozen=True)
class Nodes:
    """What a target says of a cluster's nodes, by the names of their resources."""

    names: frozenset[str]
    lost: frozenset[str] = frozenset()
    off: Mapping[str, NodeState] = field(default_factory=dict)
    """A key may also name what runs the nodes, such as a StatefulSet."""

    @property
    def not_running(self) -> dict[str, NodeState]:
        if self.off and self.lost == self.names:  # Such as the pods of a StatefulSet that is scaled to 0.
            return dict(self.off)
        return dict.fromkeys(sorted(self.lost), NodeState.LOST) | dict(self.off)

    @property
    def are_all_lost(self) -> bool:
        return bool(self.names) and self.lost == self.names and not self.off

    @property
    def are_all_off(self) -> bool:
        return bool(self.lost or self.off) and self.names <= self.lost.union(self.off)

    @property
    def is_head_lost(self) -> bool:
        lost = (name for name, state in self.not_running.items() if state is NodeState.LOST)
        return self.are_all_lost or any(map(_is_head, lost))

    def is_worker_down(self, number: int) -> bool:
        return self.are_all_off or any(name.endswith(f"-worker-{number}") for name in self.not_running)

    @property
    def has_only_workers(self) -> bool:
        """Whether workers run, and the head does not."""
        return any(map(_is_head, self.not_running)) and not self.are_all_off

    def have(self, state: NodeState) -> bool:
        return state in self.not_running.values()

    def __str__(self) -> str:
        return ", ".join(f"{name} was {state.value}" for name, state in self.not_running.items())


@dataclass(frozen=True)
class Observation:
    agent: Answer = NOT_ASKED
    own_jobs: Mapping[int, JobStatus] = field(default_factory=dict)
    """The statuses of the task's own jobs, if the agent was asked for them."""
    nodes: Nodes | SkyiacError | None = None
    """What the target said, why it could not be asked, or None if it was not."""
    report: StatusReport | None = None
    """The last status report that the head stored, if the head does not answer."""
    autostop: StatusReport | None = None
    """The report of an autostop that has fired, and that the state does not record yet."""
    has_expired_report: bool = False
    """Whether the head has powered itself off, and only its disk can still say why."""
    is_locked: bool = False
    """Whether another command holds the stack's lock."""
    is_being_deleted: bool = False
    backed_up_until: int = 0
    """The last id in the backup of a lost queue, if that has unfinished jobs other than the task's own."""

    @classmethod
    def of_agent(cls, agent: Answer) -> "Observation":
        return cls(agent, autostop=agent.autostop if isinstance(agent, AgentInfo) else None)

    @property
    def has_agent(self) -> bool:
        """Whether the head said how its agent stands."""
        return isinstance(self.agent, AgentInfo)

    @property
    def is_queue_lost(self) -> bool:
        return self.agent is None or (isinstance(self.nodes, Nodes) and self.nodes.is_head_lost)

    @property
    def stall(self) -> StatusReport | None:
        """The report of a cluster that has stopped itself because its jobs waited for a worker."""
        report = self.report
        return report if report and report.missing_workers else None

    def has_jobs_to_restore(self, own_jobs: tuple[int, ...]) -> bool:
        """Whether a new head would get work besides the task's job, and would know how that has ended."""
        have_ended = self.report is not None and self.report.is_idle_after(self.backed_up_until)
        return self.backed_up_until >= max(own_jobs, default=1) and not have_ended

    def with_target(
        self, plan: PlanSummary, phase: Phase, nodes: Nodes, report: StatusReport | None, now: float
    ) -> "Observation":
        """Adds what the target said. Jobs can write a report, so one proves an autostop only if a node is off."""
        report = unless_stale(report, phase)
        if report is None and _needs_expired_report(plan, nodes):
            return replace(self, nodes=nodes, has_expired_report=True)
        nodes = replace(nodes, off={name: _as_meant(name, nodes, plan, report) for name in nodes.off})
        unforced = sum(state is not NodeState.PREEMPTED for state in nodes.off.values())
        is_new = isinstance(phase, Launching) and not phase.own_jobs
        may_autostop = plan.autostop and not (is_new or plan.halting_deletes_nodes)
        if report is None and may_autostop and not plan.ends_with_job and unforced == max(len(nodes.names), 1):
            report = StatusReport("stop", now, {})  # A guess, so never "down": that would have the disks deleted.
        has_fired = plan.autostop and report and report.state in ("stop", "down") and nodes.not_running
        return replace(self, nodes=nodes, report=report, autostop=report if has_fired else self.autostop)


def unless_stale(report: StatusReport | None, phase: Phase) -> StatusReport | None:
    """A report from before the cluster was last started is there only because no later one could be stored."""
    started = (phase.last_autostop_at or 0) if isinstance(phase, Up | Launching) else 0
    since = max(started, phase.tried_at) if isinstance(phase, Launching) else started
    return report if report and report.at > since else None


def needs_own_jobs(plan: PlanSummary, phase: Phase, agent: Answer) -> bool:
    """Whether `decide` needs the statuses of the task's own jobs."""
    if not (isinstance(phase, Up | Launching) and phase.own_jobs and not phase.outcome):
        return False
    if not isinstance(agent, AgentInfo) or not agent.takes_requests or agent.autostop:
        return False
    # They count only once all have ended.
    if sum(agent.jobs.values()) - agent.unfinished_jobs < len(phase.own_jobs):
        return False
    is_busy = agent.unfinished_jobs > 0  # A report names jobs only while the cluster is idle.
    return is_busy or isinstance(phase, Launching) or plan.ends_with_job or not plan.report_outlives_head


def needs_agent(phase: Phase, now: float) -> bool:
    """Whether `decide` needs more than the phase."""
    return isinstance(phase, Up) or (isinstance(phase, Launching) and not backoff_left(phase, now))


def needs_target(phase: Phase, agent: Answer) -> bool:
    """Whether `decide` needs the target's word too, which costs a run of the engine."""
    if isinstance(phase, Launching):
        return True
    return not isinstance(agent, AgentInfo) or (is_serving(agent) and is_waiting_for_workers(agent))


def needs_report(phase: Phase, observation: Observation) -> bool:
    """Whether to read the head's status report. A cluster can autostop after a launch that was killed at its end."""
    return isinstance(phase, Up | Launching) and not observation.has_agent


def is_serving(agent: Answer) -> bool:
    return isinstance(agent, AgentInfo) and agent.pid is not None and agent.autostop is None


def is_waiting_for_workers(agent: AgentInfo) -> bool:
    return agent.unfinished_jobs > 0 and not all(node.joined for node in agent.nodes)


def _needs_expired_report(plan: PlanSummary, nodes: Nodes) -> bool:
    """Whether the head powered itself off, perhaps for an autodown to finish, or for a worker to bring back."""
    is_head_off = any(_is_head(name) and state is NodeState.POWERED_OFF for name, state in nodes.off.items())
    may_have_stalled = plan.recovery != "NONE" and (nodes.have(NodeState.PREEMPTED) or nodes.have(NodeState.LOST))
    has_autodown = plan.autostop is not None and plan.autostop.down
    is_wanted = (has_autodown or may_have_stalled) and not (plan.replica or nodes.have(NodeState.STOPPED))
    return plan.report_expires and is_head_off and is_wanted


def _as_meant(name: str, nodes: Nodes, plan: PlanSummary, report: StatusReport | None) -> NodeState:
    """A node that was powered off from within was meant to be off, unless it missed its head or a worker.

    Not every target can tell that from a stop, and none does for a VM on demand.
    """
    state, missing = nodes.off[name], report.missing_workers if report else ()
    if state is NodeState.PREEMPTED:
        return state
    if missing and not name.endswith(tuple(f"-worker-{number}" for number in missing)):
        return NodeState.POWERED_OFF
    is_headless = state is NodeState.POWERED_OFF or (nodes.is_head_lost and not plan.use_spot)
    may_be_headless = plan.workers_autostop_alone and not _is_head(name)
    return NodeState.POWERED_OFF if is_headless and may_be_headless else NodeState.STOPPED


def _is_head(name: str) -> bool:
    return name.endswith("-head")
