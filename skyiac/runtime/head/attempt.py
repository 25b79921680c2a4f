"""One attempt of a job: its setup if that is due, then its ranks, until no process of it is left on any node."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from skyiac.runtime.head.job import Job
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.spec import Spec
from skyiac.runtime.loop import Timer
from skyiac.runtime.scheduler.resources import WHOLE
from skyiac.runtime.status import JobStatus
from skyiac.runtime.usage.totals import job_usage
from skyiac.runtime.wire import Message

# Outcomes: why an attempt ends. They are stored, so their values stay.
SUCCESS = "success"
FAILURE = "failure"
SETUP_FAILURE = "setup-failure"
TIME_OUT = "time-out"
"""It ran, or left its GPUs idle, for longer than it may."""
EVICTION = "eviction"
LOSS = "loss"
CANCELLATION = "cancellation"
DEFERRAL = "deferral"
"""The job cannot run beside jobs of another version, and is requeued until they have ended."""

_LEFTOVER_DELAY = 0.25  # For the likes of `> >(tee log)`, which end by themselves just after their script.
_LEFTOVER_GRACE = 2


class Rank(NamedTuple):
    member: Member
    device_ids: Sequence[str]


class Setup(NamedTuple):
    job_id: int
    spec_id: int
    digest: str


def job_id_in(key: str) -> int:
    """The job id in a task's key, `JOB/ATTEMPT.PHASE.RANK`. That key is also the path of the task's log."""
    return int(key.partition("/")[0])


class Attempt:
    """Derives an outcome from its tasks' reports. It sends no command and stores nothing: its `Runner` does."""

    def __init__(self, job: Job, spec: Spec, ranks: Sequence[Rank]) -> None:
        self.job = job
        self.spec = spec
        self.ranks = ranks
        self.setup: Setup | None = None
        """The setup that is running. None in the run phase."""
        self.since = 0.0
        """The start of the current phase, by the steady clock."""
        self.tasks: dict[str, Member] = {}
        self.open_tasks: set[str] = set()
        """The tasks that may still have a process."""
        self.unstarted: set[str] = set()
        """The first phase's tasks whose scripts have not been reported as started.

        For display only: it is not stored.
        """
        self.is_launched = False
        """Whether the phase's tasks have been launched. Before that, their nodes sync its files."""
        self.unready: set[Member] = set()
        """The nodes that are still syncing its files."""
        self.directories: dict[Member, str] = {}
        """The job's own directory, on each node where it has one."""
        self.has_run = False
        """Whether any of its phases was launched."""
        self.outcome: str | None = None
        self.timer: Timer | None = None
        self._exited: set[str] = set()
        self._succeeded: set[str] = set()
        self._earlier_usage = job.usage
        """The job's usage before this phase. With `_usage`, by task, a repeated report is not counted twice."""
        self._usage: dict[str, Message] = {}

    def begin_setup(self, setup: Setup, members: Sequence[Member], now: float) -> None:
        self.setup = setup
        self._begin({f"{self.job.id}/{self.job.attempts}.setup.{member.rank}": member for member in members}, now)

    def begin_run(self, now: float) -> None:
        self.setup = None
        prefix = f"{self.job.id}/{self.job.attempts}.run"
        self._begin({f"{prefix}.{index}": rank.member for index, rank in enumerate(self.ranks)}, now)

    def _begin(self, tasks: dict[str, Member], now: float) -> None:
        self.tasks, self.open_tasks, self.since = tasks, set(tasks), now
        self._exited, self._succeeded, self.is_launched = set(), set(), False
        self._earlier_usage, self._usage = self.job.usage, {}

    def on_report(self, key: str, report: Message) -> None:
        member, code = self.tasks[key], report["code"]
        self.unstarted.discard(key)
        if "usage" in report:
            self.record_usage(key, report["usage"])
        if "out_of_memory" in report and not report["lost"]:
            self._on_out_of_memory(key, report)
        if report["lost"]:
            self._on_loss(key, f"{member.display_name} lost touch with the head, or was shut down")
        elif code is not None and key not in self._exited:
            self._exited.add(key)
            # A server's other ranks may end once they have started their part.
            is_server = self.spec.restarts_always and key.endswith(".run.0")
            if code == 0 and not report["interrupted"] and not is_server:
                self._succeeded.add(key)
            self._on_exit(key, code)
        if report["ended"]:
            self.open_tasks.discard(key)

    def record_usage(self, key: str, totals: Message) -> None:
        self._usage[key] = totals
        self.job.usage = job_usage(self._earlier_usage, self._usage.values())

    def lose(self, key: str, details: str) -> None:
        """Record that a task has certainly ended, with an unknown result."""
        self._on_loss(key, details)
        self.open_tasks.discard(key)

    def set_outcome(self, outcome: str, details: str | None) -> None:
        """Set the outcome. The first one stands, except that a cancellation overrides any but success."""
        if self.outcome is None or (outcome == CANCELLATION and self.outcome != SUCCESS):
            self.outcome, self.job.details = outcome, details

    def _on_exit(self, key: str, code: int) -> None:
        if len(self._succeeded) == len(self.tasks) and not self.setup and self.outcome != CANCELLATION:
            # Also if an eviction or the time limit was on its way: the work is done.
            self.outcome, self.job.details, self.job.exit_code = SUCCESS, None, 0
        elif key not in self._succeeded:
            if self.job.exit_code is None:
                self.job.exit_code = code
            if self.setup:
                self.set_outcome(SETUP_FAILURE, f"setup exited with code {code} on {self.tasks[key].display_name}")
            else:
                who = f"rank {key.rpartition('.')[2]} " if len(self.tasks) > 1 else ""
                self.set_outcome(FAILURE, f"{who}exited with code {code}")

    def _on_out_of_memory(self, key: str, report: Message) -> None:
        """Fail the attempt, or explain its failure: another rank may have noticed first."""
        from skyiac.runtime.usage.explain import out_of_memory

        is_certain = report["out_of_memory"]["by"] != "unknown"
        if self.outcome is None or (is_certain and self.outcome in (FAILURE, SETUP_FAILURE)):
            self.outcome = SETUP_FAILURE if self.setup else FAILURE
            self.job.details = out_of_memory(report, self.spec.memory_gib, self.tasks[key].display_name)

    def _on_loss(self, key: str, details: str) -> None:
        if key not in self._exited:
            if self.outcome in (FAILURE, SETUP_FAILURE):  # The other ranks notice a lost node before the head does.
                self.outcome = None
            self.set_outcome(LOSS, details)

    def stop_command(self, key: str) -> Message:
        if self.outcome == SUCCESS or (key in self._exited and self.outcome == FAILURE):
            return {"op": "stop", "task": key, "delay": _LEFTOVER_DELAY, "grace": min(self.spec.grace, _LEFTOVER_GRACE)}
        reason = self.job.details or ("cancelled" if self.outcome == CANCELLATION else None)
        return {"op": "stop", "task": key, "delay": 0, "grace": self.spec.grace, "reason": reason}

    def unresponsive_member(self) -> Member | None:
        return next((self.tasks[key] for key in self.open_tasks if self.tasks[key].is_down), None)

    def status(self) -> JobStatus:
        if self.outcome == CANCELLATION:
            return JobStatus.CANCELLING
        if self.outcome == LOSS or self.unresponsive_member():
            return JobStatus.RECOVERING
        return JobStatus.SETTING_UP if self.setup else JobStatus.RUNNING

    @property
    def is_starting(self) -> bool:
        return bool(self.unstarted or self.unready) and self.outcome is None and not self.unresponsive_member()

    def device_usage(self, ended_at: float | None) -> Message:
        """The devices that it has held, and for how long. It is stored: a key may be added, but never removed."""
        return {
            "job": self.job.id,
            "attempt": self.job.attempts,
            "devices": [(member.rank, device) for member, device_ids in self.ranks for device in device_ids],
            "share": self.job.demand.share / WHOLE,
            "started_at": self.job.started_at,
            "ended_at": ended_at,
            "verdict": self.outcome,
        }

    def to_json(self) -> Message:
        state: Message = {
            "ranks": [(member.name, device_ids) for member, device_ids in self.ranks],
            "setup": self.setup,
            "since": self.since,
            "tasks": {key: member.name for key, member in self.tasks.items()},
            "verdict": self.outcome,
            "is_launched": self.is_launched,
            "has_run": self.has_run,
            "directories": {member.name: path for member, path in self.directories.items()},
        }
        if self._earlier_usage or self._usage:
            state["usage"] = self._earlier_usage, dict(self._usage)
        return state

    def restore(self, state: Message, tasks: dict[str, Member], now: float) -> None:
        """Restore stored state. Every task counts as open again, until its supervisor has repeated its report."""
        self._begin(tasks, min(state["since"], now))
        self.setup = Setup(*state["setup"]) if state["setup"] else None
        self.outcome = state["verdict"]
        self._earlier_usage, self._usage = state.get("usage", (None, {}))
        self.is_launched, self.has_run = state.get("is_launched", True), state.get("has_run", True)
        if self.is_launched:
            paths = state.get("directories", {})
            self.directories = {member: paths[member.name] for member in tasks.values() if member.name in paths}
