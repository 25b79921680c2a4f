"""Converts between Pulumi's property values and plain JSON."""

from collections.abc import Mapping, Set
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct

# Fixed by Pulumi's protocol: what stands for a value that a preview cannot know, and what marks a secret.
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET = "1b47061264138c4ac30d75fd1eb44270"


def decode(properties: Struct) -> dict[str, Any]:
    # Names that start with two underscores are the engine's own.
    return {name: _reveal(value) for name, value in MessageToDict(properties).items() if not name.startswith("__")}


def encode(properties: Mapping[str, Any], secret_names: Set[str]) -> Struct:
    encoded = Struct()
    for name, value in properties.items():
        if value is not None:
            encoded[name] = {_SIGNATURE: _SECRET, "value": value} if name in secret_names else value
    return encoded


def _reveal(value: Any) -> Any:
    if isinstance(value, list):
        return [_reveal(item) for item in value]
    if isinstance(value, dict):
        if value.get(_SIGNATURE) == _SECRET:
            return _reveal(value.get("value"))
        return {name: _reveal(item) for name, item in value.items()}
    # The protocol has only doubles.
    return int(value) if isinstance(value, float) and value.is_integer() else value
