"""`--environment`, for every command that names a task, a cluster or a volume."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import signature
from typing import Annotated, Any, TypeVar

import typer

from skyiac.cli.flag_groups import with_flags
from skyiac.compiler.environments import DEFAULT, NAME, qualify, unqualify
from skyiac.errors import SkyiacError

ResultT = TypeVar("ResultT")


def _from_flag(
    name: Annotated[
        str | None, typer.Option("--environment", metavar="ENV", help="One of the config's `environments`.")
    ] = None,
) -> str | None:
    if name is not None and not re.fullmatch(NAME, name):
        raise SkyiacError("usage", f"{name!r} cannot name an environment", "`skyiac config show` lists them")
    return name


def in_environment(command: Callable[..., ResultT]) -> Callable[..., ResultT]:
    """Adds the flag to a typer command, and applies it to whichever of these parameters the command has.

    `cluster`, `patterns` and `allow_loss` get full names, and `overrides` and `environment` get the flag's value.
    """
    parameters = signature(command).parameters

    @wraps(command)
    def run(environment: str | None, **arguments: Any) -> ResultT:
        if "environment" in parameters:
            arguments["environment"] = environment
        if "overrides" in arguments:
            arguments["overrides"] = replace(arguments["overrides"], environment=environment)
        if environment:
            if arguments.get("cluster"):
                arguments["cluster"] = qualify(arguments["cluster"], environment)
            if "patterns" in arguments and (arguments["patterns"] or environment != DEFAULT):
                arguments["patterns"] = [qualify(each, environment) for each in arguments["patterns"] or ["*"]]
            if arguments.get("allow_loss"):
                arguments["allow_loss"] = [qualify(each, environment) for each in arguments["allow_loss"]]
        return command(**arguments)

    return with_flags(run, "environment", _from_flag)


def with_short_name(row: dict[str, Any], environment: str | None) -> dict[str, Any]:
    """Returns a listing's row with its `name` as it is typed under the flag, and its full name as `stack`."""
    return row | {"name": unqualify(row["name"], environment), "stack": row["name"]}
