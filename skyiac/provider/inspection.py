"""Asks one of the plugin's resources about its stored state, without the engine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from skyiac.provider.registry import resource_type
from skyiac.provider.resource import Context, Resource


def is_as_recorded(
    type_token: str, stored_inputs: Mapping[str, Any], stored_outputs: Mapping[str, Any], caller_directory: Path
) -> bool:
    """Return whether a resource is as its state says.

    False also where only the engine can tell: another plugin, a secret.
    """
    if not type_token.startswith("skyiac:"):
        return False
    resource = _resource(type_token, caller_directory)
    try:
        inputs = resource.inputs.model_validate(stored_inputs)
        known = resource.outputs.model_validate(stored_outputs)
    except ValidationError:
        return False
    return not resource.secret_outputs and not known.fault and resource.read(inputs, known) == known


def rotated_outputs(
    type_token: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
) -> dict[str, tuple[Any, bool]]:
    """Return the outputs that a rotation changes, each with whether it is a secret. It needs the stored secrets."""
    resource = _resource(type_token, Path())
    if not outputs or type(resource).after_rotation is Resource.after_rotation:
        return {}
    known = resource.outputs.model_validate(outputs)
    after = resource.after_rotation(resource.inputs.model_validate(inputs), known).model_dump(mode="json")
    before = known.model_dump(mode="json")
    return {name: (value, name in resource.secret_outputs) for name, value in after.items() if value != before[name]}


def _resource(type_token: str, caller_directory: Path) -> Resource[Any, Any]:
    return resource_type(type_token)(Context(caller_directory, lambda _: None, lambda _: None))
