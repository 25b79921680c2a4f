"""`down`, `drift` and `unlock`."""

import sys
from typing import Annotated

import typer

from skyiac.cli.commands.deploy import AllowLossOption
from skyiac.cli.names import StackGlobs, cluster_names, stack_names
from skyiac.cli.output import ExitCode, Format, FormatOption, ReasonOption, YesOption, note, print_json, say, warn
from skyiac.cli.previews import change_lines
from skyiac.errors import SkyiacError

WithoutPassphraseOption = Annotated[
    bool, typer.Option("--without-passphrase", help="Delete them although their passphrase or KMS key is lost.")
]


def down(
    patterns: Annotated[
        list[str],
        typer.Argument(metavar="GLOB...", help="Names, or globs over your own clusters.", autocompletion=cluster_names),
    ],
    yes: YesOption = False,
    allow_loss: AllowLossOption = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Remove only the stack, such as one whose host is dead for good.")
    ] = False,
    without_passphrase: WithoutPassphraseOption = False,
    no_save: Annotated[bool, typer.Option("--no-save", help="Do not save their jobs and logs first.")] = False,
    reason: ReasonOption = None,
) -> None:
    """End clusters: their jobs, and whatever is on their nodes. Volumes stay, and so do jobs' records and logs.

    A service goes with all its replicas, and a job group with all its tasks.
    """
    from skyiac.cli.deleting import ask_and_forget, show_and_delete
    from skyiac.state.backend import Kind

    if forget:
        ask_and_forget(
            Kind.CLUSTER, patterns, yes=yes, hint="`skyiac status --orphans` lists what is left.", reason=reason
        )
    else:
        show_and_delete(
            Kind.CLUSTER,
            patterns,
            yes=yes,
            allow_loss=allow_loss or (),
            has_key=not without_passphrase,
            saves_jobs=not no_save,
            reason=reason,
        )


def drift(patterns: StackGlobs = None, output: FormatOption = Format.TEXT) -> int:
    """Compare clusters and volumes with the world. Exits with 3 if they differ; `up` repairs that."""
    from skyiac.cli.progress import Display
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.deploy.preview.drift import find_drift
    from skyiac.lifecycle.phase import Up, phase_of
    from skyiac.state.backend import Kind
    from skyiac.state.selection import is_glob, select

    store = open_store()
    with Display().working("Comparing"):
        volumes = select(store, Kind.VOLUME, patterns or ())
        clusters = select(store, Kind.CLUSTER, patterns or (), with_children=True)
        for pattern in sorted(set(volumes.unmatched) & set(clusters.unmatched)):
            if not is_glob(pattern):
                raise SkyiacError("unknown-cluster", f"there is no cluster or volume {pattern}")
            warn(f"no cluster or volume matches `{pattern}`")
        # The controller makes and deletes replicas at any time, and that is no drift.
        settled = (each for each in clusters.states if not each.is_replica or isinstance(phase_of(each), Up))
        states = [*volumes.states, *settled]
        changes = find_drift(store, states)
    if output is Format.JSON:
        print_json({"changes": [change.to_json() for change in changes]})
    else:
        drifted = dict.fromkeys(change.stack for change in changes)
        for stack in drifted:
            print(
                stack,
                *change_lines([each for each in changes if each.stack == stack], sys.stdout),
                sep="\n",
                end="\n\n",
            )
        print(f"{len(drifted)} of {len(states)} stacks drifted; `up` repairs them." if changes else "No drift.")
        if replica := next((each.id.name for each in states if each.is_replica and each.id.name in drifted), None):
            note(f"a replica is replaced, not repaired: after `skyiac down {replica}` its service makes another")
    return ExitCode.DIFFERENCES if changes else ExitCode.OK


def unlock(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A cluster or volume.", autocompletion=stack_names)],
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the history.")] = None,
) -> None:
    """Release the lock of a run that ended on another machine. One that died on this machine needs no help."""
    from skyiac.cli.progress import Display
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state import locks
    from skyiac.state.store import Store

    if not (stacks := locks.unlock(Store(open_store().backend, Display(reason).context), name)):
        raise SkyiacError("unknown-cluster", f"there is no cluster or volume {name}")
    say(f"Unlocked {' and '.join(map(str, stacks))}.")
