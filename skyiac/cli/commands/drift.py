"""`drift`."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.names import stack_names
from skyiac.cli.output import ExitCode, Format, FormatOption, note, print_json, warn
from skyiac.cli.overrides import with_overrides
from skyiac.cli.previews import change_lines
from skyiac.compiler.environments import qualify
from skyiac.compiler.overrides import Overrides
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.deploy.changes import Change
    from skyiac.deploy.preview.file_drift import Drift


@with_overrides
def drift(
    overrides: Overrides,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH | GLOB...]",
            help="A file or a directory, or names of stacks.",
            show_default=False,
            autocompletion=stack_names,
        ),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> int:
    """Compare stacks with the world, and with the files in PATH. Exits with 3 if they differ; `up` repairs that."""
    from skyiac.cli.progress import Display
    from skyiac.deploy.preview.file_drift import Drift, drift_from

    names, display, environment = names or [], Display(), overrides.environment
    with display.working("Comparing"):
        if len(names) == 1 and _is_path(names[0], environment):
            found = drift_from(names[0], overrides, display.context)
        elif overrides != Overrides(environment=environment):
            raise SkyiacError("usage", "these flags are for comparing files", "give one PATH")
        else:
            found = Drift(*_of_stacks([qualify(name, environment) for name in names or ["*"]], environment))
    return report_drift(found, output)


def report_drift(found: "Drift", output: Format) -> int:
    changes = found.changes
    drifted = dict.fromkeys(change.stack for change in changes)
    if output is Format.JSON:
        print_json({"changes": [change.to_json() for change in changes]})
    else:
        for stack in drifted:
            lines = change_lines([each for each in changes if each.stack == stack], sys.stdout)
            print(stack, *lines, sep="\n", end="\n\n")
        print(f"{len(drifted)} of {found.compared} stacks drifted; `up` repairs them." if changes else "No drift.")
    return ExitCode.DIFFERENCES if changes else ExitCode.OK


def _is_path(word: str, environment: str | None) -> bool:
    """A stack's name wins over a directory's. `./NAME` is always the directory."""
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.backend import Kind, StackId
    from skyiac.state.selection import select

    if "/" in word or word.lower().endswith((".yaml", ".yml")):
        return True
    if not os.path.isdir(word):
        return False
    if not StackId.can_have(name := qualify(word, environment)):
        return True
    store = open_store()
    return not any(select(store, kind, [name], with_children=kind is Kind.CLUSTER).states for kind in Kind)


def _of_stacks(patterns: Sequence[str], environment: str | None) -> tuple[list["Change"], int]:
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.deploy.preview.drift import find_drift
    from skyiac.lifecycle.phase import Up, phase_of
    from skyiac.state.backend import Kind
    from skyiac.state.selection import is_glob, select

    store = open_store()
    volumes = select(store, Kind.VOLUME, patterns)
    clusters = select(store, Kind.CLUSTER, patterns, with_children=True)
    for pattern in sorted(set(volumes.unmatched) & set(clusters.unmatched) - {"*"}):
        if not is_glob(pattern):
            raise SkyiacError("unknown-cluster", f"there is no cluster or volume {pattern}")
        warn(f"no cluster or volume matches `{pattern}`")
    # The controller makes and deletes replicas at any time, and that is no drift.
    settled = (each for each in clusters.states if not each.is_replica or isinstance(phase_of(each), Up))
    states = [each for each in (*volumes.states, *settled) if environment in (None, each.environment)]
    changes = find_drift(store, states)
    drifted = {change.stack for change in changes}
    if replica := next((each.id.name for each in states if each.is_replica and each.id.name in drifted), None):
        note(f"a replica is replaced, not repaired: after `skyiac down {replica}` its service makes another")
    return changes, len(states)
