"""Groups of flags that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

ResultT = TypeVar("ResultT")


def with_flags(command: Callable[..., ResultT], parameter: str, build: Callable[..., object]) -> Callable[..., ResultT]:
    """Adds the parameters of `build` to a typer command as flags, and passes what it returns as `parameter`."""
    flags = inspect.signature(build).parameters

    @wraps(command)
    def run(**arguments: Any) -> ResultT:
        built = build(**{flag: arguments.pop(f"{parameter}_{flag}") for flag in flags})
        return command(**arguments, **{parameter: built})

    own = (each for each in inspect.signature(command, eval_str=True).parameters.values() if each.name != parameter)
    added = (flag.replace(name=f"{parameter}_{flag.name}") for flag in flags.values())
    parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in (*own, *added)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
