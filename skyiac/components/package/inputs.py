"""Turns the inputs of a program in another language into the arguments of the Python components."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import pulumi
from pulumi.resource import DependencyResource
from pydantic import ValidationError

from skyiac.compiler.plan import VolumePlan
from skyiac.components.package.models import Properties
from skyiac.components.targets import Json
from skyiac.errors import SkyiacError
from skyiac.tokens import VOLUME

_VARIABLES = ("envs", "secrets")
_VOLUMES = ("volumes", "namedVolumes")


@dataclass(frozen=True)
class _ReferencedVolume:
    volume_name: str
    plan: VolumePlan
    handle: pulumi.Output[Json]


class _VolumeReference(pulumi.ComponentResource):
    """Gets a volume's outputs from the engine, since another process may have constructed it."""

    plan: pulumi.Output[str]
    handle: pulumi.Output[Json]

    def __init__(self, name: str, urn: str) -> None:
        super().__init__(VOLUME, name, {"plan": None, "handle": None}, pulumi.ResourceOptions(urn=urn), remote=True)


class _References(pulumi.runtime.ResourceModule):
    """Tells the SDK what to make of a resource of this package among the inputs."""

    def version(self) -> None:
        return None

    def construct(self, name: str, typ: str, urn: str) -> pulumi.Resource:
        return _VolumeReference(name, urn) if typ == VOLUME else DependencyResource(urn)


pulumi.runtime.register_resource_module("skyiac", "index", _References())


async def arguments_of(model: type[Properties], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the inputs that are set, by their Python names."""
    given = {name: await _argument(name, value) for name, value in inputs.items() if not name.startswith("__")}
    try:
        parsed = model.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        name, names = ".".join(map(str, problem["loc"])), [str(each.alias) for each in model.model_fields.values()]
        if problem["type"] != "extra_forbidden":
            raise SkyiacError("invalid-value", f"`{name}`: {problem['msg']}") from None
        nearest = get_close_matches(name, names, 1)
        hint = f"did you mean `{nearest[0]}`?" if nearest else f"it takes {', '.join(names)}"
        raise SkyiacError("unknown-key", f"there is no input `{name}`", hint) from None
    return {name: value for name, value in parsed if value is not None}


async def _argument(name: str, value: Any) -> Any:
    if name in _VARIABLES:
        return await _variables(name, value)
    value = await _plain(name, value)
    if name in _VOLUMES and isinstance(value, dict):
        return {path: await _volume(f"{name}.{path}", each) for path, each in value.items()}
    if name in _VOLUMES and isinstance(value, list):
        return [await _volume(name, each) for each in value]
    return value


async def _variables(name: str, given: Any) -> Any:
    """The names must be known. Each value stays an output if it is one, with its dependencies and its secrecy."""
    if not isinstance(given, pulumi.Output):
        return {key: _as_text(each) for key, each in given.items()} if isinstance(given, dict) else given
    whole = await given.future(with_unknowns=True)
    if isinstance(whole, pulumi.output.Unknown) or (whole is None and not await given.is_known()):
        hint = "write out the names, and give outputs as their values"
        raise SkyiacError("not-known-yet", f"the names in `{name}` are not known until another resource exists", hint)
    return {key: _as_text(given[key]) for key in whole} if isinstance(whole, dict) else whole


def _as_text(value: Any) -> pulumi.Input[str]:
    """YAML lets a number or a boolean stand for a string, and the protocol has only doubles."""
    if isinstance(value, pulumi.Output):
        return value.apply(_as_text)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(_whole_if_possible(value))


async def _plain(name: str, value: Any) -> Any:
    if isinstance(value, pulumi.Output):
        if await value.is_secret():
            hint = "pass the secret in `secrets`, and use that variable"
            raise SkyiacError("secret-input", f"`{name}` holds a secret, and would be stored in clear", hint)
        if not await value.is_known():
            message = f"`{name}` decides what is made, so it cannot wait for another resource's output"
            raise SkyiacError("not-known-yet", message, "write a plain value, or pass the output in `envs`")
        return await _plain(name, await value.future())
    if isinstance(value, dict):
        return {key: await _plain(name, each) for key, each in value.items()}
    if isinstance(value, list):
        return [await _plain(name, each) for each in value]
    return _whole_if_possible(value)


def _whole_if_possible(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


async def _volume(name: str, given: Any) -> _ReferencedVolume:
    if not isinstance(given, _VolumeReference):
        raise SkyiacError("not-a-volume", f"`{name}` is no {VOLUME}", "give the resource itself, as `${data}` in YAML")
    plan = VolumePlan.model_validate_json(await given.plan.future() or "")
    return _ReferencedVolume(plan.name, plan, given.handle)
