"""`watch`, and `controller status`, `start`, `stop`, `logs` and `run`."""

import math
import sys
import time
from collections import deque
from dataclasses import asdict
from datetime import datetime, timezone
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.commands import hosted_controller
from skyiac.cli.names import ClusterGlobs
from skyiac.cli.output import ExitCode, Format, FormatOption, exit_callbacks, note, print_json, say, warn
from skyiac.controller.interval import DEFAULT_INTERVAL_SECONDS, INTERVAL_VARIABLE, configured_interval
from skyiac.errors import SkyiacError
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.state.store import Store

controller_app = typer.Typer(help="Work with the controller, which looks after detached work.", rich_markup_mode=None)
controller_app.command()(hosted_controller.up)
controller_app.command()(hosted_controller.down)

IntervalOption = Annotated[
    float, typer.Option(metavar="SECONDS", min=1, envvar=INTERVAL_VARIABLE, help="The time from round to round.")
]


def watch(
    patterns: ClusterGlobs = None,
    once: Annotated[bool, typer.Option("--once", help="Make one round, as from cron.")] = False,
    interval: IntervalOption = DEFAULT_INTERVAL_SECONDS,
) -> int:
    """Run the controller in the foreground. It recovers nodes, launches what waits, and ends an autodown's bill."""
    from skyiac.cli.controller import leave_to_controller
    from skyiac.controller.log import log_report
    from skyiac.controller.loop import Loop
    from skyiac.controller.run import Runner
    from skyiac.state.backend import Kind
    from skyiac.state.selection import matches, select

    store, names = _logging_store(), patterns or []
    for pattern in select(store, Kind.CLUSTER, names, past_damage=True, with_children=True).unmatched if names else ():
        warn(f"no cluster matches `{printable(pattern)}`")
    loop = Loop(
        log_report,
        [*names, *(f"{pattern}.*" for pattern in names)],
        lambda state: any(matches(name, names) for name in (state.id.name, state.parent) if name),
    )
    if once:
        loop.run_round(store)
    elif patterns:
        say(f"Watching {' '.join(patterns)} in {store.backend}")
        loop.run(store, interval)
    else:
        exit_callbacks.append(lambda: leave_to_controller(store, store.names_last_seen(Kind.CLUSTER)))
        Runner(store, "foreground", interval).run()
    return ExitCode.FAILED if loop.problems else ExitCode.OK


@controller_app.command()
def status(output: FormatOption = Format.TEXT) -> None:
    """Say where the controller runs, and what needs it."""
    from skyiac.cli.controller import print_controller
    from skyiac.controller import background, presence
    from skyiac.controller.needs import need_of
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.backend import Kind

    store = open_store()
    states, lease = store.read_all(Kind.CLUSTER, on_damage=lambda _: None), presence.read_lease(store.backend)
    needs = {state.id.name: need for state in states if (need := need_of(state))}
    holder = lease.live_holder(time.time())
    is_running_here = background.is_running(store.backend)
    if output is Format.JSON:
        heard_at = datetime.fromtimestamp(lease.renewed_at, timezone.utc).isoformat(timespec="microseconds")
        print_json({
            "controller": holder and asdict(holder),
            "heard_at": heard_at if lease.holder else None,
            "runs_here": is_running_here,
            "needs": needs,
            "problems": lease.problems if holder else {},
            "backend": str(store.backend),
        })  # fmt: skip
    elif not (holder or is_running_here):
        print("No controller runs.")
    print_controller(store, states, is_text=output is Format.TEXT, refresh=False)
    if output is Format.TEXT:
        hosted_controller.print_status(store)
        print("\n".join(f"It is needed to {need}." for need in needs.values()) or "Nothing needs one.")


@controller_app.command()
def start() -> None:
    """Start it in the background, or restart it with this shell's credentials."""
    from skyiac.controller import background
    from skyiac.controller.needs import describe_needs
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.backend import Kind

    store = open_store()
    needs = describe_needs(store.read_all(Kind.CLUSTER, on_damage=lambda _: None))
    configured_interval()  # A wrong one must not cost the controller that runs.
    verb = "Restarted" if background.stop(store.backend, _note_delay) else "Started"
    background.start(store.backend)
    purpose = f"to {needs}. It ends when nothing needs it" if needs else "for one round, since nothing needs it"
    say(f"{verb} the controller in the background, {purpose}.")


@controller_app.command()
def stop() -> None:
    """Stop the one on this machine. Clusters and their jobs go on."""
    from skyiac.cli.controller import print_controller
    from skyiac.controller import background
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.backend import Kind

    store = open_store()
    was_running = background.stop(store.backend, _note_delay)
    say("Stopped the controller." if was_running else "No controller runs in the background here.")
    print_controller(store, store.all_last_seen(Kind.CLUSTER, on_damage=lambda _: None), is_text=True, refresh=True)


@controller_app.command()
def logs(
    tail: Annotated[int | None, typer.Option(metavar="LINES", min=0, help="Print only the last lines.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the controller ends.")] = False,
    here: Annotated[bool, typer.Option("--here", help="That of this machine, though there is a hosted one.")] = False,
) -> None:
    """Print what the controller has done."""
    from skyiac.controller import background, presence
    from skyiac.controller.log_file import follow_log, lines_so_far
    from skyiac.controller.wording import describe_controller
    from skyiac.deploy.clusters.connection import open_store

    store = open_store()
    if not here and hosted_controller.print_logs(store, tail, following=follow):
        return
    backend = store.backend
    path, lease = background.log_file(presence.directory_for(backend)), presence.read_lease(backend)
    if (holder := lease.live_holder(time.time())) and holder != background.running(backend):
        note(printable(f"the lease is held by another controller, {describe_controller(holder)}"))
    if not path.exists():
        raise SkyiacError("no-log", f"no controller has run in the background here for {backend}")
    lines, position = lines_so_far(path)
    sys.stdout.buffer.writelines(deque(lines, tail))
    for piece in follow_log(path, position, partial(background.is_running, backend)) if follow else ():
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()


@controller_app.command(hidden=True)
def run(
    idle_exit: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="End once idle this long.")] = math.inf,
    interval: IntervalOption = DEFAULT_INTERVAL_SECONDS,
) -> None:
    """Be the controller of `controller up`."""
    from skyiac.controller.log import log
    from skyiac.controller.run_hosted import run_hosted

    run_hosted(_logging_store(), interval, idle_exit)
    log.info("Ending, since nothing needs a controller")


def _note_delay() -> None:
    note("waiting for the controller to finish the step that it has begun")


def _logging_store() -> "Store":
    import logging

    from skyiac.controller.log import log_to
    from skyiac.controller.run import logging_store
    from skyiac.deploy.clusters.connection import open_store

    log_to(logging.StreamHandler(sys.stdout))
    return logging_store(open_store().backend)
