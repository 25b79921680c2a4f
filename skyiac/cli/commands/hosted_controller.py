"""`controller up` and `down`, and what `controller status` and `logs` print of a hosted controller."""

from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.output import YesOption, note, say
from skyiac.cli.overrides import ConfigOption, variables_of
from skyiac.controller.hosted.stack import STACK
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.state.store import Store


def up(
    infra: Annotated[
        str | None, typer.Option("--infra", metavar="INFRA", help="Where it goes. By default, where it is.")
    ] = None,
    identity: Annotated[
        str | None, typer.Option(metavar="ACCOUNT", help="The service account of its VM or pod, or none.")
    ] = None,
    secret: Annotated[
        list[str] | None, typer.Option(metavar="K[=V]", help="A credential that is made for it; K alone takes yours.")
    ] = None,
    secret_file: Annotated[list[str] | None, typer.Option(metavar="FILE", help="A dotenv file of them.")] = None,
    send_credentials: Annotated[
        bool, typer.Option("--send-credentials", help="Send your own credentials, for whatever it has no others.")
    ] = False,
    env: Annotated[list[str] | None, typer.Option(metavar="K[=V]", help="A variable, such as a proxy.")] = None,
    cpus: Annotated[str | None, typer.Option(metavar="N[+]", help="Its CPUs.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="GB[+]", help="Its memory.  [default: 4+]")] = None,
    idle_minutes: Annotated[
        int | None,
        typer.Option("--idle-minutes", "-i", metavar="MINUTES", min=0, help="Stop once idle this long.  [default: 10]"),
    ] = None,
    config: ConfigOption = None,
    yes: YesOption = False,
) -> None:
    """Put the controller on a small machine or pod of its own, or upgrade it there. It stops itself when idle."""
    from skyiac.cli.hosting import bring_up
    from skyiac.controller.hosted.proposal import HostingRequest

    envs, secrets = variables_of("--env", env or []), variables_of("--secret", secret or [])
    request = HostingRequest(
        infra, identity, send_credentials, cpus, memory, idle_minutes, envs, secrets, secret_file or (), config or ()
    )
    bring_up(request, yes=yes)


def down(yes: YesOption = False) -> None:
    """Delete the hosted controller's machine or pod, and the credentials that it was given."""
    from skyiac.cli.deleting import show_and_delete
    from skyiac.deploy.clusters.connection import open_store

    if open_store().read(STACK).exists:
        show_and_delete(STACK.kind, [STACK.name], yes=yes)
    else:
        say("This backend has no hosted controller.")


def print_status(store: "Store") -> None:
    """Says where the hosted controller is, if there is one, and what it has credentials for."""
    if not (state := store.last_seen(STACK)).record:
        return
    from skyiac.controller.hosted.settings import Settings
    from skyiac.deploy.clusters.autostopped import find_autostops

    standing = ""
    if state.is_stopped and not state.record.rest:
        standing = ", and stopped until `skyiac controller up`"
    elif state.is_stopped or find_autostops(store, [state]):
        standing = ", and stopped until something needs it"
    print(printable(f"The hosted controller is on {state.summary.infra}{standing}. It reaches:"))
    for _, access in Settings.of(state).access:
        print(printable(f"  {', '.join(map('/'.join, access.scopes))}, with {access.origin}"))


def print_logs(store: "Store", tail: int | None, *, following: bool) -> bool:
    """Prints the log of the hosted controller's last run. Returns False if there is no such controller."""
    from skyiac.cli.follow import print_log
    from skyiac.client.client import Client
    from skyiac.client.selection import Selection
    from skyiac.deploy.job_records.log_source import find_jobs

    if store.backend.directory or not store.read(STACK).own_jobs:
        return False
    with find_jobs(store, STACK.name, Selection()) as (client, jobs):
        if not isinstance(client, Client):
            note(printable(client.note))
        for job in jobs:
            print_log(client.logs(job.id, follow=following and isinstance(client, Client), tail=tail or None))
    return True
