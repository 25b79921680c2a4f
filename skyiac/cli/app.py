"""The command tree."""

from importlib import import_module
from typing import Annotated

import typer

from skyiac.cli.environments import in_environment
from skyiac.version import VERSION

# In the order of the help, with the module under `commands/` and the name in it.
_COMMANDS = {
    "init": ("init", "init"),
    "validate": ("validate", "validate"),
    "compile": ("deploy", "compile_"),
    "preview": ("deploy", "preview"),
    "up": ("deploy", "up"),
    "exec": ("execute", "execute"),
    "queue": ("queue", "queue"),
    "jobs": ("records", "jobs"),
    "logs": ("logs", "logs"),
    "top": ("top", "top"),
    "wait": ("jobs", "wait"),
    "cancel": ("jobs", "cancel"),
    "retry": ("jobs", "retry"),
    "reprioritize": ("jobs", "reprioritize"),
    "cp": ("access", "cp"),
    "ssh": ("access", "ssh"),
    "status": ("status", "status"),
    "cost": ("cost", "cost"),
    "stop": ("power", "stop"),
    "start": ("power", "start"),
    "dashboard": ("dashboard", "dashboard"),
    "down": ("clusters", "down"),
    "autostop": ("lifetime", "autostop"),
    "watch": ("controller", "watch"),
    "controller": ("controller", "controller_app"),
    "drift": ("drift", "drift"),
    "history": ("history", "history"),
    "unlock": ("clusters", "unlock"),
    "state": ("state", "state_app"),
    "volumes": ("volumes", "volumes_app"),
    "ci": ("ci", "ci_app"),
    "show-gpus": ("gpus", "show_gpus"),
    "check": ("targets", "check"),
    "catalog": ("targets", "catalog_app"),
    "schema": ("schema", "schema"),
    "config": ("config", "config_app"),
}
_WITHOUT_ENVIRONMENT = ("init", "dashboard", "show-gpus", "check", "schema")


def build_app(first_argument: str | None = None) -> typer.Typer:
    """Leaves out the other commands if the argument names one: loading them all takes a fifth of a quick command."""
    app = typer.Typer(
        name="skyiac",
        rich_markup_mode=None,  # Plain help: importing rich would double its time.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback()(_root)
    if first_argument != "--version":
        for name in [first_argument] if first_argument in _COMMANDS else _COMMANDS:
            _add_command(app, name)
    return app


def _add_command(app: typer.Typer, name: str) -> None:
    module_name, attribute = _COMMANDS[name]
    module = import_module(f"skyiac.cli.commands.{module_name}")
    if isinstance(command := getattr(module, attribute), typer.Typer):
        app.add_typer(command, name=name)
    else:
        command = command if name in _WITHOUT_ENVIRONMENT else in_environment(command)
        app.command(name, cls=getattr(module, "Command", None))(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"skyiac {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show a traceback with any failure.")] = False,
) -> None:
    """Compile task files into reviewed infrastructure, and run them in a priority queue."""
