"""Which config layers may set a key.

Anyone who can open a pull request can edit a repository's config. So a key that is declared with plain `key` counts
only in the site's and the user's config, and a key that is safe elsewhere says so with `project_key` or `task_key`.
A key that runs code on this machine, or that reads or sends its credentials, is not safe.
"""

from collections.abc import Iterator
from enum import Enum
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from skyiac.compiler.model.base import Model, key

ANY = "*"
"""In a path, it stands for any name in a map, or any index of a list."""


class Scope(Enum):
    USER = "only the site's and the user's config"
    PROJECT = "also a repository's config files and `--config`"
    TASK = "also a task's own `config`"


def project_key(description: str, default: Any = None, **constraints: Any) -> Any:
    """Declare a key that a repository's config files and `--config` may set."""
    return _with_scope(key(description, default, **constraints), Scope.PROJECT)


def task_key(description: str, default: Any = None, **constraints: Any) -> Any:
    """Declare a key that every layer may set, including a task's own `config`."""
    return _with_scope(key(description, default, **constraints), Scope.TASK)


def _with_scope(field: FieldInfo, scope: Scope) -> FieldInfo:
    field.metadata.append(scope)
    return field


def scope_of(field: FieldInfo) -> Scope:
    return next((each for each in field.metadata if isinstance(each, Scope)), Scope.USER)


def key_scopes(annotation: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Scope]]:
    """Yield the path and the scope of each key of a model, at any depth."""
    origin = get_origin(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, Model):
        for name, field in annotation.model_fields.items():
            own = (*path, field.alias or name)
            yield own, scope_of(field)
            yield from key_scopes(field.annotation, own)
    for argument in get_args(annotation):
        yield from key_scopes(argument, (*path, ANY) if origin in (dict, list, tuple) else path)
