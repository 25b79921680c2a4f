"""`--environment`, for every command that names a task, a cluster or a volume."""

import re
from collections.abc import Callable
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

    `cluster`, `patterns` and `allow_loss` get full names. `environment`, also that of `overrides`, gets its value.
    """
    own = signature(command, eval_str=True)
    takers = own.parameters.keys() & {"environment", "overrides_environment"}

    @wraps(command)
    def run(environment: str | None, **arguments: Any) -> ResultT:
        arguments |= dict.fromkeys(takers, environment)
        if environment:
            if arguments.get("cluster"):
                arguments["cluster"] = qualify(arguments["cluster"], environment)
            if "patterns" in arguments and (arguments["patterns"] or environment != DEFAULT):
                arguments["patterns"] = [qualify(each, environment) for each in arguments["patterns"] or ["*"]]
            if arguments.get("allow_loss"):
                arguments["allow_loss"] = [qualify(each, environment) for each in arguments["allow_loss"]]
        return command(**arguments)

    others = [each for each in own.parameters.values() if each.name not in takers]
    run.__signature__ = own.replace(parameters=others)  # type: ignore[attr-defined]
    return with_flags(run, "environment", _from_flag)


def with_short_name(row: dict[str, Any], environment: str | None) -> dict[str, Any]:
    """Returns a listing's row with its `name` as it is typed under the flag, and its full name as `stack`."""
    return row | {"name": unqualify(row["name"], environment), "stack": row["name"]}
