"""`volumes`."""

from dataclasses import asdict
from typing import Annotated

import typer

from skyiac.cli.commands.clusters import WithoutPassphraseOption
from skyiac.cli.commands.deploy import AllowLossOption, TakeOverOption
from skyiac.cli.commands.validate import validate_volume
from skyiac.cli.environments import in_environment, with_short_name
from skyiac.cli.names import VolumeGlobs, volume_names
from skyiac.cli.output import Format, FormatOption, ReasonOption, YesOption, print_json, print_table, say, warn
from skyiac.cli.overrides import ConfigOption
from skyiac.compiler.overrides import Overrides

volumes_app = typer.Typer(help="Work with what outlives clusters.", rich_markup_mode=None)
volumes_app.command("validate")(in_environment(validate_volume))

File = Annotated[str, typer.Argument(metavar="FILE", help="A volume file.")]
Names = Annotated[
    list[str],
    typer.Argument(metavar="GLOB...", help="Names, or globs over your own volumes.", autocompletion=volume_names),
]


@volumes_app.command()
@in_environment
def apply(
    file: File,
    yes: YesOption = False,
    allow_loss: AllowLossOption = None,
    take_over: TakeOverOption = False,
    config: ConfigOption = None,
    reason: ReasonOption = None,
    environment: str | None = None,
) -> None:
    """Create or change a volume."""
    _apply(
        file,
        Overrides(config=tuple(config or ()), environment=environment),
        yes=yes,
        allow_loss=allow_loss or [],
        take_over=take_over,
        reason=reason,
    )


@volumes_app.command("import")
@in_environment
def import_(
    file: File,
    yes: YesOption = False,
    config: ConfigOption = None,
    reason: ReasonOption = None,
    environment: str | None = None,
) -> None:
    """Take over storage that exists under the file's name. From then on, `delete` deletes it."""
    _apply(
        file,
        Overrides(config=tuple(config or ()), environment=environment),
        yes=yes,
        allow_loss=[],
        adopt=True,
        reason=reason,
    )


@volumes_app.command()
@in_environment
def ls(patterns: VolumeGlobs = None, output: FormatOption = Format.TEXT, environment: str | None = None) -> None:
    """List volumes, their cost and the clusters that use them."""
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.backend import Kind
    from skyiac.state.selection import select
    from skyiac.state.volumes import volume_statuses

    store = open_store()
    selection = select(store, Kind.VOLUME, patterns or ())
    for pattern in selection.unmatched:
        warn(f"no volume matches `{pattern}`")
    volumes = volume_statuses(store, [each for each in selection.states if environment in (None, each.environment)])
    if output is Format.JSON:
        print_json([with_short_name(asdict(volume), environment) for volume in volumes])
    elif not volumes:
        print("No volumes.")
    else:
        rows = (
            [
                each.name,
                each.type + " (borrowed)" * each.borrowed,
                each.infra,
                each.size_gib and f"{each.size_gib} GiB",
                each.status,
                "unknown" if each.monthly_cost is None else f"${each.monthly_cost:,.2f}/month",
                ", ".join([*each.used_by, *(f"pod {name}" for name in each.pods or ())]) or None,
            ]
            for each in volumes
        )
        print_table(["NAME", "TYPE", "INFRA", "SIZE", "STATUS", "COST", "USED BY"], rows)


@volumes_app.command()
@in_environment
def delete(
    patterns: Names,
    yes: YesOption = False,
    allow_loss: AllowLossOption = None,
    without_passphrase: WithoutPassphraseOption = False,
    reason: ReasonOption = None,
) -> None:
    """Delete volumes and their data. One that was borrowed is only forgotten."""
    from skyiac.cli.deleting import show_and_delete
    from skyiac.state.backend import Kind

    show_and_delete(
        Kind.VOLUME, patterns, yes=yes, allow_loss=allow_loss or (), has_key=not without_passphrase, reason=reason
    )


@volumes_app.command()
@in_environment
def forget(patterns: Names, yes: YesOption = False, reason: ReasonOption = None) -> None:
    """Stop managing volumes, and leave their data where it is."""
    from skyiac.cli.deleting import ask_and_forget
    from skyiac.state.backend import Kind

    ask_and_forget(
        Kind.VOLUME, patterns, yes=yes, hint="`skyiac volumes import FILE` takes a volume back.", reason=reason
    )


def _apply(
    file: str,
    overrides: Overrides,
    *,
    yes: bool,
    allow_loss: list[str],
    reason: str | None,
    take_over: bool = False,
    adopt: bool = False,
) -> None:
    from skyiac.cli.applying import show_and_apply
    from skyiac.cli.progress import Display
    from skyiac.deploy.preview.draft import Request
    from skyiac.deploy.preview.proposal import propose

    display = Display(reason)
    request = Request(file, overrides=overrides, take_over=take_over, adopt=adopt, only_volumes=True)
    command = "volumes import" if adopt else "volumes apply"
    _, result = show_and_apply(
        propose(request, display.context, to_apply=True), display, yes=yes, allow_loss=allow_loss, command=command
    )
    for stack in result.preview.stacks:
        say(f"Volume {stack.name} is ready.")
