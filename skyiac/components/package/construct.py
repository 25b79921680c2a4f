"""Answers the engine's `Construct` by running a Python component inside the plugin.

It builds on private parts of the SDK's provider server, which is one reason why the SDK's version is bounded.
"""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pulumi
from pulumi.provider import ConstructResult, Provider
from pulumi.provider.server import ProviderServicer
from pulumi.runtime.proto import provider_pb2 as pb
from pulumi.runtime.stack import wait_for_rpcs

from skyiac.components.cluster import Cluster
from skyiac.components.package.inputs import arguments_of
from skyiac.components.package.models import COMPONENTS
from skyiac.components.service import Service
from skyiac.components.volume import Volume
from skyiac.errors import SkyiacError
from skyiac.tokens import CLUSTER, VOLUME
from skyiac.version import VERSION

_CALLS_AT_ONCE = 256
"""Each resource that is being registered holds a thread until the engine has created it."""
_compiling = threading.Lock()  # The components share `skyiac.lock`, and import their targets on first use.


def construct(request: pb.ConstructRequest, engine_address: str) -> pb.ConstructResponse:
    """Call it in a thread of its own: the SDK keeps a program's settings in the thread's context."""
    if request.type not in COMPONENTS:
        raise SkyiacError("unknown-resource", f"skyiac {VERSION} has no component {request.type}", "upgrade skyiac")

    async def run() -> pb.ConstructResponse:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_CALLS_AT_ONCE))
        response = await _Servicer(request.type, engine_address)._construct(request, None)
        await wait_for_rpcs()  # A service declares its replicas late, and the loop must outlast that.
        return response

    return asyncio.run(run())


class _Servicer(ProviderServicer):
    def __init__(self, token: str, engine_address: str) -> None:
        super().__init__(_Components(VERSION), [], engine_address)
        self._inputs = COMPONENTS[token][0]

    async def _construct_inputs(self, inputs: Any, input_dependencies: Any) -> dict[str, Any]:  # type: ignore[override]
        return await arguments_of(self._inputs, await super()._construct_inputs(inputs, input_dependencies))


class _Components(Provider):
    def construct(
        self, name: str, resource_type: str, inputs: pulumi.Inputs, options: pulumi.ResourceOptions | None = None
    ) -> ConstructResult:
        make = {CLUSTER: _cluster, VOLUME: _volume}.get(resource_type, _service)
        assert options
        with _compiling:
            component = make(name, dict(inputs), options)
        outputs = COMPONENTS[resource_type][1].model_fields
        return ConstructResult(
            component.urn, {str(each.alias): getattr(component, key) for key, each in outputs.items()}
        )


def _cluster(name: str, arguments: dict[str, Any], options: pulumi.ResourceOptions) -> pulumi.Resource:
    if named := arguments.pop("named_volumes", None):
        if "task" not in arguments or arguments.get("volumes"):
            hint = "without `task`, give each a path in `volumes`"
            raise SkyiacError("usage", "`namedVolumes` is for the volumes that a task file mounts", hint)
        arguments["volumes"] = named
    return Cluster(name, **arguments, opts=options)


def _service(name: str, arguments: dict[str, Any], options: pulumi.ResourceOptions) -> pulumi.Resource:
    tasks: list[str | Mapping[str, object]] = [arguments.pop(key) for key in ("task", "spec") if key in arguments]
    if len(tasks) != 1:
        raise SkyiacError("usage", "a Service takes either `task` or `spec`", "give a file, or the keys of one")
    volumes = arguments.pop("named_volumes", ())
    return Service(name, task=tasks[0], volumes=volumes, **arguments, opts=options)


def _volume(name: str, arguments: dict[str, Any], options: pulumi.ResourceOptions) -> pulumi.Resource:
    # An option that the program left unset arrives as False, which would have the data deleted.
    options.retain_on_delete = options.retain_on_delete or None
    return Volume(name, **arguments, opts=options)
