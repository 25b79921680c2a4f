"""The command tree."""

from typing import Annotated

import typer

from skyiac.cli.commands import (
    access,
    clusters,
    config,
    cost,
    dashboard,
    deploy,
    execute,
    gpus,
    init,
    jobs,
    lifetime,
    power,
    schema,
    status,
    targets,
    validate,
    volumes,
)
from skyiac.version import VERSION

app = typer.Typer(
    name="skyiac",
    rich_markup_mode=None,  # Plain help: importing rich would double its time.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"skyiac {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show a traceback with any failure.")] = False,
) -> None:
    """Compile task files into reviewed infrastructure, and run them in a priority queue."""


app.command()(init.init)
app.command()(validate.validate)
app.command("compile")(deploy.compile_)
app.command()(deploy.preview)
app.command()(deploy.up)
app.command("exec", cls=execute.KeepsArguments)(execute.execute)
app.command()(jobs.queue)
app.command()(jobs.logs)
app.command()(jobs.wait)
app.command()(jobs.cancel)
app.command()(jobs.reprioritize)
app.command()(access.cp)
app.command()(access.ssh)
app.command()(status.status)
app.command()(cost.cost)
app.command()(power.stop)
app.command()(power.start)
app.command()(dashboard.dashboard)
app.command()(clusters.down)
app.command()(lifetime.autostop)
app.command()(lifetime.watch)
app.command()(clusters.drift)
app.command()(clusters.unlock)
app.add_typer(volumes.volumes_app, name="volumes")
app.command("show-gpus")(gpus.show_gpus)
app.command()(targets.check)
app.add_typer(targets.catalog_app, name="catalog")
app.command()(schema.schema)
app.add_typer(config.config_app, name="config")
