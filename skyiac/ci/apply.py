"""Applies the plans that a person has read, and saves whatever else the main branch needs for approval."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from skyiac.api import apply_proposal
from skyiac.ci.planning import flags_in, previewed
from skyiac.ci.started import StartedJob, await_starts
from skyiac.compiler.overrides import Overrides
from skyiac.deploy.changes import Preview
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.saved_plans.load import reopen
from skyiac.deploy.saved_plans.save import save_plan
from skyiac.deploy.saved_plans.saved_plan import read_plan
from skyiac.errors import SkyiacError
from skyiac.state.context import OperationContext

_NO_LONGER_HOLDS = ("stale-plan", "plan-version", "plan-altered", "plan-applied", "would-lose-data", "wrong-passphrase")


@dataclass(frozen=True)
class Outcome:
    """That of one environment."""

    environment: str
    applied: Preview | None = None
    jobs: tuple[StartedJob, ...] = ()
    endpoints: Mapping[str, str] = field(default_factory=dict)
    refusal: str | None = None
    """Why its plan was not applied."""
    left: Preview | None = None
    """What the stacks still lack of the main branch."""
    errors: tuple[SkyiacError, ...] = ()
    abandoned: tuple[str, ...] = ()
    """Its stacks, if the config does not have the environment."""

    @property
    def is_worth_telling(self) -> bool:
        return bool(
            self.errors or self.left or self.refusal or self.abandoned or (self.applied and self.applied.changes)
        )

    @property
    def has_failed(self) -> bool:
        return bool(self.errors) or any(job.has_failed for job in self.jobs)


@dataclass(frozen=True)
class Applier:
    path: str
    context: OperationContext
    wait: float
    """How long a job's setup is waited for, in seconds."""

    def apply(self, environment: str, plan: Path | None, *, is_approved: bool) -> Outcome:
        """A merge agrees to no loss of data, so those changes are left. An approval agrees to the losses shown."""
        outcome = Outcome(environment)
        if plan is None:
            return outcome
        try:
            shown = self._losses_in(plan, environment)
            applying = self._reopened(plan, environment, holds_losses_back=not is_approved)
            proposal, result = apply_proposal(applying, shown if is_approved else ())
            outcome = replace(outcome, applied=result.preview, endpoints=result.endpoints)
            return replace(outcome, jobs=tuple(await_starts(proposal, result, self.wait)))
        except SkyiacError as error:
            self.context.interrupt.check()
            if error.code in _NO_LONGER_HOLDS:
                return replace(outcome, refusal=error.message.replace(str(plan), "the plan"))
            return replace(outcome, errors=(error,))

    def reconcile(self, outcome: Outcome, saved: Path) -> Outcome:
        """Compares files and stacks again, and saves a plan for any difference. One with no step is applied at once."""
        overrides, plan = flags_in(outcome.environment), saved / f"{outcome.environment}.json"
        try:
            with previewed(self.path, outcome.environment, self.context) as (proposal, preview):
                if not (preview.changes or any(each.engine_plan for each in proposal.stacks)):
                    return outcome
                save_plan(proposal, overrides, plan)
            if preview.changes:
                return replace(outcome, left=preview)
            try:  # Only what the stacks record, such as their limits.
                apply_proposal(reopen(str(plan), overrides, self.context), ())
            finally:
                plan.unlink()
        except SkyiacError as error:
            self.context.interrupt.check()
            return replace(outcome, errors=(*outcome.errors, error))
        return outcome

    def _losses_in(self, file: Path, environment: str) -> set[str]:
        """Returns the stacks that the plan says lose data. Raises if it is not one that `ci` would have saved."""
        plan = read_plan(file, "the plan").plan
        flags = {name: value for name, value in vars(plan.overrides).items() if _is_given(name, value)}
        if (plan.path, flags) != (self.path, {"environment": environment}):
            raise SkyiacError("plan-altered", f"the plan is not one of {self.path} alone, with no flags")
        previews = [each.preview for each in plan.stacks] + [each.preview for each in plan.removals]
        return {change.stack for preview in previews for change in preview.changes if change.loss}

    @contextmanager
    def _reopened(self, plan: Path, environment: str, *, holds_losses_back: bool) -> Iterator[Proposal]:
        with reopen(str(plan), flags_in(environment), self.context) as proposal:
            yield without_losses(proposal) if holds_losses_back else proposal


def _is_given(flag: str, value: object) -> bool:
    return value != getattr(Overrides(), flag) and value != []


def without_losses(proposal: Proposal) -> Proposal:
    """Returns the part that loses nothing, so that a change which waits for approval holds up no other."""
    if not any(change.loss for change in proposal.preview.changes):
        return proposal
    losing = {each.desired.stack for each in proposal.stacks if any(change.loss for change in each.preview.changes)}
    # A file's stacks go together, and a cluster after the volumes that it mounts.
    files = {
        each.desired.record.file for each in proposal.stacks if losing & {each.desired.stack, *each.desired.mounted}
    }
    kept = tuple(each for each in proposal.stacks if each.desired.record.file not in files)
    return replace(proposal, stacks=kept, removals=())
