"""The package's Pulumi schema, generated from the models."""

from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from skyiac.components.package.models import COMPONENTS, Properties, Reference
from skyiac.version import VERSION

Json = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}


def package_schema() -> Json:
    return {
        "name": "skyiac",
        "version": VERSION,
        "description": "GPU clusters with a job queue, volumes and services, from SkyPilot-style task files.",
        "keywords": ["kind/component", "category/infrastructure"],
        "provider": {"description": "skyiac's plugin. It has no settings of its own: it reads skyiac's config files."},
        "resources": {token: _component(*models) for token, models in COMPONENTS.items()},
        "language": {
            "go": {"importBasePath": "example.com/pulumi-skyiac/sdk/go/skyiac", "respectSchemaVersion": True},
            "nodejs": {"respectSchemaVersion": True},
        },
    }


def _component(inputs: type[Properties], outputs: type[Properties]) -> Json:
    always_set = (each for each in outputs.model_fields.values() if NoneType not in get_args(each.annotation))
    return {
        "isComponent": True,
        "description": inputs.__doc__,
        "inputProperties": _properties(inputs, is_plain=True),
        "properties": _properties(outputs, is_plain=False),
        "required": [each.alias for each in always_set],
    }


def _properties(model: type[Properties], *, is_plain: bool) -> Json:
    """An input is plain, since it decides what is made and so must be known to a preview."""
    return {
        str(field.alias): {
            **_type(field.annotation, is_plain),
            **(field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}),
            "description": field.description,
        }
        for field in model.model_fields.values()
    }


def _type(annotation: Any, is_plain: bool) -> Json:
    origin, arguments = get_origin(annotation), get_args(annotation)
    plain = {"plain": True} if is_plain else {}
    if origin in (Union, UnionType):
        (given,) = (each for each in arguments if each is not NoneType)
        return _type(given, is_plain)
    if origin is Annotated:
        mark = arguments[1]
        return {"$ref": f"#/resources/{mark.token}", **plain} if isinstance(mark, Reference) else {"type": "string"}
    if origin is list:
        return {"type": "array", "items": _type(arguments[0], is_plain), **plain}
    if origin is dict:
        return {"type": "object", "additionalProperties": _type(arguments[1], is_plain), **plain}
    return ({"$ref": "pulumi.json#/Any"} if annotation is Any else {"type": _SCALARS[annotation]}) | plain
