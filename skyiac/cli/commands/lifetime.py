"""`autostop`."""

from contextlib import ExitStack
from enum import Enum
from typing import Annotated

import typer

from skyiac.cli.commands.deploy import AllowLossOption, DownOption, IdleOption
from skyiac.cli.names import cluster_names
from skyiac.cli.output import ReasonOption, YesOption, confirm, note, say, warn
from skyiac.errors import SkyiacError
from skyiac.text import printable

_DEFAULT_IDLE_MINUTES = 5


class WaitFor(str, Enum):
    JOBS_AND_SSH = "jobs_and_ssh"
    JOBS = "jobs"
    NONE = "none"


def autostop(
    patterns: Annotated[
        list[str],
        typer.Argument(metavar="GLOB...", help="Names, or globs over your own clusters.", autocompletion=cluster_names),
    ],
    idle_minutes: IdleOption = None,
    down: DownOption = False,
    wait_for: Annotated[WaitFor | None, typer.Option(help="What counts as work.  [default: jobs_and_ssh]")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Let the cluster stay up.")] = False,
    yes: YesOption = False,
    allow_loss: AllowLossOption = None,
    reason: ReasonOption = None,
) -> None:
    """Have running clusters stop when idle. That is after 5 minutes, unless -i says otherwise."""
    from skyiac.cli.controller import leave_to_controller
    from skyiac.cli.diagnostics import report
    from skyiac.cli.progress import Display
    from skyiac.compiler.plan import AutostopPlan
    from skyiac.compiler.wording import describe_autostop
    from skyiac.deploy.apply.autostop import prepare_autostop, release_autostop
    from skyiac.deploy.apply.history import recorded_apply
    from skyiac.deploy.apply.saved_plan_policy import require_reason
    from skyiac.deploy.apply.update import apply
    from skyiac.deploy.changes import Loss
    from skyiac.deploy.losses import guard

    if cancel and (idle_minutes is not None or down or wait_for):
        raise SkyiacError("usage", "--cancel takes no -i, --down or --wait-for", "give either it, or those")
    minutes = _DEFAULT_IDLE_MINUTES if idle_minutes is None else idle_minutes
    asked = AutostopPlan(idle_minutes=minutes, down=down, wait_for=(wait_for or WaitFor.JOBS_AND_SSH).value)
    display = Display(reason)
    with ExitStack() as held:
        with display.working("Previewing"):
            switch = held.enter_context(prepare_autostop(patterns, None if cancel else asked, display.context))
        for text in switch.notes:
            note(printable(text))
        report(switch.proposal.diagnostics)
        require_reason(switch.proposal)
        names = [stack.name for stack in switch.proposal.preview.stacks]
        # --down and --wait-for none are meant to end something, as `down` is. A stop is not meant to wipe a disk.
        losses = [change for change in switch.proposal.preview.changes if change.loss]
        guard([change for change in losses if change.loss is Loss.AUTOSTOP_SCRATCH], allow_loss or ())
        for change in losses:
            warn(f"cluster {change.stack} loses {change.loss}")
        if down and names:
            confirm(f"Remove {', '.join(names)} when idle?", yes=yes)
        with display.working("Applying"), recorded_apply(switch.proposal, "autostop") as proposal:
            apply(proposal, names)
        release_autostop(switch.proposal.store, names)
    for name in names:
        say(f"Cluster {name}: {'no autostop' if cancel else describe_autostop(asked)}.")
    leave_to_controller(switch.proposal.store, names)
