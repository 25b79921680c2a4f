"""Decides which possible losses are real, given the jobs that the cluster has run and is running."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from skyiac.compiler.plan import AutostopPlan, Plan
from skyiac.deploy.changes import Loss
from skyiac.deploy.losses import ONCE_A_JOB_HAS_RUN, WHILE_A_JOB_IS_UNFINISHED, loss_from
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.risks import Risk, risks_of
from skyiac.deploy.steps import StepCollector
from skyiac.provider.resumption import Decision
from skyiac.state.state import StackState
from skyiac.tokens import AGENT, JOB


@dataclass(frozen=True)
class Assessment:
    desired: DesiredStack
    state: StackState
    collected: StepCollector

    def risks(self) -> Iterator[Risk]:
        """Yields the risks that the user has not agreed to with `--replace-job` or an earlier `on_change`."""
        if not (isinstance(after := self.desired.plan, Plan) and self.state.record and self.state.outputs_of(AGENT)):
            return
        before = self.state.cluster_plan
        if self._adds_down_flag and not after.autostop:  # The target has no autostop, so `up` itself removes it.
            after = after.model_copy(update={"autostop": AutostopPlan(idle_minutes=0, down=True)})
        may_cancel = self.desired.replace_job or before.on_change == after.on_change == "replace"
        ending = len(self.outdated_jobs("waiting")) + len(self.outdated_jobs("running")) * may_cancel
        for risk in risks_of(before, after, has_instance_disks=self._has_instance_disks):
            if risk.loss not in WHILE_A_JOB_IS_UNFINISHED or not 0 < self._unfinished_jobs <= ending:
                yield risk
        if after.on_change == "replace" and not may_cancel and (self.submits or self.outdated_jobs("running")):
            yield Risk(Loss.CANCELLED, "job.on_change")

    def is_lost_now(self, loss: Loss | None) -> bool:
        if loss in ONCE_A_JOB_HAS_RUN:
            agent = self.collected.found(AGENT)
            # With the head gone nobody can say what ran on the workers.
            return bool(agent.get("has_run_jobs") if agent else self.state.outputs_of(AGENT))
        if loss in WHILE_A_JOB_IS_UNFINISHED:
            return self._unfinished_jobs > 0
        return loss is not Loss.CANCELLED or (self._unfinished_jobs > 0 and bool(self.outdated_jobs("running")))

    @property
    def submits(self) -> bool:
        step = next((step for step in self.collected.steps.values() if step.type == JOB), None)
        is_edited = step and {"jobs", "uploads", "sources", "reruns", "revision"} & set(step.changed)
        return bool(is_edited) or any(each.runs for each in self.decisions)

    @cached_property
    def decisions(self) -> list[Decision]:
        """What an update of the job would do with each task."""
        return [Decision(**each) for each in self.collected.previewed.get(JOB, {}).get("decisions", ())]

    def outdated_jobs(self, status: Literal["running", "waiting"]) -> list[int]:
        """Returns the task's jobs that are of an earlier version, or will be. Only a new job supersedes one."""
        if status == "waiting" and not self.submits:
            return []
        seen = self.collected.found(JOB)
        own = (seen.get("latest") or seen.get("ids", ())) if self.submits else ()
        earlier = {*seen.get("earlier", ()), *own} - {each.job for each in self.decisions if not each.runs}
        return [int(number) for number in seen.get(status, ()) if number in earlier]

    @property
    def _unfinished_jobs(self) -> int:
        return 0 if self.state.is_stopped else int(self.collected.found(AGENT).get("unfinished_jobs", 0))

    @property
    def _adds_down_flag(self) -> bool:
        had_it = self.state.record is not None and self.state.record.up_flags.down
        return self.desired.record.up_flags.down and not had_it

    @property
    def _has_instance_disks(self) -> bool:
        """Whether the cluster has disks that a stop would wipe."""
        return any(
            loss_from(self.state, each.type, "update", ["stopped"], each.inputs) is Loss.SCRATCH
            for each in self.state.resources
        )
