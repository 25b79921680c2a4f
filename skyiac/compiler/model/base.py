"""The base of all models, which are frozen and know where each of their keys was written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    create_model,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from skyiac.compiler.source import Span
from skyiac.compiler.tree import Key, Node

JsonSchema = dict[str, Any]
ModelT = TypeVar("ModelT", bound="Model")
REQUIRED: Any = ...

_NO_NODE = Node({})


class LocatedDict(dict[str, Any]):
    """The input of a model: a map, with the node that it came from."""

    def __init__(self, entries: dict[str, Any], node: Node) -> None:
        super().__init__(entries)
        self.node = node
        self.model: type[Model] | None = None  # Set once a model has read it.


class Model(BaseModel):
    """A frozen model that knows its source positions.

    They live in a slot, so they take no part in equality, dumps or `repr`.
    """

    __slots__ = ("_node",)
    # Validators are built on first use: a command pays only for the formats that it reads.
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    unused: ClassVar[Mapping[str, str]] = {}
    """SkyPilot's keys on which skyiac does not act, and why. One that is no field may hold anything."""
    misplaced: ClassVar[Mapping[str, str]] = {}
    """Keys that people put here by mistake, and where they belong."""
    tolerant: ClassVar[bool] = False
    """Whether SkyPilot lets unknown keys pass here. They then get a warning, unless they look like a misspelling."""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_node(cls, data: Any, validate: Callable[[Any], "Model"]) -> "Model":
        if not isinstance(data, LocatedDict):
            return validate(data)
        data.model = cls
        keys = cls.key_names()
        # A null is as good as no key.
        given = {k: v for k, v in data.items() if (v is not None if k in keys else k not in cls.unused)}
        return validate(given).located(data.node)

    @classmethod
    @cache
    def key_names(cls) -> tuple[str, ...]:
        """Return the keys, as a file spells them."""
        return tuple(field.alias or name for name, field in cls.model_fields.items())

    @property
    def node(self) -> Node:
        """The map that this was read from."""
        try:
            node: Node = object.__getattribute__(self, "_node")
        except AttributeError:
            return _NO_NODE
        return node

    def located(self: ModelT, node: Node) -> ModelT:
        object.__setattr__(self, "_node", node)
        return self

    def span(self, *path: Key) -> Span:
        """Return where the value at `path` was set, or else the nearest thing around it."""
        return self.node.nearest(*path)[0].place

    def but(self: ModelT, **changes: object) -> ModelT:
        """Return a copy with other values, and the same positions."""
        return self.model_copy(update=changes).located(self.node)

    @property
    def given(self) -> tuple[str, ...]:
        """The fields that were set to something other than their default."""
        fields = type(self).model_fields.items()
        return tuple(name for name, field in fields if getattr(self, name) != field.default)


def only_skypilot(*keys: str) -> dict[str, str]:
    """Return entries for `Model.unused`."""
    return dict.fromkeys(keys, "only SkyPilot reads it")


def key(description: str, default: Any = None, **constraints: Any) -> Any:
    """Declare a key of a file. Its description goes into the JSON Schema and the reference."""
    return Field(default, description=description, **constraints)


def with_fields(fields: Mapping[str, tuple[Any, Any]]) -> Callable[[type[ModelT]], type[ModelT]]:
    """Return a class decorator that adds keys which targets declare. Each is a type and a `key`, by its name."""

    def decorate(model: type[ModelT]) -> type[ModelT]:
        definitions: dict[str, Any] = dict(fields)
        return create_model(
            model.__name__, __base__=model, __doc__=model.__doc__, __module__=model.__module__, **definitions
        )

    return decorate


class BadValueError(ValueError):
    """Raised by the parser of a value. `problem` follows the key's name in the message: "must be a whole number"."""

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.hint = hint


class BadSecretError(BadValueError):
    """Raised for a value that the message must not quote."""


class Value:
    """The base of a parser's results. One that is passed in again is accepted as it is."""


@dataclass(frozen=True, eq=False)
class Parsed:
    """Marks a type that `parse` makes from what `schema` describes."""

    parse: Callable[[Any], object]
    schema: JsonSchema

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, Value) else self.parse(value)
        )

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchema:
        return dict(self.schema)


@dataclass(frozen=True, eq=False)
class Shorthand:
    """Marks a type that may also be written as `schema` describes. `expand` gives the long form of any input."""

    expand: Callable[[Any], object]
    schema: JsonSchema

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self.expand, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchema:
        return {"anyOf": [dict(self.schema), handler(schema)]}
