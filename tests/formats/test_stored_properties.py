"""The resources' properties are private, but stacks store them, and `v1/` holds only a local cluster's stacks."""

from pathlib import Path

from skyiac.provider.registry import TYPE_TOKENS, resource_type
from tests.formats.promises import broken_promises


def properties():
    for token in TYPE_TOKENS:
        resource = resource_type(token)
        for part, model in (("input", resource.inputs), ("output", resource.outputs)):
            schema = model.model_json_schema()
            yield from _fields(f"{token} {part}s", schema, schema.get("$defs", {}))


def _fields(path, schema, definitions):
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        schema, definitions = definitions[name], definitions | {name: {}}  # A model may hold another of its kind.
    if "properties" in schema:
        yield f"{path} requires [{', '.join(sorted(schema.get('required', ())))}]"
    elif schema.get("type") not in (None, "null"):
        yield f"{path}: {schema['type']}"
    else:
        yield path
    yield from (f"{path} takes {word}" for word in schema.get("enum", ()))
    parts = [(f"{path}.{name}", field) for name, field in schema.get("properties", {}).items()]
    parts += [(path, option) for option in schema.get("anyOf", ())]
    parts += [(f"{path}[]", schema.get(key)) for key in ("items", "additionalProperties")]
    for name, part in parts:
        if isinstance(part, dict) and part:
            yield from _fields(name, part, definitions)


def test_every_stored_property_is_still_read_and_no_new_one_is_required():
    assert broken_promises(Path(__file__).with_name("stored_properties.txt"), properties()) == []
