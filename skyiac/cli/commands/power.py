"""`stop` and `start`."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.commands.deploy import AllowLossOption, RetryOption
from skyiac.cli.names import cluster_names
from skyiac.cli.output import ReasonOption, YesOption, confirm, exit_callbacks, note, say
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.state.store import Store

_Patterns = Annotated[
    list[str],
    typer.Argument(metavar="GLOB...", help="Names, or globs over your own clusters.", autocompletion=cluster_names),
]


def stop(
    patterns: _Patterns, yes: YesOption = False, allow_loss: AllowLossOption = None, reason: ReasonOption = None
) -> None:
    """Switch clusters off. Their disks and queues are kept, and the disks still bill."""
    _, names = _switch(patterns, stopping=True, yes=yes, allow_loss=allow_loss or (), reason=reason)
    for name in names:
        say(f"Cluster {name} is stopped; its disks still bill. `skyiac start {name}` brings it back.")


def start(
    patterns: _Patterns, yes: YesOption = False, retry_until_up: RetryOption = False, reason: ReasonOption = None
) -> None:
    """Switch stopped or preempted clusters on again."""
    from skyiac.cli.pending import say_launched

    store, names = _switch(patterns, stopping=False, yes=yes, until_up=retry_until_up, reason=reason)
    for name in names:
        say_launched(store, name)


def _switch(
    patterns: Sequence[str],
    *,
    stopping: bool,
    yes: bool,
    reason: str | None,
    allow_loss: Sequence[str] = (),
    until_up: bool = False,
) -> tuple["Store", list[str]]:
    from skyiac.cli.controller import leave_to_controller
    from skyiac.cli.previews import print_preview
    from skyiac.cli.progress import Display
    from skyiac.deploy.apply.failover import apply_with_failover
    from skyiac.deploy.apply.history import recorded_apply
    from skyiac.deploy.apply.power import prepare_switch
    from skyiac.deploy.apply.saved_plan_policy import require_reason
    from skyiac.deploy.limits.check import refuse_if_over
    from skyiac.deploy.losses import guard

    display = Display(reason)
    with ExitStack() as held:
        with display.working("Previewing"):
            switch = held.enter_context(prepare_switch(patterns, display.context, stop=stopping))
        names = [stack.name for stack in switch.proposal.preview.stacks]
        exit_callbacks.append(partial(leave_to_controller, switch.proposal.store, names))
        for text in switch.notes:
            note(printable(text))
        preview = switch.proposal.preview
        if changing := [stack.name for stack in preview.stacks if stack.changes]:
            print_preview(preview, sys.stderr)
            require_reason(switch.proposal)
            guard(preview.changes, allow_loss)
            refuse_if_over(switch.proposal.store, preview.limits)
            confirm(f"{'Stop' if stopping else 'Start'} {', '.join(changing)}?", yes=yes)
        command, title = ("stop", "Stopping") if stopping else ("start", "Starting")
        with display.working(title), recorded_apply(switch.proposal, command) as proposal:
            apply_with_failover(proposal, allow_loss, until_up=until_up)
    return switch.proposal.store, names
