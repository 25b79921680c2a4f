"""`autostop` and `watch`."""

from contextlib import ExitStack
from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.commands.deploy import AllowLossOption, DownOption, IdleOption
from skyiac.cli.names import ClusterGlobs, cluster_names
from skyiac.cli.output import ExitCode, YesOption, confirm, note, printable, say, warn
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from skyiac.state.state import StackState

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
) -> None:
    """Have running clusters stop when idle. That is after 5 minutes, unless -i says otherwise."""
    from skyiac.cli.diagnostics import report
    from skyiac.cli.progress import Display
    from skyiac.compiler.plan import AutostopPlan
    from skyiac.compiler.wording import describe_autostop
    from skyiac.deploy.apply.autostop import prepare_autostop, release_autostop
    from skyiac.deploy.apply.update import apply
    from skyiac.deploy.changes import Loss
    from skyiac.deploy.losses import guard

    if cancel and (idle_minutes is not None or down or wait_for):
        raise SkyiacError("usage", "--cancel takes no -i, --down or --wait-for", "give either it, or those")
    minutes = _DEFAULT_IDLE_MINUTES if idle_minutes is None else idle_minutes
    asked = AutostopPlan(idle_minutes=minutes, down=down, wait_for=(wait_for or WaitFor.JOBS_AND_SSH).value)
    display = Display()
    with ExitStack() as held:
        with display.working("Previewing"):
            switch = held.enter_context(prepare_autostop(patterns, None if cancel else asked, display.context))
        for text in switch.notes:
            note(printable(text))
        report(switch.proposal.diagnostics)
        names = [stack.name for stack in switch.proposal.preview.stacks]
        # --down and --wait-for none are meant to end something, as `down` is. A stop is not meant to wipe a disk.
        losses = [change for change in switch.proposal.preview.changes if change.loss]
        guard([change for change in losses if change.loss is Loss.AUTOSTOP_SCRATCH], allow_loss or ())
        for change in losses:
            warn(f"cluster {change.stack} loses {change.loss}")
        if down and names:
            confirm(f"Remove {', '.join(names)} when idle?", yes=yes)
        with display.working("Applying"):
            apply(switch.proposal, names)
        release_autostop(switch.proposal.store, names)
    for name in names:
        say(f"Cluster {name}: {'no autostop' if cancel else describe_autostop(asked)}.")


def watch(
    patterns: ClusterGlobs = None,
    once: Annotated[bool, typer.Option("--once", help="Make one round, as from cron.")] = False,
    interval: Annotated[float, typer.Option(metavar="SECONDS", min=1, help="The time from round to round.")] = 30,
) -> int:
    """Recover preempted and lost nodes. It also starts pipelines' next stages, and deletes what an autodown left."""
    from skyiac.controller.loop import watch_forever, watch_once
    from skyiac.controller.report import Report
    from skyiac.lifecycle.actions import Health
    from skyiac.loader.project import load_project
    from skyiac.state.backend import Backend, Kind
    from skyiac.state.context import Event, OperationContext
    from skyiac.state.selection import Selection, select
    from skyiac.state.store import Store

    latest: dict[str, Report] = {}

    def on_event(event: Event) -> None:
        if event.kind in ("note", "warning"):
            _log(event.stack, event.message)

    def on_report(report: Report) -> None:
        if report.is_news_after(latest.get(report.name)):
            _log(report.name, report.text)
        latest[report.name] = report

    def select_clusters() -> Selection:
        selection = select(store, Kind.CLUSTER, patterns or (), past_damage=True)
        for damage in selection.damaged:
            on_report(Report(damage.stack.name, Health.STUCK, f"{damage.message}; {damage.hint}"))
        return selection

    def read() -> "Sequence[StackState]":
        try:
            return select_clusters().states
        except (SkyiacError, OSError) as error:
            store.context.interrupt.check()
            warn(f"the state cannot be read: {error}")
            return ()

    context = OperationContext(on_event=on_event)
    store = Store(Backend.of(load_project(context.directory)), context)
    selection = select_clusters()
    for pattern in selection.unmatched:
        warn(f"no cluster matches `{printable(pattern)}`")
    if once:
        watch_once(store, selection.states, on_report)
    else:
        say(f"Watching {' '.join(patterns) if patterns else 'every cluster'} in {store.backend}")
        watch_forever(store, read, interval, on_report)
    return (
        ExitCode.FAILED
        if any(each.health in (Health.FAILED, Health.STUCK) for each in latest.values())
        else ExitCode.OK
    )


def _log(name: str, message: str | None) -> None:
    line = printable(f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S} {name}: {message}")
    print(f"{line}\n", end="", flush=True)  # In one piece, since clusters are reconciled side by side.
