"""`config show`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from skyiac.cli.environments import in_environment
from skyiac.cli.output import Format, FormatOption, print_json, print_table, say
from skyiac.cli.overrides import ConfigOption

config_app = typer.Typer(help="Look at the config.", rich_markup_mode=None)


@config_app.command()
@in_environment
def show(
    path: Annotated[Path, typer.Argument(help="A directory, or a task file to add its own `config`.")] = Path(),
    config: ConfigOption = None,
    output: FormatOption = Format.TEXT,
    environment: str | None = None,
) -> None:
    """Print each value that is set, with the layer that set it."""
    from skyiac.cli.diagnostics import report
    from skyiac.compiler.diagnostics import Diagnostics
    from skyiac.loader.config import explain_config

    diagnostics = Diagnostics()
    settings = explain_config(path, config or (), diagnostics, environment)
    if output is Format.JSON:
        values = [
            {"key": key, "value": value, "layer": layer, "file": span.file, "line": span.line}
            for key, value, layer, span in settings
        ]
        print_json({"values": values, "diagnostics": [diagnostic.to_json() for diagnostic in diagnostics]})
        return
    report(diagnostics)
    if not settings:
        say("Nothing is set, so every default holds. `skyiac schema config` describes the settings.")
        return
    rows = (
        (key, value if isinstance(value, str) else json.dumps(value), layer, span.file and f"{span.file}:{span.line}")
        for key, value, layer, span in settings
    )
    print_table(("KEY", "VALUE", "LAYER", "SET AT"), rows)
