"""Reads one of the plugin's resources as a refresh would, without the engine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from skyiac.provider.registry import resource_type
from skyiac.provider.resource import Context


def is_as_recorded(
    type_token: str, stored_inputs: Mapping[str, Any], stored_outputs: Mapping[str, Any], caller_directory: Path
) -> bool:
    """Return whether a resource is as its state says.

    False also where only the engine can tell: another plugin, a secret.
    """
    if not type_token.startswith("skyiac:"):
        return False
    resource = resource_type(type_token)(Context(caller_directory, lambda _: None, lambda _: None))
    try:
        inputs = resource.inputs.model_validate(stored_inputs)
        known = resource.outputs.model_validate(stored_outputs)
    except ValidationError:
        return False
    return not resource.secret_outputs and not known.fault and resource.read(inputs, known) == known
