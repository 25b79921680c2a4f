"""Says why each resource would change, in terms of the file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from skyiac.compiler.choices import OPAQUE, work_choices
from skyiac.compiler.diagnostics import Span
from skyiac.compiler.placement import is_same_place
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.wording import describe_member, describe_offer, describe_pool, describe_stages, summarise
from skyiac.deploy.changes import Change, Loss, StackPreview
from skyiac.deploy.losses import loss_from
from skyiac.deploy.preview.assessment import Assessment
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.steps import StepCollector, op_of
from skyiac.engine.events import Step
from skyiac.engine.urns import ROOT
from skyiac.lifecycle.phase import Removed, Removing
from skyiac.state.ownership import applied_from, describe_owner
from skyiac.state.state import StackState
from skyiac.tokens import AGENT, BUCKET, JOB

GONE = "it was deleted outside skyiac"

_MOST_TASKS = 30
_SAVED_PLAN_NOTES = {
    True: "from now on, a change by hand needs --reason",
    False: "as a saved plan, this lifts `policy.require_saved_plan`, which the config no longer has",
}
_INPUT_REASONS = {
    "secrets": "secret changed",
    "notifications": "its notifications or its event_callback changed; for that the job is not submitted again",
    "hooks": "the hooks changed",
    "reruns": "--rerun submits it again",
    "database": "the head is new, so the job runs again; other jobs come back only from a lost head's backup",
    "revision": "its nodes are replaced, so the job is submitted again",
    "code": "this version of skyiac has another agent",
}


@dataclass(frozen=True)
class Explanation:
    desired: DesiredStack
    state: StackState
    collected: StepCollector
    origins: Mapping[str, Span]

    def preview(self, notes: Sequence[str] = ()) -> StackPreview:
        plan, before = self.desired.plan, self.state.plan
        return StackPreview(
            name=plan.name,
            kind=plan.kind,
            file=self.desired.record.file,
            summary=summarise(plan),
            changes=(*self._move(), *self._changes()),
            hourly_before=before.cost.hourly if before else 0,
            hourly_after=plan.cost.hourly,
            notes=(*notes, *self._notes_on_record(), *self._notes_on_jobs(), *self.collected.warnings),
            fallbacks=tuple(map(describe_offer, plan.runners_up)) if isinstance(plan, Plan) else (),
        )

    def at_risk(self) -> tuple[Change, ...]:
        """Returns the changes that lose data once a job has run, or while one is unfinished."""
        if self._was_removed:
            return ()
        losses = ((step, self._possible_loss(step)) for step in self.collected.steps.values())
        of_steps = (
            replace(self._change(step), loss=loss)
            for step, loss in losses
            if loss in (Loss.RESULTS, Loss.WORK, Loss.JOBS)
        )
        return (*of_steps, *self._risky_edits())

    @property
    def is_new(self) -> bool:
        return self.state.plan is None or bool(self.state.queued and not self.state.has_resources)

    @property
    def why_new(self) -> str:
        return f"{self._place('')} is a new {'service' if self.desired.record.service else self.desired.plan.kind}"

    @property
    def _was_removed(self) -> bool:
        """Whether an autodown has already given up whatever is left on the nodes."""
        return isinstance(self.desired.resumes, Removing | Removed)

    @property
    def _assessment(self) -> Assessment:
        return Assessment(self.desired, self.state, self.collected)

    def _move(self) -> Iterator[Change]:
        old, new = self.desired.stored_as.name, self.desired.stack.name
        if old != new:
            yield Change(new, "update", ROOT, new, (f"renamed from {old}: the stack moves, and nothing else changes",))

    def _changes(self) -> list[Change]:
        """Returns the changes. An edit's loss goes on the step that makes it, unless that has a loss already."""
        changes = [self._change(step) for step in self.collected.steps.values()]
        for risky in (each for each in self._risky_edits() if self._assessment.is_lost_now(each.loss)):
            step = next((each for each in changes if each.type == risky.type and not each.loss), None)
            if step:
                reasons = tuple(dict.fromkeys((*step.reasons, *risky.reasons)))
                changes[changes.index(step)] = replace(step, reasons=reasons, loss=risky.loss)
            else:
                changes.append(risky)
        return [replace(each, loss=None) for each in changes] if self._was_removed else changes

    def _change(self, step: Step) -> Change:
        loss = self._possible_loss(step)
        loss = loss if self._assessment.is_lost_now(loss) else None
        return Change(self.desired.stack.name, op_of(step), step.type, step.name, tuple(self._reasons(step)), loss)

    def _risky_edits(self) -> Iterator[Change]:
        plan = self.desired.plan
        for risk in self._assessment.risks():
            kind, role = (JOB, "job") if risk.loss is Loss.CANCELLED else (AGENT, "agent")
            reasons = self.edits(*(_choice(each, risk.key) for each in (self.state.plan, plan)))
            yield Change(plan.name, "update", kind, f"{plan.physical_name}-{role}", tuple(reasons), risk.loss)

    def _possible_loss(self, step: Step) -> Loss | None:
        if self.collected.is_gone(step.urn):
            held = loss_from(self.state, step.type, "delete", (), self.collected.refreshed[step.urn].old_inputs)
            return Loss.MISSING_VOLUME if held is Loss.DATA else None
        loss = loss_from(self.state, step.type, op_of(step), step.changed, step.old_inputs)
        if loss is not Loss.RESULTS or not self._is_disposable(step):
            return loss
        staying = self.desired.record.summary.pool
        return Loss.JOBS if staying and set(self.state.pool_nodes).difference(staying.nodes) else None

    def _is_disposable(self, step: Step) -> bool:
        """Whether the step deletes a worker, or its disk, from a cluster that was a pool and stays one."""
        before, after = self.state.plan, self.desired.plan
        if not (isinstance(before, Plan) and isinstance(after, Plan) and before.pool and after.pool):
            return False
        return op_of(step) == "delete" and is_same_place(after.placement, before.placement)  # Then the head stays.

    def _reasons(self, step: Step) -> list[str]:
        if self.state.plan is None or self.is_new:
            return [self.why_new]
        if self.collected.is_gone(step.urn):
            return ["it is brought back" if self.desired.resumes else GONE]
        was_stopped, stops = self.state.is_stopped, self.desired.record.summary.stopped
        if step.change == "update" and (stops or was_stopped):
            return ["the cluster is stopped"] if stops else ["the cluster is started", *self._tasks(step)]
        reasons = [fault] if (fault := self.collected.fault(step.urn)) else []
        if step.type in (JOB, BUCKET):
            reasons += self._job_reasons(step)
        elif step.change != "update" or set(step.changed) - _INPUT_REASONS.keys():
            reasons += self.edits(self.state.plan.choices, self.desired.plan.choices)
        if step.type in (AGENT, JOB):
            changed = set(step.changed) - (
                set() if isinstance(plan := self.desired.plan, Plan) and plan.jobs else {"reruns"}
            )
            reasons += [reason for name, reason in _INPUT_REASONS.items() if name in changed]
        if reasons := reasons + self._tasks(step):
            return reasons
        if not self.state.is_complete:
            return ["the last `up` did not finish"]
        return [f"its {', '.join(step.changed)} changed" if step.changed else "it differs from its plan"]

    def _job_reasons(self, step: Step) -> list[str]:
        before, after = self.state.plan, self.desired.plan
        edits = self.edits(*(work_choices(plan) if isinstance(plan, Plan) else {} for plan in (before, after)))
        if step.old_outputs.get("setup_failed") and self.desired.retries_setup:
            edits.append("its setup failed, and is tried again")
        if not edits and step.old_outputs.get("earlier") and step.new_inputs.get("replace_running"):
            edits.append("an earlier job is cancelled")
        return edits

    def _tasks(self, step: Step) -> list[str]:
        """Returns which tasks of a pipeline run, and which are kept."""
        decisions = self._assessment.decisions if step.type == JOB else []
        if len(decisions) < 2:
            was_retried = step.old_outputs.get("latest") not in (None, step.old_outputs.get("ids"))
            return [f"it was retried: {each.reason}" for each in decisions if was_retried and not each.runs]
        if step.old_outputs.get("is_stale") and not {"database", "reruns"}.intersection(step.changed):
            resumes = self.desired.resumes_pipeline or self._assessment.submits
            return ["its queue cannot be asked yet: a task is kept if it succeeded and is unchanged"] * resumes
        lines = [f"task {each.name} {'runs' if each.runs else 'is kept'}: {each.reason}" for each in decisions]
        if rest := decisions[_MOST_TASKS:]:
            running = sum(each.runs for each in rest)
            lines[_MOST_TASKS:] = [f"of the other tasks, {running} run and {len(rest) - running} are kept"]
        return lines

    def edits(self, before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
        keys = [key for key in {**after, **before} if before.get(key) != after.get(key)]
        return [f"{self._place(key)} {key}{_describe_edit(before.get(key), after.get(key))}" for key in keys]

    def _place(self, key: str) -> str:
        return place_of(self.origins, key, self.desired.record.file)

    def _notes_on_record(self) -> Iterator[str]:
        before, after = self.state.record, self.desired.record
        for edit in self.desired.plan.policy_changes:
            yield f"policy {edit.policy} changed {edit.path}: {edit.before} → {edit.after}"
        if isinstance(self.desired.plan, Plan):
            yield from describe_stages(self.desired.plan)
            yield from map(describe_pool, filter(None, [self.desired.plan.pool]))
            yield from map(describe_member, filter(None, [self.desired.plan.group]))
        if before is None:
            return
        if self.state.queued and after.run == after.last_up:
            yield "it is in the launch queue: this replaces what is queued, and keeps its age"
        if lacking := before.up_flags.dropped_in(after.up_flags).to_words():
            yield f"the last `up` had flags that this one lacks: {', '.join(lacking)}"
        if before.requires_saved_plan != after.requires_saved_plan:
            yield _SAVED_PLAN_NOTES[after.requires_saved_plan]
        if before.owner != after.owner:
            yield f"it is taken over from {describe_owner(self.state)}"
        elif self.desired.takes_over:
            yield f"it is taken over from {applied_from(self.state)}"
        if isinstance(plan := self.desired.plan, Plan):
            if (self.state.cluster_plan.on_change, plan.on_change) == ("queue", "replace"):
                yield "from now on, an edit cancels the task's running job without --allow-loss"
            if self._keeps_autostop(plan):
                yield "its autostop was set by hand, and stays; `skyiac autostop --cancel` or `autostop: false` ends it"

    def _keeps_autostop(self, plan: Plan) -> bool:
        record = self.desired.record
        is_by_hand = plan.autostop is not None and not (plan.autostop_from_file or record.summary.ends_with_job)
        return is_by_hand and record.run == record.last_up and not record.up_flags.sets_autostop

    def _notes_on_jobs(self) -> Iterator[str]:
        step = next((step for step in self.collected.steps.values() if step.type == JOB), None)
        # A stopped agent cannot be asked, so what the state says of its jobs dates from before they ended.
        if (step and "database" in step.changed) or (self.desired.resumes and self.desired.resumes.outcome):
            return
        if (
            not step
            and self.collected.found(JOB).get("setup_failed")
            and self.desired.record.run == self.desired.record.last_up
        ):
            yield "its setup has failed; an edit of the task, or `up` of its own file, tries it again"
        for number in self._assessment.outdated_jobs("running"):
            if step and (step.new_inputs.get("replace_running") or "revision" in step.changed):
                yield f"job {number} is still running, and will be cancelled"
            else:
                yield f"job {number} of an earlier version is still running: a new one waits, or use --replace-job"
        for number in self._assessment.outdated_jobs("waiting"):
            yield f"job {number} has not started, and is superseded"


def place_of(origins: Mapping[str, Span], key: str, file: str) -> str:
    """Returns the line or flag that set a key."""
    span = origins.get(key, Span(file))
    if span.file is None:
        return span.origin or file
    return f"{span.file}:{span.line}" if span.line else span.file


def _choice(plan: Plan | VolumePlan | None, key: str) -> dict[str, str]:
    choices = plan.choices | work_choices(plan) | {"job.on_change": plan.on_change} if isinstance(plan, Plan) else {}
    return {key: choices[key]} if key in choices else {}


def _describe_edit(before: str | None, after: str | None) -> str:
    if after is None:
        return " is removed"  # Its old value is not repeated: it may be a secret now.
    if before is None:
        return " is added" if after.startswith(OPAQUE) else f": {after} is added"
    return " changed" if before.startswith(OPAQUE) or after.startswith(OPAQUE) else f": {before} → {after}"
