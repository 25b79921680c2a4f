"""`autostop` and `watch`."""

import signal
import time
from contextlib import ExitStack
from datetime import datetime
from enum import Enum
from itertools import count
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.names import ClusterGlobs, cluster_names
from skyiac.cli.output import ExitCode, YesOption, confirm, note, printable, say, warn
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from skyiac.deploy.store import Store
    from skyiac.deploy.watching.needs import Report

_DEFAULT_IDLE_MINUTES = 5

IdleOption = Annotated[
    int | None,
    typer.Option(
        "--idle-minutes",
        "--idle-minutes-to-autostop",
        "-i",
        metavar="MINUTES",
        min=0,
        help="Stop the cluster once it has been idle for this long.",
    ),
]
DownOption = Annotated[bool, typer.Option("--down", help="Remove the cluster once it is idle, instead of stopping it.")]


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
) -> None:
    """Have running clusters stop when idle: after 5 minutes, unless -i says otherwise."""
    from skyiac.cli.diagnostics import report
    from skyiac.cli.progress import Display
    from skyiac.compiler.plan import AutostopPlan
    from skyiac.compiler.wording import describe_autostop
    from skyiac.deploy.application import apply
    from skyiac.deploy.autostopping import prepare_autostop, start_counting

    if cancel and (idle_minutes is not None or down or wait_for):
        raise SkyiacError("usage", "--cancel takes no -i, --down or --wait-for", "give either it, or those")
    minutes = _DEFAULT_IDLE_MINUTES if idle_minutes is None else idle_minutes
    asked = AutostopPlan(idle_minutes=minutes, down=down, wait_for=(wait_for or WaitFor.JOBS_AND_SSH).value)
    display = Display()
    with ExitStack() as held:
        with display.working("Previewing"):
            switch = held.enter_context(prepare_autostop(patterns, None if cancel else asked, display.caller))
        for text in switch.notes:
            note(printable(text))
        report(switch.proposal.diagnostics)
        names = [stack.name for stack in switch.proposal.preview.stacks]
        if down and names:
            confirm(f"Remove {', '.join(names)} when idle?", yes=yes)
        with display.working("Applying"):
            apply(switch.proposal, ())
        start_counting(switch.proposal.store, names)
    for name in names:
        say(f"Cluster {name}: {'no autostop' if cancel else describe_autostop(asked)}.")


def watch(
    patterns: ClusterGlobs = None,
    once: Annotated[bool, typer.Option("--once", help="Make one round, as from cron.")] = False,
    interval: Annotated[float, typer.Option(metavar="SECONDS", min=1, help="The pause between rounds.")] = 30,
) -> int:
    """Recover preempted and lost nodes, start pipelines' next stages, and clear up after autostop."""
    from skyiac.deploy.backend import Backend
    from skyiac.deploy.caller import Caller, Event
    from skyiac.deploy.store import Store
    from skyiac.loader.project import load_project

    def on_event(event: Event) -> None:
        if event.kind in ("note", "warning"):
            _log(event.stack, event.message)

    caller = Caller(on_event=on_event)
    store = Store(Backend.of(load_project(caller.directory)), caller)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The engine then finishes its step, as after Ctrl-C.
    said: dict[str, str | None] = {}
    if not once:
        say(f"Watching {' '.join(patterns) if patterns else 'every cluster'} in {store.backend}")
    for number in count():
        has_failed = False
        for report in _round(store, patterns or (), is_first=number == 0):
            has_failed |= report.verdict in ("failed", "stuck")
            if report.gist not in (None, said.get(report.name)):
                _log(report.name, report.message)
            said[report.name] = report.gist
        if once:
            break
        time.sleep(interval)
    return ExitCode.FAILED if has_failed else ExitCode.OK


def _round(store: "Store", patterns: "Sequence[str]", *, is_first: bool) -> "Iterator[Report]":
    from skyiac.deploy.autostopping import start_counting
    from skyiac.deploy.backend import Kind
    from skyiac.deploy.selection import select
    from skyiac.deploy.watching.rounds import tend

    try:
        selection = select(store, Kind.CLUSTER, patterns)
    except SkyiacError as error:
        if is_first or error.code == "interrupted":
            raise
        warn(f"the state cannot be read: {error.message}")
        return
    for pattern in selection.unmatched if is_first else ():
        warn(f"no cluster matches `{pattern}`")
    for report in tend(store, selection.states):
        if report.is_launched:
            start_counting(store, [report.name])
        yield report


def _log(name: str, message: str | None) -> None:
    print(printable(f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S} {name}: {message}"), flush=True)
