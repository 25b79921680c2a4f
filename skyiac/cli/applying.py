"""The dialogue of every command that changes something: show, ask, do."""

import sys
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, ExitStack

from skyiac.cli.diagnostics import report
from skyiac.cli.output import confirm, note, printable, say
from skyiac.cli.previews import print_preview
from skyiac.cli.progress import Display
from skyiac.deploy.application import UpResult
from skyiac.deploy.backend import Kind
from skyiac.deploy.failover import bring_up
from skyiac.deploy.losses import guard
from skyiac.deploy.proposal import Proposal
from skyiac.deploy.teardown import prepare_teardown


def show_and_apply(
    proposing: AbstractContextManager[Proposal],
    display: Display,
    *,
    yes: bool,
    allow_loss: Collection[str],
    until_up: bool = False,
) -> tuple[Proposal, UpResult]:
    with ExitStack() as held:
        with display.working("Previewing"):
            proposal = held.enter_context(proposing)
        preview = proposal.preview
        report(preview.diagnostics)
        print_preview(preview, sys.stderr)  # The result of `up` is the job's output.
        guard(preview.changes, allow_loss)
        if preview.changes:
            confirm("Apply?", yes=yes)
        with display.working("Applying"):
            return proposal, bring_up(proposal, allow_loss, until_up=until_up, agree=display.ask)


def ask_and_forget(kind: Kind, patterns: Sequence[str], *, yes: bool, way_back: str) -> None:
    with prepare_teardown(kind, patterns, Display().caller) as teardown:
        for text in teardown.notes:
            note(printable(text))
        if names := ", ".join(stack.name for stack in teardown.preview.stacks):
            confirm(f"Forget {names}? Nothing is deleted, and what bills goes on billing.", yes=yes)
            teardown.forget()
            say(f"Forgot {names}. {way_back}")


def show_and_delete(kind: Kind, patterns: Sequence[str], *, yes: bool, allow_loss: Collection[str] = ()) -> None:
    display = Display()
    with prepare_teardown(kind, patterns, display.caller) as teardown:
        for text in teardown.notes:
            note(printable(text))
        if not (names := [stack.name for stack in teardown.preview.stacks]):
            return
        print_preview(teardown.preview, sys.stderr)
        confirm(f"Delete {', '.join(names)}?", yes=yes or set(names) <= set(allow_loss))
        with display.working("Deleting"):
            teardown.carry_out()
    say(f"Deleted {', '.join(names)}.")
