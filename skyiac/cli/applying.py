"""The steps of every command that applies a change: preview, confirm, apply."""

import sys
from collections.abc import Collection
from contextlib import AbstractContextManager, ExitStack

from skyiac.cli.diagnostics import report
from skyiac.cli.output import confirm
from skyiac.cli.previews import print_preview
from skyiac.cli.progress import Display
from skyiac.deploy.apply.saved_plan_policy import require_reason
from skyiac.deploy.apply.update import UpResult
from skyiac.deploy.groups.launch import refuse_to_queue
from skyiac.deploy.launch_queue.in_order import apply_in_order
from skyiac.deploy.limits.check import refuse_if_over
from skyiac.deploy.losses import guard
from skyiac.deploy.preview.proposal import Proposal


def show_and_apply(
    proposing: AbstractContextManager[Proposal],
    display: Display,
    *,
    yes: bool,
    allow_loss: Collection[str],
    until_up: bool = False,
    queue: bool = False,
    command: str = "up",
) -> tuple[Proposal, UpResult]:
    with ExitStack() as held:
        with display.working("Previewing"):
            proposal = held.enter_context(proposing)
        preview = proposal.preview
        report(preview.diagnostics)
        print_preview(preview, sys.stderr)  # The result of `up` is the job's output.
        require_reason(proposal)
        guard(preview.changes, allow_loss)
        if queue:
            refuse_to_queue(proposal)
        if not (queue or any(each.state.queued for each in proposal.stacks)):
            refuse_if_over(proposal.store, preview.limits)
        if preview.changes:
            confirm("Apply?", yes=yes)
        with display.working("Applying"):
            return proposal, apply_in_order(
                proposal, allow_loss, queue=queue, until_up=until_up, agree=display.ask, command=command
            )
