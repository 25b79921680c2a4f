"""`down` and `unlock`."""

from typing import Annotated

import typer

from skyiac.cli.commands.deploy import AllowLossOption
from skyiac.cli.names import cluster_names, stack_names
from skyiac.cli.output import ReasonOption, YesOption, say
from skyiac.compiler.environments import qualify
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


def unlock(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A cluster or volume.", autocompletion=stack_names)],
    environment: str | None = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the history.")] = None,
) -> None:
    """Release the lock of a run that ended on another machine. One that died on this machine needs no help."""
    from skyiac.cli.progress import Display
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state import locks
    from skyiac.state.store import Store

    name = qualify(name, environment)
    if not (stacks := locks.unlock(Store(open_store().backend, Display(reason).context), name)):
        raise SkyiacError("unknown-cluster", f"there is no cluster or volume {name}")
    say(f"Unlocked {' and '.join(map(str, stacks))}.")
