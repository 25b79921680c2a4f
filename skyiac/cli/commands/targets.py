"""The `check` and `catalog` commands."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from skyiac.cli.output import ExitCode, Format, FormatOption, print_json, say, styled
from skyiac.errors import SkyiacError
from skyiac.text import printable

catalog_app = typer.Typer(help="Work with the rate card.", no_args_is_help=True, rich_markup_mode=None)
Targets = Annotated[list[str] | None, typer.Argument(metavar="[TARGET]...", help="By default all.", show_default=False)]


def check(clouds: Targets = None, output: FormatOption = Format.TEXT) -> int:
    """Say whether each target is usable, and how to fix it if not. Fails if one that is named is not."""
    from skyiac.loader.config import load_config
    from skyiac.loader.readiness import check_targets
    from skyiac.targets import TARGET_NAMES

    named = _targets_named(clouds)
    found = check_targets(named or list(TARGET_NAMES), load_config(Path.cwd()))
    if output is Format.JSON:
        print_json([asdict(each) for each in found])
    for each in found if output is Format.TEXT else ():
        verdict = styled("usable", "green", sys.stdout) if each.usable else styled("not usable", "yellow", sys.stdout)
        print(f"{each.cloud:<11} {verdict}" + (f": {printable(each.details)}" if each.details else ""))
        for place in each.places:
            print(f"{'':<11} {printable(place)}")
        if each.hint:
            print(f"{'':<11} help: {printable(each.hint)}")
    return ExitCode.FAILED if named and not all(each.usable for each in found) else ExitCode.OK


@catalog_app.command()
def update(
    clouds: Targets = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="DIRECTORY|URL", help="Read copies of the lists there, not their publishers'."),
    ] = None,
) -> None:
    """Rebuild the rate cards from their publishers' prices. No cluster moves because of it."""
    from skyiac.targets import TARGET_NAMES, spec_for

    for spec in map(spec_for, _targets_named(clouds) or TARGET_NAMES):
        if spec.update_catalog:
            say(spec.load(spec.update_catalog)(source))
        elif clouds:
            say(f"{spec.name} has no rate card that can be updated.")


def _targets_named(clouds: list[str] | None) -> list[str]:
    from skyiac.compiler.diagnostics import listed
    from skyiac.targets import TARGET_NAMES, canonical_cloud

    named = [canonical_cloud(cloud) for cloud in clouds or ()]
    if unknown := [cloud for cloud in named if cloud not in TARGET_NAMES]:
        raise SkyiacError("not-deployable", f"skyiac has no target `{unknown[0]}`", f"name {listed(TARGET_NAMES)}")
    return named
