"""`history`."""

from typing import Annotated

import typer

from skyiac.cli.names import stack_names
from skyiac.cli.output import Format, FormatOption, note, print_json, say, warn
from skyiac.compiler.environments import qualify
from skyiac.text import printable

_TABLE_ROWS = 50


def history(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="A cluster or volume, or a glob.", autocompletion=stack_names),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help=f"Only the newest N.  [default: {_TABLE_ROWS} in a table]")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Add each change, and the login.")] = False,
    output: FormatOption = Format.TEXT,
    environment: str | None = None,
) -> None:
    """Show who changed what, when, and with what result.

    Each entry has its commit and saved plan. Deleted stacks are listed too.
    """
    from skyiac.cli.history_table import render
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.history.reading import read_history

    name = qualify(name or "*", environment) if environment else name
    found = read_history(open_store().backend, name, limit or (None if output is Format.JSON else _TABLE_ROWS))
    if output is Format.JSON:
        print_json([entry.to_json() for entry in found.entries])
    elif found.entries:
        print(render(found.entries, verbose=verbose))
    else:
        say(printable(f"No change of `{name}` is on record." if name else "No change is on record."))
    for warning in found.warnings:
        warn(printable(warning))
    if found.is_cut and limit is None:
        note("older changes are left out; --limit N shows more")
